#include "tests/unit/unit.h"

#include "base/io.h"
#include "pipeline/drainers.h"
#include "tests/unit/fake_ring.h"

#define CPUS 2
#define BUSY_EVENTS 50000 /* several batches */

/* Notes the time of the last event that each ring has given. */
static bool collect(struct drainers *drainers, uint64_t needed_ns, uint64_t last_ns[CPUS])
{
	AUTO_VEC drained_list drained = { 0 };
	bool emptied = drainers_collect(drainers, needed_ns, &drained);

	vec_foreach(each, &drained) {
		for (size_t at = 0; at < each->batch->size; at = batch_skip(each->batch, at))
			last_ns[each->ring] = batch_event(each->batch, at)->time_ns;
		free(each->batch);
	}
	return emptied;
}

static void a_full_backlog_leaves_no_needed_event_in_any_ring(UNUSED void **state)
{
	struct ring rings[CPUS + 1] = { fake_ring_new(2 << 20), fake_ring_new(4096) };
	const int fds[CPUS] = { wakeup_new(), wakeup_new() };
	const _Atomic size_t backlog = 2;
	uint64_t last_ns[CPUS] = { 0 };
	struct event_header event = { 0 };
	struct drainers *drainers;

	assert_int_equal(drainers_new(&(struct drainers_config){ rings, fds, CPUS + 1, 1,
								 .backlog_max = 1, &backlog },
				      &drainers, NULL),
			 0);
	for (event.time_ns = 1; event.time_ns <= BUSY_EVENTS; event.time_ns++)
		assert_non_null(
			fake_ring_put(&rings[event.time_ns == 10], &event, sizeof(event), 0));

	assert_false(collect(drainers, 0, last_ns));
	assert_int_equal(last_ns[0] | last_ns[1], 0);
	assert_false(collect(drainers, BUSY_EVENTS / 5, last_ns));
	assert_in_range(last_ns[0], BUSY_EVENTS / 5, BUSY_EVENTS / 2);
	assert_int_equal(last_ns[1], 10);
	assert_true(collect(drainers, BUSY_EVENTS + 1, last_ns));
	assert_int_equal(last_ns[0], BUSY_EVENTS);

	drainers_free(drainers);
	for (size_t cpu = 0; cpu < CPUS; cpu++) {
		fake_ring_free(&rings[cpu]);
		close(fds[cpu]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_full_backlog_leaves_no_needed_event_in_any_ring),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
