/* The report of memory mode: who was killed, what has grown, and whether it still does. */
#include "analysis/identity.h"
#include "base/alloc.h"
#include "base/text.h"
#include "ctl/modes/memory/memory.h"

#define PROCESS_ROWS 10
#define KILLED_MAX 3
/* What has less than this share of all growth is not worth a stack. */
#define LEAD_SHARE 0.01

static struct quantity bytes_text(int64_t bytes, bool is_change)
{
	struct quantity text;

	snprintf(text.text, sizeof(text.text), "%s%.30s",
		 bytes < 0	      ? "-"
		 : is_change && bytes ? "+"
				      : "",
		 size_text(bytes < 0 ? -(uint64_t)bytes : (uint64_t)bytes).text);
	return text;
}

void memory_bytes_cell(struct table *table, int64_t bytes, bool is_change)
{
	table_cell(table, "%s", bytes ? bytes_text(bytes, is_change).text : "-");
}

void memory_trend_cell(struct table *table, const struct amount *amount)
{
	enum trend trend = amount_trend(amount);

	if (trend != TREND_GROWING) {
		table_cell(table, "%s", trend_name(trend) ?: "");
		table_style(table, STYLE_DIM);
		return;
	}
	table_cell(table, "%s %s/s", trend_name(trend),
		   size_text((uint64_t)MIN(MAX(amount->rate, 0), 0x1p63)).text);
	table_style(table, STYLE_RED);
}

void memory_function_columns(struct table *table)
{
	table_column(table, "Function", COLUMN_SYMBOL);
	table_column(table, "Object", COLUMN_TEXT);
}

void memory_function_cells(struct table *table, const struct memory_row *row)
{
	table_cell(table, "%s", row->name);
	table_cell(table, "%s", row->object);
	table_style(table, STYLE_DIM);
}

static void error_cell(struct table *table, const struct amount *amount)
{
	table_cell_if(table, amount->error, "±%s", size_text(amount->error).text);
}

static int64_t resident_change(const struct usage_account *account)
{
	return (int64_t)(account->last.resident_bytes - account->last.initial_resident_bytes);
}

/* The heap tells more, unless most of the growth is outside it. */
static void print_killed(const struct memory_summary *summary, const struct memory_row *row)
{
	const struct usage *usage = &summary->usage;
	const struct usage_account *account = &usage->accounts.items[row->account];
	bool is_heap = amount_grown(&row->live) > amount_grown(&row->resident) / 2;
	const struct amount *amount = is_heap ? &row->live : &row->resident;
	AUTO_FREE char *name =
		text_escape(process_of(usage->source->reader, account->thread)->name);

	report_heading(
		"Out of memory", "pid %u (%s) was killed after %s, with %s resident (%s)",
		process_of(usage->source->reader, account->thread)->pid, name,
		duration_text(trace_since_start(usage->source->reader, account->killed_ns)).text,
		size_text(account->last.resident_bytes).text,
		bytes_text(resident_change(account), true).text);
	if (!amount->stack)
		return;
	printf("Of its stacks, this one %s the most, %s:\n",
	       is_heap ? "added to its heap" : "first touched",
	       bytes_text(amount->most_grown, false).text);
	report_stack(usage->source, amount->stack);
	putchar('\n');
}

static bool has_ended(const struct usage *usage)
{
	vec_foreach(account, &usage->accounts)
		if (!(account->last.flags & TRACE_ACCOUNT_ENDED))
			return false;
	return true;
}

