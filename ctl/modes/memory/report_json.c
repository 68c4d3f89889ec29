/* The report of memory mode, as JSON. */
#include "analysis/identity.h"
#include "ctl/modes/memory/memory.h"
#include "export/stack_json.h"

static void add_figures(struct source *source, const struct memory_row *row,
			struct json_object *json)
{
	json_add_number(json, "live_bytes", row->live.bytes);
	json_add_number(json, "live_blocks", row->live.count);
	json_add_number(json, "live_error_bytes", row->live.error);
	json_add_signed(json, "grown_bytes", amount_grown(&row->live));
	json_add_text(json, "trend", trend_name(amount_trend(&row->live)));
	json_add_real(json, "bytes_per_second", row->live.rate);
	json_add_number(json, "allocated_bytes", row->allocated_bytes);
	json_add_number(json, "allocated_error_bytes", row->allocated_error);
	json_add_number(json, "allocations", row->allocations);
	json_add_number(json, "resident_bytes", row->resident.bytes);
	json_add_number(json, "resident_error_bytes", row->resident.error);
	json_add_text(json, "resident_trend", trend_name(amount_trend(&row->resident)));
	json_add_number(json, "anonymous_bytes", row->source_bytes[TRACE_MEMORY_ANONYMOUS]);
	json_add_number(json, "file_bytes", row->source_bytes[TRACE_MEMORY_FILE]);
	json_add_number(json, "huge_bytes", row->source_bytes[TRACE_MEMORY_HUGE]);
	if (!source)
		return;
	stack_json_add(json_add_array(json, "stack"), source, row->live.stack);
	stack_json_add(json_add_array(json, "resident_stack"), source, row->resident.stack);
}

static const char *text_or_null(const char *text)
{
	return text && *text ? text : NULL;
}

static void add_process(const struct usage *usage, const struct memory_row *row,
			struct json_object *json)
{
	const struct usage_account *account = &usage->accounts.items[row->account];
	const struct trace_reader *reader = usage->source->reader;
	const struct trace_process *process = process_of(reader, account->thread);

	json_add_number(json, "pid", process->pid);
	json_add_text(json, "name", process->name);
	json_add_bool(json, "ended", account->last.flags & TRACE_ACCOUNT_ENDED);
	json_add_bool(json, "oom_killed", account->last.flags & TRACE_ACCOUNT_KILLED);
	json_add_text(json, "allocator", text_or_null(account->last.allocator));
	json_add_text(json, "no_heap", text_or_null(account->last.no_heap));
	json_add_number(json, "rss_bytes", account->last.resident_bytes);
	json_add_number(json, "initial_rss_bytes", account->last.initial_resident_bytes);
	add_figures(usage->source, row, json);
}

static void add_note(void *list, const char *text)
{
	json_add_text(list, NULL, text);
}

void memory_report_json(const struct memory_summary *summary, uint64_t top,
			struct json_object *json)
{
	const struct usage *usage = &summary->usage;
	struct json_object *list;

	json_add_bool(json, "estimated", usage->heap_is_estimate || usage->pages_are_estimate);
	json_add_bool(json, "heap_estimated", usage->heap_is_estimate);
	json_add_bool(json, "resident_estimated", usage->pages_are_estimate);
	json_add_bool(
		json, "incomplete",
		usage->flags & (TRACE_ACCOUNT_MISSED | TRACE_ACCOUNT_FULL | TRACE_ACCOUNT_UNSEEN) ||
			trace_reader_summary(usage->source->reader)->mode_counts[MODE_MEMORY].lost);
	usage_caveats(usage, &(struct notifier){ add_note, json_add_array(json, "notes") });
	add_figures(NULL, &summary->all, json);
	list = json_add_array(json, "functions");
	for (size_t i = 0; i < MIN(summary->functions.count, top); i++) {
		const struct memory_row *row = &summary->functions.items[i];
		struct json_object *item = json_add_object(list, NULL);

		json_add_text(item, "name", row->name);
		json_add_text(item, "object", row->object);
		add_figures(usage->source, row, item);
	}
	list = json_add_array(json, "processes");
	for (size_t i = 0; i < MIN(summary->accounts.count, top); i++)
		add_process(usage, &summary->accounts.items[i], json_add_object(list, NULL));
}
