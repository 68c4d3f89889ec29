#include "tests/unit/unit.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "target/container.h"
#include "tests/unit/fixture.h"

#define ID "4f1c9e0a7b3d2c5e8f6a1b0d9c7e3f2a5b8d4c6e1f0a9b7d3c2e5f8a6b4d1c0e"
#define POD "0f3a1c52-9d1e-4b7a-8c55-2f6e0b9d7a11"
#define POD_SLICE "kubepods-besteffort-pod0f3a1c52_9d1e_4b7a_8c55_2f6e0b9d7a11.slice"

#define OTHER_ID "0000000000000000000000000000000000000000000000000000000000000000"
#define BUNDLE(state, space) state "/io.containerd.runtime.v2.task/" space "/" ID "/config.json"
#define DOCKER(root) root "/containers/" ID "/config.v2.json"
#define IN_POD "/kubepods/pod" POD "/" ID
#define KUBELET_LABELS                                                               \
	"'io.kubernetes.container.name': 'dns', 'io.kubernetes.pod.name': 'dns-0', " \
	"'io.kubernetes.pod.namespace': 'system'"

static struct container_info describe(const char *cgroup)
{
	struct container_record record = { 0 };
	struct container_info info;

	container_describe(cgroup, &info, &record);
	free(record.path);
	return info;
}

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
		struct container_info info = describe(cases[i].cgroup);

		assert_string_equal(info.id, cases[i].id);
		assert_string_equal(info.pod_uid, cases[i].pod);
		assert_string_equal(info.unit, cases[i].unit);
	}
}

/* `state` is JSON with single quotes. */
static void put(const char *file, const char *state)
{
	shell("mkdir -p $(dirname %s) && echo \"%s\" | tr \"'\" '\"' >%s", file, state, file);
}

/* Expects NAMESPACE,POD,NAME,IMAGE,REPLICA_OF, and then removes all state. */
static void expect(const char *cgroup, const char *expected)
{
	struct container_info info = describe(cgroup);
	AUTO_FREE char *found = xasprintf("%s,%s,%s,%s,%s", info.namespace, info.pod, info.name,
					  info.image, info.replica_of);

	assert_string_equal(found, expected);
	shell("rm -rf var run data");
}

static void containerd_is_read_wherever_it_is_bundled(UNUSED void **state)
{
	static const char *const bundles[] = {
		BUNDLE("run/containerd", "k8s.io"),
		BUNDLE("run/k3s/containerd", "k8s.io"),
		BUNDLE("run/k0s/containerd", "k8s.io"),
		BUNDLE("var/snap/microk8s/common/run/containerd", "k8s.io"),
	};

	for (size_t i = 0; i < ARRAY_SIZE(bundles); i++) {
		put(bundles[i], "{'annotations': {'io.kubernetes.cri.container-name': 'api', "
				"'io.kubernetes.cri.sandbox-name': 'web-0', "
				"'io.kubernetes.cri.sandbox-namespace': 'shop', "
				"'io.kubernetes.cri.image-name': 'web:1'}}");
		expect(IN_POD, "shop,web-0,api,web:1,");
	}
	put(bundles[0], "{'annotations': {'io.kubernetes.cri.sandbox-name': 'web-0', "
			"'io.kubernetes.cri.sandbox-namespace': 'shop'}}");
	expect(IN_POD, "shop,web-0,,,");
	put(BUNDLE("run/containerd", "default"), "{'annotations': {'nerdctl/name': 'job'}}");
	expect("/default/" ID, ",,job,,");
}

/* A pod's own annotations get into the bundle too. */
static void crio_is_read_by_its_own_keys(UNUSED void **state)
{
	put("run/containers/storage/overlay-containers/" ID "/userdata/config.json",
	    "{'annotations': {" KUBELET_LABELS ", 'io.kubernetes.cri.sandbox-name': 'other', "
	    "'io.kubernetes.cri-o.ImageName': 'dns:2'}}");
	expect("/crio-" ID, "system,dns-0,dns,dns:2,");
}

