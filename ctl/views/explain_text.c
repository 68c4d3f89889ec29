#include "analysis/explain/parts.h"
#include "analysis/explain/prediction.h"
#include "analysis/identity.h"
#include "base/alloc.h"
#include "ctl/views/explain.h"
#include "ctl/views/report.h"
#include "ctl/views/site_text.h"
#include "ctl/views/values_text.h"
#include "trace/command_line.h"

#include <inttypes.h>

#define GROUP_ROWS 12
#define PART_ROWS 4
#define PREDICTION_ROWS 6
#define LEAST_PERCENT 1.0
#define MEDIAN_PERCENT 20.0
#define ADVICE_PERCENT 10.0

struct page {
	struct graph *graph;
	const struct trace_reader *reader;
	const struct subject *subject;
	uint64_t duration_ns;
	bool has_median;
	struct idmap median_groups, median_parts; /* by likeness: the time that has no row yet */
	uint64_t median_ns, median_left_ns;
	part_list median;
	struct table table;
};

/* Takes `text`. A row has no median if that is UINT64_MAX. */
static void add_row(struct page *page, int depth, uint64_t ns, uint64_t median_ns, char *text)
{
	table_duration(&page->table, ns, ns);
	if (ns)
		table_share(&page->table, percent(ns, page->duration_ns));
	else
		table_cell(&page->table, "%s", "");
	if (page->has_median && median_ns != UINT64_MAX)
		table_duration(&page->table, median_ns, median_ns);
	else
		table_cell(&page->table, "%s", "");
	table_cell(&page->table, "%*s%s", 2 * depth, "", text);
	free(text);
}

static uint64_t take_median(struct idmap *times, uint64_t likeness)
{
	uint64_t ns = idmap_get(times, likeness);

	idmap_remove(times, likeness);
	return ns;
}

static char *thread_text(const struct page *page, uint32_t id)
{
	const struct trace_thread *thread = trace_thread(page->reader, id);
	uint32_t pid = process_of(page->reader, id)->pid;

	if (pid == thread->tid)
		return xasprintf("%s (pid %u)", thread->name, pid);
	if (pid == process_of(page->reader, page->subject->thread)->pid)
		return xasprintf("%s (tid %u)", thread->name, thread->tid);
	return xasprintf("%s (pid %u, tid %u)", thread->name, pid, thread->tid);
}

/* Takes `text`. */
static char *with_place(const struct page *page, char *text, uint32_t site)
{
	AUTO_FREE char *place = site_text(page->graph->sites, site, 0), *taken = text;

	return xasprintf("%s%s%s", taken, site ? " in " : "", place);
}

static char *wait_text(const struct page *page, const struct graph_wait *wait)
{
	static const char *const texts[WAIT_CAUSE_COUNT] = {
		[WAIT_FUTEX] = "waiting on a futex",
		[WAIT_PIPE] = "waiting on a pipe",
		[WAIT_SOCKET] = "waiting on a socket",
		[WAIT_SIGNAL] = "waiting for a signal",
		[WAIT_EXIT] = "waiting for an exit",
		[WAIT_TIMER] = "sleeping on a timer",
		[WAIT_DISK] = "waiting for the disk",
		[WAIT_NETWORK] = "waiting for the network",
		[WAIT_INTERRUPT] = "waiting for an interrupt",
		[WAIT_GOES_ON] = "still waiting when the trace ended",
	};

	if (page->graph->futexes.items[wait->futex].is_gil)
		return xstrdup("waiting for the GIL");
	if (site_roles(page->graph->sites, wait->stack) & ROLE_LOCKS &&
	    (!wait->futex || site_roles(page->graph->sites, wait->stack) & ROLE_PARKS))
		return xstrdup("waiting for a lock");
	if (wait->cause == WAIT_TIMER && !graph_waits_for_lock(page->graph, wait) &&
	    (wait->futex || wait->flags & WAIT_IN_POLL))
		return xstrdup("waiting until a timeout");
	if (graph_waits_for_lock(page->graph, wait))
		return xasprintf("%swaiting for lock 0x%" PRIx64,
				 wait->cause == WAIT_GOES_ON ? "still " : "",
				 page->graph->futexes.items[wait->futex].address);
	return xstrdup(texts[wait->cause] ?: "waiting");
}

static char *activity_text(const struct page *page, const struct step *step)
{
	const struct graph_wait *wait = step->wait;
	AUTO_FREE char *text = NULL;

	if (step->doubt)
		return xasprintf("unknown: %s%s", step_doubt_text(step), step->stack ? "," : "");
	if (!step_is_blocked(step))
		return xstrdup(step->state == TRACE_RUNNING ? "running" : "waiting for a CPU");
	text = wait_text(page, wait);
	if (wait->outsider)
		return xasprintf("%s for %s (not traced)", text,
				 graph_outsider(page->graph, wait->outsider)->name);
	return xasprintf("%s%s", text,
			 wait_ended_by_thread(wait->cause) ? " for a thread that is not traced"
							   : "");
}

