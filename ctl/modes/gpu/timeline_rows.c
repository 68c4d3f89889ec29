#include "ctl/modes/gpu/timeline_rows.h"

#include "base/alloc.h"
#include "ctl/modes/gpu/gpu.h"

static int compare_rows(const void *left, const void *right)
{
	const struct gpu_row *a = left, *b = right;

	return COMPARE(a->job.first_ns, b->job.first_ns) ?: COMPARE(a->kind, b->kind) ?:
	       COMPARE(a->job.fence.context, b->job.fence.context) ?:
	       COMPARE(a->job.fence.seqno, b->job.fence.seqno);
}

void gpu_rows_trim(struct gpu_rows *rows)
{
	vec_sort(&rows->list, compare_rows);
	for (; rows->list.count > rows->max; rows->omitted++)
		free((void *)rows->list.items[--rows->list.count].job.dependencies);
}

void gpu_rows_clear(struct gpu_rows *rows)
{
	rows->max = 0;
	gpu_rows_trim(rows);
	vec_free(&rows->list);
}

static void add(struct gpu_rows *rows, const struct gpu_row *row)
{
	vec_push(&rows->list, *row);
	if (rows->list.count / 2 > rows->max)
		gpu_rows_trim(rows);
}

void gpu_rows_add_job(void *rows, const struct gpu_job *job)
{
	size_t size = job->named_dependencies * sizeof(*job->dependencies);
	struct gpu_row row = { GPU_ROW_JOB, .job = *job };

	row.job.dependencies = size ? xmemdup(job->dependencies, size) : NULL;
	add(rows, &row);
}

static struct gpu_job as_job(const struct gpu_dispatch *launched, uint64_t start_ns,
			     uint64_t end_ns, uint64_t last_ns)
{
	uint64_t first_ns = MIN(launched->launch_ns, start_ns ?: UINT64_MAX);

	return (struct gpu_job){ .fence = { launched->launch.queue, launched->launch.packet },
				 .thread = launched->thread,
				 .stack = launched->launch.stack,
				 .submit_ns = first_ns,
				 .ready_ns = start_ns ? first_ns : 0,
				 .start_ns = start_ns,
				 .done_ns = end_ns,
				 .first_ns = first_ns,
				 .last_ns = last_ns };
}

void gpu_rows_add_dispatch(void *rows, const struct gpu_dispatch *dispatch)
{
	add(rows, &(struct gpu_row){
			  GPU_ROW_DISPATCH,
			  as_job(dispatch, dispatch->start_ns, dispatch->end_ns, dispatch->last_ns),
			  .dispatch = *dispatch });
}

void gpu_rows_add_batch(void *rows, const struct gpu_batch *batch)
{
	add(rows, &(struct gpu_row){
			  GPU_ROW_BATCH,
			  as_job(batch->dispatches, batch->start_ns, batch->end_ns, batch->end_ns),
			  *batch->dispatches, batch->count,
			  batch->dispatches[batch->count - 1].launch.packet });
}

static void add_sizes(struct json_object *list, uint32_t x, uint32_t y, uint32_t z)
{
	json_add_number(list, NULL, x);
	json_add_number(list, NULL, y);
	json_add_number(list, NULL, z);
}

static void add_dispatch(const struct gpu_dispatch *dispatch, struct source *source,
			 struct json_object *item)
{
	const struct trace_gpu_dispatch *launch = &dispatch->launch;
	const char *name = trace_function(source->reader, launch->kernel)->name;

	json_add_number(item, "packet", launch->packet);
	json_add_text(item, "kernel", *name ? name : NULL);
	add_sizes(json_add_array(item, "grid"), launch->grid_x, launch->grid_y, launch->grid_z);
	add_sizes(json_add_array(item, "workgroup"), launch->workgroup_x, launch->workgroup_y,
		  launch->workgroup_z);
	gpu_caller_json(source, dispatch->thread, launch->stack, item);
	json_add_number(item, "launch_ns", dispatch->launch_ns);
	json_add_bool(item, "in_batch", dispatch->is_in_batch);
}

static void add_batch(const struct gpu_row *row, struct source *source, struct json_object *item)
{
	gpu_thread_json(source, row->dispatch.thread, item);
	json_add_number(item, "dispatches", row->count);
	json_add_number(item, "first_packet", row->dispatch.launch.packet);
	json_add_number(item, "last_packet", row->last_packet);
}

void gpu_rows_json(const struct gpu_rows *rows, struct source *source, struct json_object *json)
{
	struct json_object *jobs = json_add_array(json, "jobs");
	struct json_object *dispatches = json_add_array(json, "dispatches");
	struct json_object *batches = json_add_array(json, "batches");

	vec_foreach(row, &rows->list) {
		struct json_object *item;

		if (row->kind == GPU_ROW_JOB) {
			gpu_job_json(source, &row->job, jobs);
			continue;
		}
		item = json_add_object(row->kind == GPU_ROW_BATCH ? batches : dispatches, NULL);
		json_add_text(item, "device", *row->dispatch.device ? row->dispatch.device : NULL);
		json_add_number(item, "queue", row->dispatch.launch.queue);
		if (row->kind == GPU_ROW_BATCH)
			add_batch(row, source, item);
		else
			add_dispatch(&row->dispatch, source, item);
		gpu_add_known(item, "start_ns", row->job.start_ns);
		gpu_add_known(item, "end_ns", row->job.done_ns);
	}
	json_add_number(json, "omitted", rows->omitted);
}