static void dockers_data_root_is_found(UNUSED void **state)
{
	const char *web = "{'Name': '/web', 'Config': {'Image': 'nginx', 'Labels': null}}";

	put(DOCKER("var/lib/docker"), web);
	expect("/docker/" ID, ",,web,nginx,");

	put(DOCKER("data/containers/docker"), web);
	put(BUNDLE("run/docker/containerd/daemon", "moby"),
	    "{'mounts': [7, {'destination': '/etc/hosts', 'source': '/srv/containers/hosts'}, "
	    "{'destination': '/etc/hostname', "
	    "'source': '/data/containers/docker/containers/" OTHER_ID "/hostname'}]}");
	expect("/docker/" ID, ",,web,nginx,");

	put(DOCKER("data"), web);
	shell("mkdir -p var/lib && ln -s /data var/lib/docker");
	expect("/docker/" ID, ",,web,nginx,");
}

static void dockers_labels_tell_of_pods_and_services(UNUSED void **state)
{
	static const struct {
		const char *labels, *cgroup, *expected;
	} cases[] = {
		{ KUBELET_LABELS, IN_POD, "system,dns-0,dns,," },
		{ KUBELET_LABELS, "/docker/" ID, ",,x,," },
		{ "'com.docker.compose.project': 'shop', 'com.docker.compose.service': 'web', "
		  "'com.docker.compose.container-number': '2'",
		  "/docker/" ID, ",,x,,shop/web" },
		{ "'com.docker.compose.project': 'shop', 'com.docker.compose.service': 'web'",
		  "/docker/" ID, ",,x,," },
		{ "'com.docker.swarm.service.name': 'shop_web'", "/docker/" ID, ",,x,,shop_web" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_FREE char *text =
			xasprintf("{'Name': '/x', 'Config': {'Labels': {%s}}}", cases[i].labels);

		put(DOCKER("var/lib/docker"), text);
		expect(cases[i].cgroup, cases[i].expected);
	}
}

static void damaged_state_gives_no_name(UNUSED void **state)
{
	static const char *const texts[] = { "{'Name': [", "[]", "null", "",
					     "{'Name': 1, 'annotations': [], 'mounts': {}}" };

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		put(DOCKER("var/lib/docker"), texts[i]);
		put(BUNDLE("run/containerd", "moby"), texts[i]);
		expect("/docker/" ID, ",,,,");
	}
}

static void runc_is_known_by_its_cgroup(UNUSED void **state)
{
	const char *runc = "{'cgroup_paths': {'': '/sys/fs/cgroup/system.slice/runc-db.scope'}}";

	put("run/runc/db/state.json", runc);
	expect("/system.slice/runc-db.scope/inner", ",,db,,");
	put("run/runc/db/state.json", runc);
	expect("/system.slice/runc-db.scope2", ",,,,");
}

static void a_pods_cgroup_is_found_where_it_has_one(UNUSED void **state)
{
	assert_int_equal(container_pod_path_length(IN_POD "/inner"), strlen("/kubepods/pod" POD));
	assert_int_equal(container_pod_path_length("/a.service/" POD_SLICE ":cri-containerd:" ID),
			 0);
	assert_int_equal(container_pod_path_length("/docker/" ID), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCRATCH_TEST(every_runtimes_layout_is_known),
		SCRATCH_TEST(containerd_is_read_wherever_it_is_bundled),
		SCRATCH_TEST(crio_is_read_by_its_own_keys),
		SCRATCH_TEST(dockers_data_root_is_found),
		SCRATCH_TEST(dockers_labels_tell_of_pods_and_services),
		SCRATCH_TEST(damaged_state_gives_no_name),
		SCRATCH_TEST(runc_is_known_by_its_cgroup),
		cmocka_unit_test(a_pods_cgroup_is_found_where_it_has_one),
	};

	setenv("TRACECTL_HOST_ROOT", ".", true);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
