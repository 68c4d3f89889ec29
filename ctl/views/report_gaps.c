/* The times in which targets ran without their probes, for `report` and `info`. */
#include "base/text.h"
#include "base/units.h"
#include "ctl/views/report.h"
#include "trace/schema.h"

#define PRINTED_ROWS 5

/* All gaps of one file that have one reason. */
struct gap_row {
	const struct listed_gap *first;
	uint64_t count, total_ns;
	bool has_other_pids;
};

typedef VEC(struct gap_row) gap_rows;

static const char *explain(uint32_t reason)
{
	static const char *const texts[TRACE_GAP_REASON_COUNT] = {
		[TRACE_GAP_LATE] = "probed late",
		[TRACE_GAP_NEW_FILE] = "it had yet to be read",
		[TRACE_GAP_NEW_PROCESS] = "each new process is probed late",
		[TRACE_GAP_SHARED_FILE] = "others map it; see --probe-scope",
		[TRACE_GAP_TOO_MANY_PROCESSES] = "too many processes",
		[TRACE_GAP_DEBUGGER] = "a debugger was attached",
		[TRACE_GAP_FILE_WRITTEN] = "open for writing",
		[TRACE_GAP_REFUSED] = "refused; a notice says why",
	};

	return reason < TRACE_GAP_REASON_COUNT ? texts[reason] : "unknown";
}

static int longest_first(const void *left, const void *right)
{
	return COMPARE(((const struct gap_row *)right)->total_ns,
		       ((const struct gap_row *)left)->total_ns);
}

static void sum_up(const struct gap_list *list, gap_rows *rows)
{
	CLEANUP(intern_clear) struct intern keys = { 0 };

	vec_foreach(gap, &list->gaps) {
		const uint64_t key[] = { (uintptr_t)gap->path, gap->reason };
		uint32_t id = intern_add(&keys, key, sizeof(key));
		struct gap_row *row;

		if (id > rows->count || !rows->items)
			vec_push(rows, { .first = gap });
		row = &rows->items[id - 1];
		row->count++;
		row->total_ns += gap->end_ns - gap->start_ns;
		row->has_other_pids |= gap->pid != row->first->pid;
	}
	vec_sort(rows, longest_first);
}

void report_gaps(struct source *source)
{
	const struct gap_list *list = &source->gaps;
	AUTO_TABLE struct table table = { 0 };
	AUTO_VEC gap_rows rows = { 0 };

	if (!list->count || source->gaps_are_told)
		return;
	source->gaps_are_told = true;
	sum_up(list, &rows);
	report_heading("Gaps",
		       "%s in which chosen code ran without probes; what ran then is missing",
		       count_text(list->count).text);
	table_number_columns(&table, "Gaps", "Total", "PID");
	table_column(&table, "Object", COLUMN_TEXT);
	table_column(&table, "Why", COLUMN_FIXED);
	for (size_t i = 0; i < MIN(rows.count, PRINTED_ROWS); i++) {
		const struct gap_row *row = &rows.items[i];

		table_cell(&table, "%s", count_text(row->count).text);
		table_cell(&table, "%s", duration_text(row->total_ns).text);
		if (row->has_other_pids)
			table_cell(&table, "several");
		else
			table_cell(&table, "%u", row->first->pid);
		table_cell(&table, "%s", path_base(row->first->path));
		table_cell(&table, "%s", explain(row->first->reason));
	}
	table_print(&table, stdout);
	if (rows.count > PRINTED_ROWS)
		puts("... and more; 'tracectl info --json' lists them");
	putchar('\n');
}

void report_gaps_json(const struct source *source, struct json_object *json)
{
	const struct gap_list *list = &source->gaps;
	struct json_object *gaps = json_add_array(json, "gaps");

	json_add_number(json, "gap_count", list->count);
	vec_foreach(gap, &list->gaps) {
		struct json_object *item = json_add_object(gaps, NULL);

		json_add_number(item, "pid", gap->pid);
		json_add_text(item, "object", path_base(gap->path));
		json_add_text(item, "path", gap->path);
		json_add_text(item, "reason", trace_gap_reason_name(gap->reason));
		json_add_number(item, "start_ns", gap->start_ns);
		json_add_number(item, "duration_ns", gap->end_ns - gap->start_ns);
	}
}
