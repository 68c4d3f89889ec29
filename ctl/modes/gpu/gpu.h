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

/* 0 stands for unknown, and gives null. */
void gpu_add_known(struct json_object *item, const char *key, uint64_t number);

/* Who asked for something: the thread, the function with its file and line, and the stack. */
void gpu_caller_json(struct source *source, uint32_t thread, uint32_t stack,
		     struct json_object *item);

struct gpu_failure_text {
	char text[48];
};

/* Of a job that has failed: "cancelled, ECANCELED". */
struct gpu_failure_text gpu_failure_text(const struct gpu_job *job);

/* A cell with the time since the start of the trace. */
void gpu_time_cell(struct table *table, const struct gpu_summary *summary, uint64_t time_ns);

/* The parts of the report that are not about jobs. */
void gpu_kernels_json(struct gpu_summary *summary, uint64_t top, struct json_object *parent);
void gpu_print_kernels(struct gpu_summary *summary, uint64_t top);
void gpu_driver_json(const struct gpu_summary *summary, struct json_object *json);
void gpu_print_driver(const struct gpu_summary *summary, uint64_t top);

/* Which launches lack a time or a name, if any do, and what to do about it. */
void gpu_print_timing_advice(const struct gpu_kernels *kernels);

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
