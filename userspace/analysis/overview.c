#include "analysis/overview.h"

#include "analysis/identity.h"

/* Until the end, processes are indexed by their ids. */
static struct process_overview *note_thread(struct overview *overview,
					    const struct trace_reader *reader,
					    const struct trace_event *event)
{
	uint32_t id = event->thread;
	const struct trace_thread *thread = trace_thread(reader, id);
	const uint32_t key[] = { thread->process, thread->tid };
	uint32_t known = intern_count(&overview->thread_keys);
	struct process_overview *process;

	vec_extend(&overview->processes, (size_t)thread->process + 1);
	vec_extend(&overview->seen_threads, (size_t)id + 1);
	process = &overview->processes.items[thread->process];
	process->last_ns = MAX(process->last_ns, event->time_ns);
	if (id && !overview->seen_threads.items[id]) {
		overview->seen_threads.items[id] = true;
		process->process = trace_process(reader, thread->process);
		/* A thread that is renamed has a second definition. */
		process->threads += intern_add(&overview->thread_keys, key, sizeof(key)) > known;
	}
	return process;
}

static void note_counter(struct overview *overview, const struct trace_reader *reader,
			 const struct trace_event *event)
{
	uint32_t process = trace_thread(reader, event->thread)->process;
	const uint32_t key[] = { process, intern_string(&overview->texts, event->counter.name) };
	uint32_t id = intern_add(&overview->counter_keys, key, sizeof(key));
	int64_t value = event->counter.value;
	struct counter_overview *counter;

	if (id > overview->counters.count)
		vec_push(&overview->counters, { trace_process(reader, process),
						intern_keep(&overview->texts, event->counter.name),
						intern_keep(&overview->texts, event->counter.unit),
						value, value, value, value });
	counter = &overview->counters.items[id - 1];
	counter->last = value;
	counter->min = MIN(counter->min, value);
	counter->max = MAX(counter->max, value);
}

static void note_recorded(struct overview *overview, const struct trace_reader *reader,
			  const struct trace_schema *schema, const struct trace_event *event)
{
	struct trace_counts *counts = &overview->mode_counts[schema->mode];
	uint32_t stack = trace_event_stack(event);
	uint32_t partial = trace_stack(reader, stack)->partial;

	note_thread(overview, reader, event)->events++;
	counts->recorded++;
	counts->whole_stacks += stack && !partial;
	counts->partial_stacks += partial != TRACE_WHOLE;
	if (partial && partial < TRACE_PARTIAL_COUNT)
		overview->partial_stacks[partial]++;
}

static void note_notice(struct overview *overview, const struct trace_event *event)
{
	uint32_t known = intern_count(&overview->texts), text;

	if (overview->notices.count == OVERVIEW_MAX_NOTICES)
		return;
	text = intern_string(&overview->texts, event->notice.text);
	/* Each rotated file repeats those about a file. */
	if (text > known || !*event->notice.object)
		vec_push(&overview->notices,
			 { event->time_ns, intern_data(&overview->texts, text) });
}

static void note_event(struct overview *overview, const struct trace_reader *reader,
		       const struct trace_event *event)
{
	const struct trace_schema *schema = trace_event_schema(event->kind);

	switch (event->kind) {
	case TRACE_LOST:
		if (event->lost.mode < MODE_COUNT)
			overview->mode_counts[event->lost.mode].lost += event->lost.count;
		break;
	case TRACE_NOTICE:
		note_notice(overview, event);
		break;
	case TRACE_EXIT:
		note_thread(overview, reader, event);
		idmap_set(&overview->ends, process_key(process_of(reader, event->thread)),
			  event->time_ns);
		break;
	case TRACE_COUNTER:
		note_thread(overview, reader, event);
		note_counter(overview, reader, event);
		break;
	default:
		if (schema->counted)
			note_recorded(overview, reader, schema, event);
		else
			note_thread(overview, reader, event);
	}
}

static void sum_counts(struct overview *overview, const struct source *source)
{
	const struct trace_summary *summary = trace_reader_summary(source->reader);

	foreach_mode_in(mode, source_modes(source)) {
		struct trace_counts *counts = &overview->mode_counts[mode];

		if (!source->narrowed)
			*counts = summary->mode_counts[mode];
		counts->filtered = summary->mode_counts[mode].filtered;
		counts->overwritten = summary->mode_counts[mode].overwritten;
		trace_counts_add(&overview->counts, counts);
	}
}

static int compare_processes(const void *left, const void *right)
{
	const struct process_overview *a = left, *b = right;

	return COMPARE(b->events, a->events) ?: COMPARE(a->process->pid, b->process->pid);
}

int overview_build(struct source *source, struct overview *overview, struct error *error)
{
	struct trace_event event;
	size_t kept = 0;
	int r;

	source_begin(source, source_modes(source));
	while ((r = source_next(source, &event, error)) > 0)
		note_event(overview, source->reader, &event);
	if (r < 0)
		return r;
	sum_counts(overview, source);
	vec_foreach(process, &overview->processes) {
		if (!process->process)
			continue;
		process->end_ns = idmap_get(&overview->ends, process_key(process->process));
		overview->processes.items[kept++] = *process;
	}
	overview->processes.count = kept;
	vec_sort(&overview->processes, compare_processes);
	return 0;
}

void overview_clear(struct overview *overview)
{
	vec_free(&overview->processes);
	vec_free(&overview->counters);
	vec_free(&overview->notices);
	intern_clear(&overview->texts);
	intern_clear(&overview->counter_keys);
	intern_clear(&overview->thread_keys);
	vec_free(&overview->seen_threads);
	idmap_clear(&overview->ends);
}
