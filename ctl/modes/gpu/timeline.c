/* The timeline of GPU mode: a row of letters for each job, in the manner of llvm-mca. */
#include "base/clock.h"
#include "base/units.h"
#include "ctl/modes/gpu/gpu.h"
#include "ctl/modes/gpu/timeline_rows.h"

#include <limits.h>

/* Each block of rows has a ruler and a scale of its own, or a long trace would be all specks. */
#define BLOCK_ROWS 24
#define PIPE_WIDTH 120
#define MAX_LANE 200
#define MIN_LANE 12
#define TICK 10
#define SPARE_COLUMNS 2 /* for an E and an R that share the last column with their D */
#define COLUMN_GAP 2
#define NOTE_WIDTH 28

struct scale {
	uint64_t start_ns, end_ns;
	uint64_t step_ns; /* of one column */
	int width;
};

/* The least of 1, 1.5, 2, 3, 5, 7.5, 10 and so on that is at least `ns`. */
static uint64_t round_step(uint64_t ns)
{
	static const unsigned int tenths[] = { 10, 15, 20, 30, 50, 75 };

	for (uint64_t decade = 1; decade <= UINT64_MAX / 100; decade *= 10)
		for (size_t i = 0; i < ARRAY_SIZE(tenths); i++)
			if (decade * tenths[i] / 10 >= ns)
				return decade * tenths[i] / 10;
	return ns;
}

static struct scale choose_scale(const struct source *source, const struct gpu_row *rows,
				 size_t count, int width)
{
	struct scale scale = { .start_ns = rows[0].job.first_ns, .width = width };

	for (size_t i = 0; i < count; i++)
		scale.end_ns = MAX(scale.end_ns, rows[i].job.last_ns);
	source_clip(source, &scale.start_ns, &scale.end_ns);
	scale.step_ns = round_step((scale.end_ns - scale.start_ns) / (width - SPARE_COLUMNS) + 1);
	return scale;
}

static int column_of(const struct scale *scale, uint64_t time_ns)
{
	return (MIN(MAX(time_ns, scale->start_ns), scale->end_ns) - scale->start_ns) /
	       scale->step_ns;
}

static bool is_on_scale(const struct scale *scale, uint64_t time_ns)
{
	return time_ns >= scale->start_ns && time_ns <= scale->end_ns;
}

/* A later stretch takes the column that it shares with an earlier one. */
static void fill(char *lane, const struct scale *scale, uint64_t from_ns, uint64_t to_ns,
		 char letter)
{
	if (!from_ns || from_ns >= to_ns || to_ns < scale->start_ns || from_ns > scale->end_ns)
		return;
	for (int column = column_of(scale, from_ns); column <= column_of(scale, to_ns); column++)
		lane[column] = letter;
}

/* A letter for a moment always gets a column of its own. Returns the next free one. */
static int mark(char *lane, const struct scale *scale, int first_free, uint64_t time_ns,
		char letter)
{
	int column = MAX(first_free, column_of(scale, time_ns));

	lane[column] = letter;
	return column + 1;
}

/* True if the window cuts it. */
static bool draw_lane(char *lane, const struct scale *scale, const struct gpu_row *row)
{
	const struct gpu_job *job = &row->job;
	bool is_untimed = row->kind == GPU_ROW_DISPATCH && !job->start_ns;
	uint64_t end_ns = job->done_ns ?: job->last_ns;
	bool cut_before = job->first_ns < scale->start_ns;
	bool cut_after = job->last_ns > scale->end_ns;
	uint64_t blocked_until_ns = job->ready_ns ?: job->start_ns;
	int next = 0;

	for (int column = 0; column < scale->width; column++)
		lane[column] = column % TICK ? ' ' : '.';
	lane[scale->width] = '\0';
	fill(lane, scale, job->submit_ns ?: scale->start_ns, blocked_until_ns ?: end_ns,
	     job->submit_ns && !is_untimed ? '~' : '?');
	fill(lane, scale, job->ready_ns, job->start_ns ?: end_ns, '=');
	fill(lane, scale, job->start_ns, end_ns, row->kind == GPU_ROW_BATCH ? 'b' : 'e');
	fill(lane, scale, job->done_ns, job->retired_ns, '-');

	if (cut_before || job->submit_ns)
		next = mark(lane, scale, next, job->first_ns, cut_before ? '<' : 'D');
	if (job->done_ns && is_on_scale(scale, job->done_ns))
		next = mark(lane, scale, next, job->done_ns, gpu_job_failure(job) ? 'X' : 'E');
	if (cut_after || (!job->done_ns && !row->dispatch.is_in_batch))
		mark(lane, scale, next, job->last_ns, '>');
	else if (job->retired_ns)
		mark(lane, scale, next, job->retired_ns, 'R');
	return cut_before || cut_after;
}

static void draw_ruler(char *lane, const struct scale *scale)
{
	memset(lane, ' ', scale->width);
	lane[scale->width] = '\0';
	for (int column = 0; column < scale->width; column += TICK) {
		struct quantity time = duration_text(column * scale->step_ns);
		const char *label = column ? time.text : "0";

		lane[column] = '|';
		if (column + 1 + (int)strlen(label) <= scale->width)
			memcpy(lane + column + 1, label, strnlen(label, TICK - 1));
	}
}

/* What is left for the letters, once the ring's name and the submitter have some room. */
static int lane_width(const struct gpu_summary *summary)
{
	int width = terminal_width(stdout) == INT_MAX ? PIPE_WIDTH : terminal_width(stdout);
	int name_width = strlen(summary->kernels.dispatches ? "queue 1234567:12" : "Ring");

	vec_foreach(ring, &summary->rings)
		name_width = MAX(name_width, (int)strlen((*ring)->ring.name));
	width -= name_width + MIN(NOTE_WIDTH, width / 4) + 2 * COLUMN_GAP;
	return MIN(MAX(width, MIN_LANE), MAX_LANE);
}

