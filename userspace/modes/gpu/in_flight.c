#include "modes/gpu/in_flight.h"

/* In place of the time of a job that is known to be slow. */
#define TOLD UINT64_MAX

static bool is_slow(const struct gpu_in_flight *table, uint64_t submit_ns, uint64_t now_ns)
{
	return table->slow_ns && submit_ns && submit_ns <= now_ns &&
	       now_ns - submit_ns >= table->slow_ns;
}

bool gpu_in_flight_follow(struct gpu_in_flight *table, const struct trace_event *event)
{
	uint64_t key = trace_gpu_key(event->gpu.context, event->gpu.seqno), submit_ns;

	if (event->gpu.what == TRACE_GPU_SUBMIT && event->thread) {
		if (table->jobs.count >= GPU_MAX_IN_FLIGHT)
			gpu_in_flight_clear(table);
		idmap_set(&table->jobs, key, event->time_ns);
	}
	if (event->gpu.what != TRACE_GPU_DONE && event->gpu.what != TRACE_GPU_SIGNAL)
		return false;
	submit_ns = idmap_get(&table->jobs, key);
	idmap_remove(&table->jobs, key);
	return is_slow(table, submit_ns, event->time_ns);
}

bool gpu_in_flight_overdue(struct gpu_in_flight *table, uint64_t now_ns)
{
	bool found = false;

	if (!table->slow_ns)
		return false;
	idmap_foreach(job, &table->jobs) {
		if (is_slow(table, job->value, now_ns)) {
			job->value = TOLD;
			found = true;
		}
	}
	return found;
}

void gpu_in_flight_clear(struct gpu_in_flight *table)
{
	idmap_clear(&table->jobs);
}
