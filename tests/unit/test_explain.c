/* Paths through waits that contradict each other, as a damaged or hostile file can have them. */
#include "analysis/explain/explanation.h"
#include "analysis/explain/parts.h"
#include "analysis/explain/prediction.h"
#include "analysis/sampling/locks.h"
#include "tests/unit/synthetic_trace.h"
#include "tests/unit/unit.h"

#define ROUNDS 600
#define THREADS 4
#define TICKS 24

static uint64_t pick(uint64_t count)
{
	static uint64_t state;

	return hash_u64(hash_u64(++state)) % count;
}

static uint64_t ticks(uint64_t limit)
{
	return pick(limit) * SYNTHETIC_PERIOD_NS;
}

static void write_tangle(struct synthetic_trace *trace)
{
	static const char *const places[] = { "f;pthread_mutex_lock", "f;g", "h;runtime.schedule",
					      "f;s_lock" };
	uint32_t threads[THREADS + 1] = { 0 };

	for (uint32_t i = 1; i <= THREADS; i++)
		threads[i] = synthetic_thread(trace, "app", 100, 100 + i);
	for (uint64_t tick = 1; tick <= TICKS; tick++) {
		struct trace_event event = { .time_ns = SYNTHETIC_START_NS +
							tick * SYNTHETIC_PERIOD_NS };

		synthetic_sample(trace, threads[1 + pick(THREADS)], event.time_ns, places[pick(4)]);
		for (uint64_t left = 1 + pick(3); left--;) {
			event.kind = TRACE_WAIT;
			event.thread = threads[1 + pick(THREADS)];
			event.wait = (struct trace_wait){
				.duration_ns = ticks(5),
				.runnable_ns = ticks(2),
				.before_ns = ticks(8),
				.skipped_ns = ticks(2),
				.sampled_ns = ticks(2),
				.futex = pick(3),
				.queued_ns = ticks(3),
				.cause = pick(WAIT_CAUSE_COUNT + 1),
				.state = pick(5),
				.flags = pick(4),
				.stack = synthetic_stack(trace, places[pick(4)], TRACE_WHOLE),
				.waker = threads[pick(THREADS + 1)],
			};
			trace_write(trace->writer, &event, TRACE_QUEUED);
		}
		event.kind = TRACE_CALL;
		event.call = (struct trace_call){
			.function = synthetic_function(trace, "f"),
			.duration_ns = ticks(tick + 3),
			.task = pick(3) ? 0 : TRACE_TASK_RANGES | TRACE_TASK_SHARED
		};
		event.call.task += !event.call.task && !pick(4);
		trace_write(trace->writer, &event, TRACE_QUEUED);
	}
	synthetic_finish(trace, SYNTHETIC_START_NS + TICKS * SYNTHETIC_PERIOD_NS);
}

/* Returns how many of its steps are another thread's. */
static size_t check_path(struct graph *graph, const struct subject *subject)
{
	AUTO_VEC step_list path = path_find(graph, subject);
	CLEANUP(parts_clear) part_list parts = parts_find(graph, subject, &path);
	struct predictions predictions = predict(graph, subject, &path);
	uint64_t now_ns = subject->start_ns, sum_ns = 0;
	size_t followed = 0;

	vec_foreach(step, &path) {
		assert_int_equal(step->start_ns, now_ns);
		assert_true(step->duration_ns > 0);
		now_ns += step->duration_ns;
		followed += step->blocked != NULL;
	}
	assert_int_equal(now_ns, subject->end_ns);
	vec_foreach(part, &parts) {
		sum_ns += part->duration_ns;
		assert_in_range(part_places(graph->sites, part).branch_count, 0, PART_BRANCHES_MAX);
	}
	assert_int_equal(sum_ns, subject->end_ns - subject->start_ns);
	for (size_t i = 0; i < predictions.count; i++)
		assert_in_range(predictions.items[i].saved_ns, 0, sum_ns / 2);
	return followed;
}

static void steps_add_up_whatever_the_waits_say(UNUSED void **state)
{
	size_t followed = 0;

	for (int round = 0; round < ROUNDS; round++) {
		struct synthetic_trace trace =
			synthetic_begin(MODE_BIT(MODE_SAMPLING) | MODE_BIT(MODE_CALLS));
		CLEANUP(source_freep) struct source *source = NULL;
		CLEANUP(explanation_clear) struct explanation explanation = { 0 };
		CLEANUP(locks_clear) lock_list locks = { 0 };
		const struct event_selection all = { 0 };

		write_tangle(&trace);
		assert_int_equal(source_open((const char *[]){ trace.file.path }, 1, &all, NULL,
					     &source, NULL),
				 0);
		assert_int_equal(explanation_read(&explanation, source, NULL, TICKS, NULL), 0);
		vec_foreach(slow, &explanation.subjects.slowest)
			followed += check_path(&explanation.graph, &slow->subject);
		assert_int_equal(locks_find(&explanation.sites, &locks, NULL), 0);
		if (round < 3)
			synthetic_seed(&trace);
		synthetic_free(&trace);
	}
	assert_true(followed > ROUNDS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(steps_add_up_whatever_the_waits_say),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
