/* The earliest jobs, dispatches and batches, as the rows of the GPU's timeline. */
#pragma once

#include "analysis/gpu/read.h"
#include "base/json.h"

struct gpu_row {
	enum {
		GPU_ROW_JOB,
		GPU_ROW_BATCH,
		GPU_ROW_DISPATCH,
	} kind;
	struct gpu_job job;	      /* owns its dependencies; of the others, only the times */
	struct gpu_dispatch dispatch; /* of a batch: its first */
	uint64_t count, last_packet;  /* of a batch */
};

/* Set `max`, and leave the rest zero. */
struct gpu_rows {
	uint64_t max, omitted;
	VEC(struct gpu_row) list;
};

void gpu_rows_add_job(void *rows, const struct gpu_job *job);
void gpu_rows_add_dispatch(void *rows, const struct gpu_dispatch *dispatch);
void gpu_rows_add_batch(void *rows, const struct gpu_batch *batch);

/* Sorts them, and keeps no more than `max`. */
void gpu_rows_trim(struct gpu_rows *rows);

/* Adds "jobs", "dispatches", "batches" and "omitted". */
void gpu_rows_json(const struct gpu_rows *rows, struct source *source, struct json_object *json);

void gpu_rows_clear(struct gpu_rows *rows);
