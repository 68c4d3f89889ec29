/* GPU mode under --by and --every. A job or a kernel counts for who submitted it, and when it ends.
 */
#include "ctl/modes/gpu/gpu.h"

enum {
	BUSY_NS, /* with that of batches */
	JOBS,
	BATCH_NS,
};

static void add_job(void *context, const struct gpu_job *job)
{
	struct breakdown *breakdown = context;
	struct figures *figures =
		breakdown_figures(breakdown, job->done_ns ?: job->last_ns, job->thread, 0);

	figures->sums[BUSY_NS] += gpu_busy_in_window(breakdown->source, job);
	figures->sums[JOBS]++;
}

static void add_dispatch(void *context, const struct gpu_dispatch *dispatch)
{
	struct breakdown *breakdown = context;
	struct figures *figures = breakdown_figures(
		breakdown, dispatch->end_ns ?: dispatch->launch_ns, dispatch->thread, 0);

	figures->sums[BUSY_NS] +=
		gpu_time_in_window(breakdown->source, dispatch->start_ns, dispatch->end_ns);
	figures->sums[JOBS]++;
}

static void add_batch(void *context, const struct gpu_batch *batch)
{
	struct breakdown *breakdown = context;
	struct figures *figures =
		breakdown_figures(breakdown, batch->end_ns, batch->dispatches->thread, 0);
	uint64_t span_ns = gpu_time_in_window(breakdown->source, batch->start_ns, batch->end_ns);

	figures->sums[BUSY_NS] += span_ns;
	figures->sums[BATCH_NS] += span_ns;
}

static int read_jobs(struct breakdown *breakdown, struct error *error)
{
	return gpu_read(breakdown->source,
			&(struct gpu_sink){ .job = add_job,
					    .dispatch = add_dispatch,
					    .batch = add_batch,
					    .context = breakdown },
			error);
}

static void print_heading(const struct breakdown *breakdown, const struct slice *all)
{
	if (!all->cell_count)
		report_nothing(breakdown->source, &gpu_profile);
	else
		report_heading(gpu_profile.title, "%s jobs in %s",
			       count_text(all->figures.sums[JOBS]).text,
			       duration_text(all->recorded_ns).text);
}

static void add_columns(const struct figures *all, struct table *table)
{
	table_number_columns(table, "Share", "Busy", "Jobs",
			     all->sums[BATCH_NS] ? "In batches" : "");
}

static void add_cells(const struct breakdown_row *row, struct table *table)
{
	const uint64_t *sums = row->slice->figures.sums;

	table_share(table, percent(sums[BUSY_NS], row->whole->sums[BUSY_NS]));
	table_duration(table, sums[BUSY_NS] > sums[BATCH_NS], sums[BUSY_NS] - sums[BATCH_NS]);
	table_cell(table, "%s", count_text(sums[JOBS]).text);
	table_cell_if(table, sums[BATCH_NS], "%s", duration_text(sums[BATCH_NS]).text);
}

static void add_json(UNUSED const struct breakdown *breakdown, const struct figures *figures,
		     struct json_object *json)
{
	json_add_number(json, "jobs", figures->sums[JOBS]);
	json_add_number(json, "busy_ns", figures->sums[BUSY_NS] - figures->sums[BATCH_NS]);
	json_add_number(json, "batch_ns", figures->sums[BATCH_NS]);
}

const struct breakdown_view gpu_breakdown = {
	.read = read_jobs,
	.print_heading = print_heading,
	.add_columns = add_columns,
	.add_cells = add_cells,
	.add_json = add_json,
};
