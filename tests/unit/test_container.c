#include "tests/unit/unit.h"

#include "target/container.h"
#include "tests/unit/fixture.h"

#define ID "4f1c9e0a7b3d2c5e8f6a1b0d9c7e3f2a5b8d4c6e1f0a9b7d3c2e5f8a6b4d1c0e"
#define POD "0f3a1c52-9d1e-4b7a-8c55-2f6e0b9d7a11"
#define POD_SLICE "kubepods-besteffort-pod0f3a1c52_9d1e_4b7a_8c55_2f6e0b9d7a11.slice"

static void every_runtimes_layout_is_known(UNUSED void **state)
{
	static const struct {
		const char *cgroup, *id, *pod, *unit;
	} cases[] = {
		{ "/docker/" ID, ID, "", "" },
		{ "/system.slice/docker-" ID ".scope/init.scope", ID, "", "docker-" ID ".scope" },
		{ "/libpod_parent/libpod-" ID, ID, "", "" },
		{ "/machine.slice/libpod-" ID ".scope/container", ID, "", "libpod-" ID ".scope" },
		{ "/machine.slice/libpod-conmon-" ID ".scope", "", "",
		  "libpod-conmon-" ID ".scope" },
		{ "/kubepods/burstable/pod" POD "/" ID, ID, POD, "" },
		{ "/kubepods/pod" POD "/crio-" ID, ID, POD, "" },
		{ "/kubepods.slice/" POD_SLICE "/crio-" ID ".scope", ID, POD, "crio-" ID ".scope" },
		{ "/system.slice/containerd.service/" POD_SLICE ":cri-containerd:" ID, ID, POD,
		  "containerd.service" },
		{ "/user.slice/user@1000.service/app.slice/a.service", "", "", "a.service" },
		{ "/podcasts/" ID "0", "", "", "" },
		{ "/", "", "", "" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct container_info info;

		container_describe_in(".", cases[i].cgroup, &info);
		assert_string_equal(info.id, cases[i].id);
		assert_string_equal(info.pod_uid, cases[i].pod);
		assert_string_equal(info.unit, cases[i].unit);
	}
}

static void expect_name(const char *file, const char *state, const char *cgroup, const char *name)
{
	struct container_info info;

	shell("rm -rf var run && mkdir -p $(dirname %s) && echo '%s' >%s", file, state, file);
	container_describe_in(".", cgroup, &info);
	assert_string_equal(info.name, name);
}

static void names_come_from_the_runtimes_state(UNUSED void **state)
{
	const char *runc =
		"{\"cgroup_paths\": {\"\": \"/sys/fs/cgroup/system.slice/runc-db.scope\"}}";

	expect_name("var/lib/docker/containers/" ID "/config.v2.json", "{\"Name\": \"/web\"}",
		    "/docker/" ID, "web");
	expect_name("var/lib/docker/containers/" ID "/config.v2.json", "{\"Name\": [",
		    "/docker/" ID, "");
	expect_name("run/containerd/io.containerd.runtime.v2.task/k8s.io/" ID "/config.json",
		    "{\"annotations\": {\"io.kubernetes.cri.container-name\": \"api\"}}", "/" ID,
		    "api");
	expect_name("run/containerd/io.containerd.runtime.v2.task/default/" ID "/config.json",
		    "{\"annotations\": {\"nerdctl/name\": \"job\"}}", "/default/" ID, "job");
	expect_name("run/containers/storage/overlay-containers/" ID "/userdata/config.json",
		    "{\"annotations\": {\"io.kubernetes.container.name\": \"dns\"}}", "/crio-" ID,
		    "dns");
	expect_name("run/runc/db/state.json", runc, "/system.slice/runc-db.scope/inner", "db");
	expect_name("run/runc/db/state.json", runc, "/system.slice/runc-db.scope2", "");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCRATCH_TEST(every_runtimes_layout_is_known),
		SCRATCH_TEST(names_come_from_the_runtimes_state),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