static char *part_text(const struct page *page, const struct part *part, uint32_t site)
{
	const struct step *step = &part->longest;
	AUTO_FREE char *activity = with_place(page, activity_text(page, step), site);
	AUTO_FREE char *thread = thread_text(page, step->thread), *through = NULL;
	const char *is = step->doubt ? ":" : " was";

	if (part->namesakes)
		return TAKE(activity);
	if (page->subject->kind == SUBJECT_COMMAND &&
	    trace_thread(page->reader, step->thread)->tid ==
		    process_of(page->reader, step->thread)->pid)
		return TAKE(activity);
	if (page->subject->kind == SUBJECT_COMMAND)
		return xasprintf("%s: %s", thread, activity);
	if (!step->blocked)
		return TAKE(activity);
	if (!step->through)
		return xasprintf("%s%s%s %s", step->doubt ? "" : "while ", thread, is, activity);
	through = thread_text(page, step->through);
	return xasprintf("while %s waited for %s%s %s", through, thread,
			 step->doubt ? ":" : ", which was", activity);
}

static void add_part(struct page *page, const struct part *part, int depth, uint64_t median_ns)
{
	struct part_places places = part_places(page->graph->sites, part);

	add_row(page, depth, part->duration_ns, median_ns, part_text(page, part, places.site));
	for (size_t i = 0; i < places.branch_count; i++) {
		const struct part_branch *branch = &places.branches[i];
		AUTO_FREE char *place = site_text(page->graph->sites, branch->site, places.site);

		if (percent(branch->duration_ns, page->duration_ns) < LEAST_PERCENT)
			continue;
		add_row(page, depth + 1, branch->duration_ns, UINT64_MAX,
			branch->site ? xasprintf("in %s", place)
				     : xstrdup("with no stack recorded"));
		table_style(&page->table, STYLE_DIM);
	}
}

static char *command_text(const struct trace_process *process)
{
	return *process->command ? command_line_text(process->command) : xstrdup(process->name);
}

static char *group_text(const struct page *page, const struct part *part)
{
	const struct step *step = &part->longest;
	const struct trace_process *process = process_of(page->reader, step->thread);
	AUTO_FREE char *command = NULL;

	if (page->subject->kind != SUBJECT_COMMAND)
		return with_place(page, wait_text(page, step->blocked),
				  site_of(page->graph->sites, step->blocked->stack));
	if (part->namesakes)
		return xasprintf("%s processes named %s", count_text(part->namesakes).text,
				 process->name);
	command = command_text(process);
	return xasprintf("pid %u: %s", process->pid, command);
}

static void add_group(struct page *page, const struct part *parts, size_t count)
{
	uint64_t median_ns = take_median(&page->median_groups, parts->group_likeness);

	page->median_left_ns -= median_ns;
	if (page->subject->kind != SUBJECT_COMMAND && !parts->longest.blocked) {
		add_part(page, parts, 0, median_ns);
		return;
	}
	add_row(page, 0, parts->group_ns, median_ns, group_text(page, parts));
	for (size_t i = 0; i < MIN(count, PART_ROWS); i++)
		if (!i || percent(parts[i].duration_ns, page->duration_ns) >= LEAST_PERCENT)
			add_part(page, &parts[i], 1,
				 take_median(&page->median_parts, parts[i].likeness));
}

/* The large parts of the median call that this one has none of. */
static void add_median_only(struct page *page)
{
	vec_foreach(part, &page->median) {
		uint64_t ns = idmap_get(&page->median_groups, part->group_likeness);

		if (percent(ns, page->median_ns) < MEDIAN_PERCENT)
			continue;
		page->median_left_ns -= take_median(&page->median_groups, part->group_likeness);
		add_row(page, 0, 0, ns,
			part->longest.blocked
				? group_text(page, part)
				: part_text(page, part,
					    part_places(page->graph->sites, part).site));
	}
}

static void add_groups(struct page *page, const part_list *parts)
{
	uint64_t left_ns = page->duration_ns;

	for (size_t first = 0, end, shown = 0; first < parts->count; first = end) {
		const struct part *part = &parts->items[first];

		for (end = first; end < parts->count && parts->items[end].group == part->group;)
			end++;
		if (shown++ == GROUP_ROWS ||
		    percent(part->group_ns, page->duration_ns) < LEAST_PERCENT)
			break;
		add_group(page, part, end - first);
		left_ns -= part->group_ns;
	}
	add_median_only(page);
	if (!left_ns && !page->median_left_ns)
		return;
	add_row(page, 0, left_ns, page->median_left_ns, xstrdup("everything else"));
	table_style(&page->table, STYLE_DIM);
}