/* The largest that still grows, or else the largest. The rows are in order. */
static void print_lead(const struct memory_summary *summary, bool is_heap)
{
	const struct amount *all = is_heap ? &summary->all.live : &summary->all.resident;
	const struct memory_row *lead = summary->functions.items;
	const struct amount *amount;
	AUTO_FREE char *name = NULL;

	vec_foreach(row, &summary->functions) {
		amount = is_heap ? &row->live : &row->resident;
		if ((double)amount_grown(amount) < LEAD_SHARE * (double)amount_grown(all))
			break;
		if (amount_trend(amount) == TREND_GROWING) {
			lead = row;
			break;
		}
	}
	amount = is_heap ? &lead->live : &lead->resident;
	if (!amount->stack)
		return;
	name = text_escape(lead->name);
	printf("\n%s %s, most of all by this stack (%s):\n",
	       amount_trend(amount) != TREND_GROWING ? "Grown the most:"
	       : has_ended(&summary->usage)	     ? "Grew until the end:"
						     : "Still growing:",
	       name, bytes_text(amount->most_grown, false).text);
	report_stack(summary->usage.source, amount->stack);
}

static void print_heap(struct memory_summary *summary, uint64_t top)
{
	const struct memory_row *all = &summary->all;
	const struct usage *usage = &summary->usage;
	bool has_start = all->live.start, has_error = all->live.error;
	AUTO_TABLE struct table table = { 0 };
	AUTO_FREE char *margin = xasprintf(" ±%s", size_text(all->live.error).text);
	bool by_allocated = streq(usage->source->selection->metric ?: "", "allocated");
	size_t count = 0;

	report_heading("Heap", "%s%s%s %s%s%s%s, of %s allocated in %s blocks over %s",
		       usage->heap_is_estimate ? "an estimated " : "",
		       size_text(all->live.bytes).text, has_error ? margin : "",
		       !has_ended(usage)	 ? "is still live"
		       : usage->heap_is_estimate ? "was live near the end"
						 : "was never freed",
		       has_start ? " (" : "",
		       has_start ? bytes_text(amount_grown(&all->live), true).text : "",
		       has_start ? " since the start)" : "", size_text(all->allocated_bytes).text,
		       count_text(all->allocations).text,
		       duration_text(source_span(usage->source).duration_ns).text);
	if (by_allocated)
		memory_rows_sort(&summary->functions, MEMORY_BY_ALLOCATED);
	table_number_columns(&table, has_start ? "Grown" : "", "Live", has_error ? "Error" : "");
	table_column(&table, "Trend", COLUMN_FIXED);
	table_number_columns(&table, "Allocated", "Allocations");
	memory_function_columns(&table);
	vec_foreach(row, &summary->functions) {
		if ((!row->live.bytes && !row->live.start && !row->allocations) || count++ >= top)
			continue;
		table_cell_if(&table, has_start, "%s",
			      bytes_text(amount_grown(&row->live), true).text);
		memory_bytes_cell(&table, (int64_t)row->live.bytes, false);
		error_cell(&table, &row->live);
		memory_trend_cell(&table, &row->live);
		memory_bytes_cell(&table, (int64_t)row->allocated_bytes, false);
		table_cell(&table, "%s", count_text(row->allocations).text);
		memory_function_cells(&table, row);
	}
	table_print(&table, stdout);
	report_omitted(top, count, "functions");
	if (count && !by_allocated)
		print_lead(summary, true);
}

static void print_resident(struct memory_summary *summary, uint64_t top)
{
	const struct memory_row *all = &summary->all;
	const struct usage *usage = &summary->usage;
	bool has_start = all->resident.start;
	AUTO_TABLE struct table table = { 0 };
	size_t count = 0;

	report_heading("Resident growth",
		       "%s%s of the pages first touched in the capture %s.\nThis shows who came "
		       "first to a page, not who holds it now, so it is no proof of a leak.",
		       usage->pages_are_estimate ? "an estimated " : "",
		       size_text(all->resident.bytes).text,
		       has_ended(usage) ? "were resident at the end" : "are still resident");
	memory_rows_sort(&summary->functions, MEMORY_BY_RESIDENT);
	table_number_columns(&table, has_start ? "Grown" : "", "Resident",
			     all->resident.error ? "Error" : "");
	table_column(&table, "Trend", COLUMN_FIXED);
	table_number_columns(&table, "Anonymous", "File", "Huge");
	memory_function_columns(&table);
	vec_foreach(row, &summary->functions) {
		if (!row->resident.bytes || count++ >= top)
			continue;
		table_cell_if(&table, has_start, "%s",
			      bytes_text(amount_grown(&row->resident), true).text);
		memory_bytes_cell(&table, (int64_t)row->resident.bytes, false);
		error_cell(&table, &row->resident);
		memory_trend_cell(&table, &row->resident);
		for (int source = TRACE_MEMORY_ANONYMOUS; source <= TRACE_MEMORY_HUGE; source++)
			memory_bytes_cell(&table, (int64_t)row->source_bytes[source], false);
		memory_function_cells(&table, row);
	}
	table_print(&table, stdout);
	report_omitted(top, count, "functions");
	if (usage->flags & TRACE_ACCOUNT_UNCHECKED)
		puts("File pages may be more: those that the kernel mapped beside the last faults "
		     "were not counted.");
	if (!usage->has_heap)
		print_lead(summary, false);
}

