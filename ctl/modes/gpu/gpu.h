/* What the GPU's report and its timeline both show. */
#pragma once

#include "analysis/gpu/summary.h"
#include "ctl/views/report.h"

report_section report_gpu;
timeline_view timeline_gpu;
extern const struct breakdown_view gpu_breakdown;

/* Adds a job to an array, with null for each time that was not seen. */
struct json_object *gpu_job_json(struct source *source, const struct gpu_job *job,
				 struct json_object *list);

/* The "pid" and "tid" of a thread; null for id 0. */
void gpu_thread_json(const struct source *source, uint32_t id, struct json_object *item);

/* The executions, and the mean of each kind of time. */
void gpu_times_json(const struct gpu_times *times, struct json_object *item);

/* Adds "functions": the times of each submitting function. */
void gpu_callers_json(const struct gpu_summary *summary, uint64_t top, struct json_object *json);

/* A cell with the ring's name, and its device if there are several. */
void gpu_ring_cell(struct table *table, const struct gpu_summary *summary,
		   const struct gpu_ring *ring);

/* Tables of mean times, where a wait is yellow at half the execution time and red at the whole. */
void gpu_print_ring_times(const struct gpu_summary *summary);
void gpu_print_caller_times(const struct gpu_summary *summary, uint64_t top);