static void tally_median(struct page *page, const struct subject *median)
{
	AUTO_VEC step_list path = path_find(page->graph, median);

	page->median = parts_find(page->graph, median, &path);
	page->has_median = true;
	page->median_left_ns = page->median_ns = median->end_ns - median->start_ns;
	vec_foreach(part, &page->median) {
		idmap_set(&page->median_groups, part->group_likeness,
			  idmap_get(&page->median_groups, part->group_likeness) +
				  part->duration_ns);
		idmap_set(&page->median_parts, part->likeness,
			  idmap_get(&page->median_parts, part->likeness) + part->duration_ns);
	}
}

static char *comparison_text(const struct slow_subject *slow)
{
	if (slow->peers < 2)
		return xstrdup("");
	if (!slow->median.name)
		return xasprintf("; most of its %s calls were too short to be recorded",
				 count_text(slow->peers).text);
	return xasprintf("; the median of %s calls took %s", count_text(slow->peers).text,
			 duration_text(slow->median.end_ns - slow->median.start_ns).text);
}

static void print_title(const struct page *page, const struct slow_subject *slow)
{
	const struct subject *subject = page->subject;
	bool is_command = subject->kind == SUBJECT_COMMAND;
	AUTO_FREE char *name = is_command ? command_text(process_of(page->reader, subject->thread))
					  : xstrdup(subject->name);
	AUTO_FREE char *comparison = comparison_text(slow),
		       *thread = thread_text(page, subject->thread);
	AUTO_FREE char *values = values_text(subject->values);
	AUTO_TABLE struct table table = { 0 };

	table_column(&table, "", COLUMN_FIXED);
	table_cell(&table, "%s %s %s%s", name,
		   subject->is_unfinished ? "had not ended after" : "took",
		   duration_text(page->duration_ns).text, comparison);
	table_style(&table, STYLE_BOLD);
	if (!is_command)
		table_cell(&table, "on %s, from %.6fs%s%s", thread,
			   (double)trace_since_start(page->reader, subject->start_ns) / NS_PER_SEC,
			   *values ? ", with" : "", values);
	table_print(&table, stdout);
}

/* A function that only calls the one before it shares its row. */
static void print_predictions(const struct page *page, const step_list *path)
{
	struct predictions predictions = predict(page->graph, page->subject, path);
	AUTO_TABLE struct table table = { 0 };

	table_number_columns(&table, "Would save", "", "On the path");
	table_column(&table, "Function", COLUMN_SYMBOL);
	for (size_t i = 0; i < predictions.count && table_rows(&table) < PREDICTION_ROWS;) {
		const struct prediction *first = &predictions.items[i];
		AUTO_FREE char *names = site_short_name(page->graph->sites, first->name);

		while (++i < predictions.count && first->path_ns &&
		       predictions.items[i].path_ns == first->path_ns &&
		       predictions.items[i].saved_ns == first->saved_ns) {
			AUTO_FREE char *inner = names;
			AUTO_FREE char *outer =
				site_short_name(page->graph->sites, predictions.items[i].name);

			names = xasprintf("%s, %s", inner, outer);
		}
		table_cell(&table, "%s", duration_text(first->saved_ns).text);
		table_cell(&table, "%.1f%%", percent(first->saved_ns, page->duration_ns));
		table_duration(&table, first->path_ns, first->path_ns);
		table_cell(&table, "%s", names);
	}
	report_table("Prediction, by replay: if one function were twice as fast", &table);
}

static void print_advice(const struct page *page, const step_list *path)
{
	uint64_t short_ns = 0, outside_ns = 0;

	vec_foreach(step, path) {
		short_ns += step->doubt == DOUBT_SHORT_WAITS ? step->duration_ns : 0;
		if (step_is_blocked(step) && wait_ended_by_thread(step->wait->cause) &&
		    step->wait->cause != WAIT_THREAD)
			outside_ns += step->duration_ns;
	}
	if (percent(short_ns, page->duration_ns) >= ADVICE_PERCENT)
		puts("To follow the short waits too, record with --explain and a higher "
		     "--max-overhead.");
	if (percent(outside_ns, page->duration_ns) >= ADVICE_PERCENT)
		puts("To follow the threads that are not traced, add them to --pid, or record "
		     "their cgroup.");
}

void explain_print(struct graph *graph, const struct slow_subject *slow)
{
	const struct subject *subject = &slow->subject;
	struct page page = { graph, graph->sites->source->reader, subject,
			     .duration_ns = subject->end_ns - subject->start_ns };
	AUTO_VEC step_list path = path_find(graph, subject);
	CLEANUP(parts_clear) part_list parts = parts_find(graph, subject, &path);

	if (slow->median.name && slow->peers > 1)
		tally_median(&page, &slow->median);
	print_title(&page, slow);
	table_number_columns(&page.table, "Time", "Share", page.has_median ? "Median" : "");
	table_column(&page.table, "Critical path", COLUMN_FIXED);
	add_groups(&page, &parts);
	report_table(NULL, &page.table);
	print_advice(&page, &path);
	print_predictions(&page, &path);
	table_clear(&page.table);
	parts_clear(&page.median);
	idmap_clear(&page.median_groups);
	idmap_clear(&page.median_parts);
}
