/* The targets' jobs that have not ended yet, for the grace period and for --trigger slow. */
#pragma once

#include "base/idmap.h"
#include "trace/model.h"

/* If it fills, with jobs whose ends were lost, it starts over. */
#define GPU_MAX_IN_FLIGHT 65536

/* A zeroed one is empty. */
struct gpu_in_flight {
	uint64_t slow_ns;  /* from submit to done; 0: no job is slow */
	struct idmap jobs; /* by fence: the time of the submit */
};

/* Follows an event. True if it ends a slow job that has not been told of. */
bool gpu_in_flight_follow(struct gpu_in_flight *table, const struct trace_event *event);

/* True if a job that has not ended has become slow since the last call: a hung one never ends. */
bool gpu_in_flight_overdue(struct gpu_in_flight *table, uint64_t now_ns);

void gpu_in_flight_clear(struct gpu_in_flight *table);