static void note_cell(struct table *table, struct source *source, const struct gpu_row *row)
{
	const struct gpu_job *job = &row->job;
	const char *name = gpu_caller(source, job->thread, job->stack).name;

	if (row->kind == GPU_ROW_BATCH)
		table_cell(table, "[batch of %s]", count_text(row->count).text);
	else if (row->kind == GPU_ROW_DISPATCH)
		table_cell(table, "%s: %s", name,
			   trace_function_name(source->reader, row->dispatch.launch.kernel));
	else if (gpu_job_failure(job))
		table_cell(table, "%s [%s]", name, gpu_failure_text(job).text);
	else if (!job->submit_ns)
		table_cell(table, "[%s]", gpu_job_gap(job));
	else if (gpu_job_gap(job))
		table_cell(table, "%s [%s]", name, gpu_job_gap(job));
	else
		table_cell(table, "%s", name);
}

/* Returns how many of the jobs the window cuts. */
static size_t print_block(const struct gpu_summary *summary, const struct gpu_row *rows,
			  size_t count)
{
	struct source *source = summary->source;
	struct scale scale = choose_scale(source, rows, count, lane_width(summary));
	int64_t offset_ns = scale.start_ns - trace_reader_summary(source->reader)->start_ns;
	AUTO_TABLE struct table table = { 0 };
	char lane[MAX_LANE + 1];
	size_t cut = 0;

	draw_ruler(lane, &scale);
	table_column(&table, "Ring", COLUMN_PATH);
	table_column(&table, lane, COLUMN_FIXED);
	table_column(&table, "Submitter", COLUMN_SYMBOL);
	for (const struct gpu_row *row = rows; row < rows + count; row++) {
		cut += draw_lane(lane, &scale, row);
		if (row->kind == GPU_ROW_JOB)
			gpu_ring_cell(&table, summary, row->job.ring);
		else
			table_cell(&table, "%s",
				   gpu_queue_name(source->reader, &row->dispatch).text);
		table_cell(&table, "%s", lane);
		table_style(&table, row->job.thread ? STYLE_PLAIN : STYLE_DIM);
		note_cell(&table, source, row);
	}
	printf("From %.6fs, %s a column\n", (double)offset_ns / NS_PER_SEC,
	       duration_text(scale.step_ns).text);
	table_print(&table, stdout);
	putchar('\n');
	return cut;
}

static void print_timeline(const struct gpu_summary *summary, const struct gpu_rows *rows)
{
	size_t cut = 0;

	report_gaps(summary->source);
	if (!rows->list.count) {
		report_nothing(summary->source, &gpu_profile);
		return;
	}
	for (size_t first = 0; first < rows->list.count; first += BLOCK_ROWS)
		cut += print_block(summary, rows->list.items + first,
				   MIN(BLOCK_ROWS, rows->list.count - first));
	printf("%sD submitted  ~ awaiting a dependency  = ready and queued\n"
	       "e executing  E done  - awaiting its waiter  R retired%s\n",
	       style(stdout, STYLE_DIM), style(stdout, STYLE_PLAIN));
	if (summary->failed_jobs)
		printf("%sX ended in failure%s\n", style(stdout, STYLE_DIM),
		       style(stdout, STYLE_PLAIN));
	if (summary->kernels.dispatches > summary->kernels.timed)
		printf("%s? not timed  b a batch, somewhere in which its kernels ran%s\n",
		       style(stdout, STYLE_DIM), style(stdout, STYLE_PLAIN));
	if (cut)
		printf("The window cuts %s of these jobs, at < and >.\n", count_text(cut).text);
	if (rows->omitted)
		printf("... and %s later jobs; see --max-rows and --from\n",
		       count_text(rows->omitted).text);
	gpu_print_timing_advice(&summary->kernels);
	if (!summary->whole_jobs)
		return;
	printf("\nMean times of all %s whole jobs, drawn or not\n",
	       count_text(summary->whole_jobs).text);
	gpu_print_ring_times(summary);
	putchar('\n');
	gpu_print_caller_times(summary, UINT64_MAX);
}

static void add_timeline(const struct gpu_summary *summary, const struct gpu_rows *rows,
			 struct json_object *json)
{
	struct json_object *list;

	gpu_rows_json(rows, summary->source, json);
	list = json_add_array(json, "rings");
	vec_foreach(ring, &summary->rings) {
		struct json_object *item = json_add_object(list, NULL);

		json_add_text(item, "device", (*ring)->ring.device);
		json_add_text(item, "name", (*ring)->ring.name);
		gpu_times_json(&(*ring)->times, item);
	}
	gpu_callers_json(summary, UINT64_MAX, json);
}

int timeline_gpu(struct source *source, const struct timeline_options *options,
		 struct json_object *json, struct error *error)
{
	CLEANUP(gpu_rows_clear) struct gpu_rows rows = { .max = options->max_rows };
	CLEANUP(gpu_summary_clear)
	struct gpu_summary summary = { .source = source,
				       .visit = gpu_rows_add_job,
				       .visit_dispatch = gpu_rows_add_dispatch,
				       .visit_batch = gpu_rows_add_batch,
				       .context = &rows };
	int r = gpu_summary_build(&summary, error);

	if (r < 0)
		return r;
	gpu_rows_trim(&rows);
	if (json)
		add_timeline(&summary, &rows, json);
	else
		print_timeline(&summary, &rows);
	return 0;
}
