#include "tests/unit/unit.h"

#include "base/cleanup.h"
#include "trace/service.h"

#define UID "0f3a1c52-9d1e-4b7a-8c55-2f6e0b9d7a11"
#define STATIC_UID "0f3a1c529d1e4b7a8c552f6e0b9d7a11"
#define ID "4f1c9e0a7b3d2c5e8f6a1b0d9c7e3f2a5b8d4c6e1f0a9b7d3c2e5f8a6b4d1c0e"
#define LONG "prometheus-operator-kube-prometheus-admission-webhook"

static const struct trace_process bare = { .container_id = "",
					   .container_name = "",
					   .pod_uid = "",
					   .pod = "",
					   .namespace = "",
					   .replica_of = "",
					   .host = "Node-1",
					   .unit = "" };

static void expect(const struct trace_process *process, const char *expected)
{
	AUTO_FREE char *name = service_name(process);

	assert_string_equal(name ?: "(none)", expected);
}

static void a_pod_is_named_after_its_workload(UNUSED void **state)
{
	static const struct {
		const char *pod, *uid, *service;
	} cases[] = {
		{ "web-5d9c7b8f6d-x2k4p", UID, "shop/web/app" },
		{ "web-76f4b9c8d-24567", UID, "shop/web/app" },
		{ "web-2-76f4b9c8d-qq7zn", UID, "shop/web-2/app" },
		{ "web-db-x2k4p", UID, "shop/web-db/app" },
		{ "web-https-x2k4p", UID, "shop/web-https/app" },
		{ "agent-2-x2k4p", UID, "shop/agent-2/app" },
		{ "db-0", UID, "shop/db/app" },
		{ "db-15-12", UID, "shop/db-15/app" },
		{ "backup-29977020-x2k4p", UID, "shop/backup/app" },
		{ "migrate-20261230-x2k4p", UID, "shop/migrate-20261230/app" },
		{ LONG "-5d9cx2k4p", UID, "shop/" LONG "/app" },
		{ LONG "-mainx2k4p", UID, "shop/" LONG "-main/app" },
		{ "etcd-node-1", STATIC_UID, "shop/etcd/app" },
		{ "etcd-other-1", STATIC_UID, "shop/etcd-other-1/app" },
		{ "a", STATIC_UID, "shop/a/app" },
		{ "web-proxy", UID, "shop/web-proxy/app" },
		{ "x2k4p", UID, "shop/x2k4p/app" },
	};
	struct trace_process process = bare;

	process.namespace = "shop";
	process.container_name = "app";
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		process.pod = cases[i].pod;
		process.pod_uid = cases[i].uid;
		expect(&process, cases[i].service);
	}
	process.container_name = "";
	expect(&process, "shop/x2k4p/POD");
}

static void a_container_is_named_by_the_most_lasting_of_its_names(UNUSED void **state)
{
	struct trace_process process = bare;

	expect(&process, "(none)");
	process.unit = "containerd.service";
	process.container_id = ID;
	expect(&process, "4f1c9e0a7b3d");
	process.container_name = "shop-web-2";
	expect(&process, "shop-web-2");
	process.replica_of = "shop/web";
	expect(&process, "shop/web");
}

static void a_unit_loses_only_a_number_that_never_comes_back(UNUSED void **state)
{
	static const char *const cases[][2] = {
		{ "nginx.service", "nginx.service" },
		{ "postgresql@15-main.service", "postgresql@15-main.service" },
		{ "user@1000.service", "user@1000.service" },
		{ "run-parts.service", "run-parts.service" },
		{ "session-12.scope", "session.scope" },
		{ "run-u7.service", "run.service" },
		{ "run-r" STATIC_UID ".scope", "run.scope" },
		{ "sshd@3-10.0.0.1:22-10.0.0.9:50312.service", "sshd.service" },
		{ "systemd-coredump@0-812-0.service", "systemd-coredump.service" },
		{ "crio-conmon-" ID ".scope", "crio-conmon.scope" },
	};
	struct trace_process process = bare;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		process.unit = cases[i][0];
		expect(&process, cases[i][1]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_pod_is_named_after_its_workload),
		cmocka_unit_test(a_container_is_named_by_the_most_lasting_of_its_names),
		cmocka_unit_test(a_unit_loses_only_a_number_that_never_comes_back),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
