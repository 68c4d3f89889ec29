#include "base/alloc.h"
#include "base/text.h"
#include "bpf/abi/events_gpu.h"
#include "modes/gpu/in_flight.h"
#include "modes/gpu/sensors.h"
#include "tests/unit/synthetic_trace.h"
#include "tests/unit/unit.h"

#include <ftw.h>
#include <inttypes.h>
#include <sys/stat.h>

static void put(const char *root, const char *name, const char *text)
{
	AUTO_FREE char *path = xasprintf("%s/%s", root, name);
	FILE *file;

	for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		mkdir(path, 0700);
	}
	file = fopen(path, "we");
	assert_non_null(file);
	fputs(text, file);
	fclose(file);
}

static int remove_entry(const char *path, const struct stat *status UNUSED, int type UNUSED,
			struct FTW *place UNUSED)
{
	return remove(path);
}

static void sensors_of_a_stand_in_tree(void **state UNUSED)
{
	struct synthetic_trace trace = synthetic_begin(MODE_BIT(MODE_GPU));
	char root[] = "/tmp/tracectl-sensors-XXXXXX", seen[512] = "";
	struct gpu_sensors *sensors;
	struct trace_event event;

	assert_non_null(mkdtemp(root));
	put(root, "0000:03:00.0/gpu_busy_percent", "37\n");
	put(root, "0000:03:00.0/mem_info_vram_used", "8589934592\n");
	put(root, "0000:03:00.0/hwmon/hwmon4/power1_average", "95123000\n");
	put(root, "0000:03:00.0/hwmon/hwmon4/power1_input", "1000\n");
	put(root, "0000:03:00.0/hwmon/hwmon4/temp1_input", "61000\n");
	put(root, "0000:03:00.0/power/runtime_status", "active\n");
	put(root, "0000:0c:00.0/gpu_busy_percent", "unknown\n");
	put(root, "0000:0c:00.0/hwmon/hwmon5/power1_input", "7000000\n");
	put(root, "module/gpu_busy_percent", "1\n");
	sensors = gpu_sensors_new(root);
	gpu_sensors_write(sensors, trace.writer, SYNTHETIC_START_NS);
	put(root, "0000:03:00.0/power/runtime_status", "suspended\n");
	put(root, "0000:0c:00.0/hwmon/hwmon5/power1_input", "8000000\n");
	gpu_sensors_write(sensors, trace.writer, SYNTHETIC_START_NS + 1);
	gpu_sensors_free(sensors);
	assert_int_equal(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);

	synthetic_finish(&trace, SYNTHETIC_START_NS + 2);
	while (trace_reader_next(trace.reader, &event, NULL) > 0)
		snprintf(seen + strlen(seen), sizeof(seen) - strlen(seen), "%s=%" PRId64 " %s\n",
			 event.counter.name, event.counter.value, event.counter.unit);
	assert_string_equal(seen, "GPU 0000:03:00.0 busy=37 %\n"
				  "GPU 0000:03:00.0 VRAM=8589934592 bytes\n"
				  "GPU 0000:03:00.0 power=95123 mW\n"
				  "GPU 0000:03:00.0 temperature=61 °C\n"
				  "GPU 0000:0c:00.0 power=7000 mW\n"
				  "GPU 0000:0c:00.0 power=8000 mW\n");
	synthetic_free(&trace);
}

static bool follow(struct gpu_in_flight *table, uint64_t time_ns, uint32_t what, uint64_t seqno,
		   uint32_t thread)
{
	return gpu_in_flight_follow(
		table, &(struct trace_event){ .time_ns = time_ns,
					      .thread = thread,
					      .gpu = { .what = what, .seqno = seqno } });
}

static void a_slow_job_of_a_target_is_told_of_once(void **state UNUSED)
{
	CLEANUP(gpu_in_flight_clear) struct gpu_in_flight table = { .slow_ns = 100 };

	for (int seqno = 1; seqno <= 3; seqno++)
		assert_false(follow(&table, 10, TRACE_GPU_SUBMIT, seqno, 1));
	assert_false(follow(&table, 10, TRACE_GPU_SUBMIT, 4, 0));
	assert_false(gpu_in_flight_overdue(&table, 109));
	assert_false(follow(&table, 109, TRACE_GPU_DONE, 1, 0));
	assert_true(follow(&table, 110, TRACE_GPU_DONE, 2, 0));
	assert_true(gpu_in_flight_overdue(&table, 110));
	assert_false(gpu_in_flight_overdue(&table, 500));
	assert_false(follow(&table, 600, TRACE_GPU_SIGNAL, 3, 0));
	assert_false(follow(&table, 600, TRACE_GPU_DONE, 4, 0));
	assert_int_equal(table.jobs.count, 0);

	for (int seqno = 0; seqno <= GPU_MAX_IN_FLIGHT; seqno++)
		follow(&table, 700, TRACE_GPU_SUBMIT, seqno, 1);
	assert_in_range(table.jobs.count, 1, GPU_MAX_IN_FLIGHT);
}

static void faults_are_told_from_other_interrupts(void **state UNUSED)
{
	assert_true(gpu_interrupt_is_fault(GPU_CLIENT_VMC, 0, false));
	assert_true(gpu_interrupt_is_fault(GPU_CLIENT_GFX, 0, false));
	assert_true(gpu_interrupt_is_fault(GPU_CLIENT_LEGACY, 147, false));
	assert_false(gpu_interrupt_is_fault(GPU_CLIENT_LEGACY, 0, false));
	assert_false(gpu_interrupt_is_fault(GPU_CLIENT_GFX, 181, false)); /* the end of a job */
	assert_false(gpu_interrupt_is_fault(0x17, 0, false));		  /* an ECC error */
	assert_false(gpu_interrupt_is_fault(GPU_CLIENT_UTCL2, GPU_SOURCE_RETRY, false));
	assert_true(gpu_interrupt_is_fault(GPU_CLIENT_UTCL2, GPU_SOURCE_RETRY, true));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sensors_of_a_stand_in_tree),
		cmocka_unit_test(a_slow_job_of_a_target_is_told_of_once),
		cmocka_unit_test(faults_are_told_from_other_interrupts),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
