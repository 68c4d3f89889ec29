#include "analysis/gaps.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/macros.h"

#define OLD_SEPARATOR " in pid "

bool gap_of_event(const struct trace_event *event, enum mode *mode)
{
	*mode = event->kind == TRACE_GAP ? MIN(event->gap.mode, MODE_COUNT) : MODE_CALLS;
	return event->kind == TRACE_GAP ||
	       (event->kind == TRACE_PROBE_NOTE && event->probe_note.what == TRACE_PROBE_LATE);
}

/* Its text is "FILE in pid N". */
static struct listed_gap gap_of_note(struct gap_list *list, const struct trace_event *event)
{
	AUTO_FREE char *text = xstrdup(event->probe_note.reason);
	char *separator = strstr(text, OLD_SEPARATOR);
	struct listed_gap gap = {
		.reason = TRACE_GAP_LATE,
		.start_ns = event->time_ns - MIN(event->probe_note.gap_ns, event->time_ns),
		.end_ns = event->time_ns,
	};

	if (separator) {
		gap.pid = strtoul(separator + strlen(OLD_SEPARATOR), NULL, 10);
		*separator = '\0';
	}
	gap.path = intern_keep(&list->paths, text);
	return gap;
}

static struct listed_gap gap_of_record(struct gap_list *list, const struct trace_event *event)
{
	return (struct listed_gap){ event->gap.pid, event->gap.reason,
				    intern_keep(&list->paths, event->gap.object),
				    event->time_ns - MIN(event->gap.duration_ns, event->time_ns),
				    event->time_ns };
}

void gap_list_add(struct gap_list *list, const struct trace_event *event)
{
	struct listed_gap gap, *latest;
	uint64_t key[2];
	uint32_t id;

	if (list->gaps.count == GAPS_MAX_LISTED) {
		list->count++;
		return;
	}
	gap = event->kind == TRACE_GAP ? gap_of_record(list, event) : gap_of_note(list, event);
	key[0] = (uint64_t)gap.pid << 32 | gap.reason;
	key[1] = (uintptr_t)gap.path;
	id = intern_add(&list->keys, key, sizeof(key));
	latest = id < list->latest.count ? &list->gaps.items[list->latest.items[id]] : NULL;
	if (latest && gap.start_ns <= latest->end_ns && gap.end_ns >= latest->start_ns) {
		latest->start_ns = MIN(latest->start_ns, gap.start_ns);
		latest->end_ns = MAX(latest->end_ns, gap.end_ns);
		return;
	}
	vec_extend(&list->latest, (size_t)id + 1);
	list->latest.items[id] = list->gaps.count;
	vec_push(&list->gaps, gap);
	list->count++;
}

void gap_list_clear(struct gap_list *list)
{
	vec_free(&list->gaps);
	vec_free(&list->latest);
	intern_clear(&list->paths);
	intern_clear(&list->keys);
	list->count = 0;
}