/* The kernel's own figure shows growth that no fault has brought, as from MAP_POPULATE. */
static void print_processes(const struct memory_summary *summary, uint64_t top)
{
	const struct usage *usage = &summary->usage;
	AUTO_TABLE struct table table = { 0 };
	size_t count = 0;

	top = top == UINT64_MAX ? top : MIN(top, PROCESS_ROWS);
	table_number_columns(&table, usage->has_heap ? "Heap" : "", "Touched", "RSS", "Change",
			     "PID");
	table_column(&table, "Process", COLUMN_TEXT);
	table_column(&table, "", COLUMN_TEXT);
	vec_foreach(row, &summary->accounts) {
		const struct usage_account *account = &usage->accounts.items[row->account];

		if (account->is_left_out || !account->last.resident_bytes || count++ >= top)
			continue;
		table_cell_if(&table, usage->has_heap, "%s", size_text(row->live.bytes).text);
		memory_bytes_cell(&table, (int64_t)row->resident.bytes, false);
		memory_bytes_cell(&table, (int64_t)account->last.resident_bytes, false);
		memory_bytes_cell(&table, resident_change(account), true);
		table_cell(&table, "%u", process_of(usage->source->reader, account->thread)->pid);
		table_cell(&table, "%s", process_of(usage->source->reader, account->thread)->name);
		table_cell(&table, "%s",
			   account->killed_ns			       ? "killed"
			   : account->last.flags & TRACE_ACCOUNT_ENDED ? "ended"
								       : "");
	}
	report_table(NULL, &table);
	report_omitted(top, count, "processes");
	if (usage->left_out)
		printf("Nothing counts as live or resident for the %s that ended.\n",
		       usage->left_out == 1 ? "one program" : "programs");
}

static void print_caveat(void *count, const char *text)
{
	printf("%sNote:%s %s.\n", style(stdout, STYLE_YELLOW), style(stdout, STYLE_PLAIN), text);
	++*(size_t *)count;
}

static void print(struct memory_summary *summary, uint64_t top)
{
	const struct usage *usage = &summary->usage;
	size_t killed = 0, caveats = 0;

	report_gaps(usage->source);
	vec_foreach(row, &summary->accounts)
		if (usage->accounts.items[row->account].killed_ns && killed++ < KILLED_MAX)
			print_killed(summary, row);
	usage_caveats(usage, &(struct notifier){ print_caveat, &caveats });
	if (caveats)
		putchar('\n');
	if (usage->has_heap)
		print_heap(summary, top);
	if (usage->has_heap)
		putchar('\n');
	if (summary->all.resident.bytes)
		print_resident(summary, top);
	else
		report_nothing(usage->source, &resident_profile);
	print_processes(summary, top);
}

int memory_report(struct source *source, const struct report_options *options,
		  struct json_object *json, struct error *error)
{
	CLEANUP(memory_summary_clear) struct memory_summary summary = { 0 };
	int r = memory_summarize(source, &summary, error);

	if (r < 0)
		return r;
	if (json)
		memory_report_json(&summary, options->top, json);
	else
		print(&summary, options->top);
	return 0;
}
