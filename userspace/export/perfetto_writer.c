#include "export/perfetto.h"

#include "base/alloc.h"
#include "base/idmap.h"
#include "base/text.h"
#include "export/perfetto_fields.h"
#include "export/perfetto_intern.h"

#define SEQUENCE_ID 1
#define FLUSH_SIZE 65536
#define MAX_CPU 8191 /* the kernel's own limit */

enum track_kind {
	TRACK_OF_PROCESS,
	TRACK_OF_THREAD,
	TRACK_OF_SLICES,
	TRACK_OF_VALUES,
};

struct perfetto {
	struct source *source;
	const struct trace_reader *reader;
	FILE *stream;
	struct protobuf out;
	struct perfetto_interner interner;
	struct intern tracks, track_names; /* a track's uuid is the id of its key */
	id_list track_of_thread, track_of_process;
	struct idmap described;	  /* by uuid: the id of the latest definition that has named it */
	VEC(uint64_t) sampled_ns; /* by CPU */
	struct idmap host_of_pid;
	bool has_warned_of_hosts;
};

/* Where the two messages that are open began. */
struct packet {
	size_t outer, inner;
};

static struct packet packet_begin(struct perfetto *perfetto, uint32_t field, uint64_t time_ns)
{
	struct protobuf *out = &perfetto->out;
	struct packet packet = { .outer = protobuf_begin(out, FIELD_TRACE_PACKET) };

	protobuf_number(out, PACKET_SEQUENCE, SEQUENCE_ID);
	if (field == PACKET_TRACK_EVENT || field == PACKET_SAMPLE) {
		protobuf_number(out, PACKET_FLAGS, SEQUENCE_NEEDS_STATE);
		protobuf_number(out, PACKET_TIME, time_ns);
	} else if (field == PACKET_DEFAULTS) {
		protobuf_number(out, PACKET_FLAGS, SEQUENCE_STATE_CLEARED);
	}
	packet.inner = protobuf_begin(out, field);
	return packet;
}

static void flush(struct perfetto *perfetto)
{
	fwrite(perfetto->out.bytes.items, 1, perfetto->out.bytes.count, perfetto->stream);
	perfetto->out.bytes.count = 0;
}

/* A packet carries the definitions of all that it was the first to use. */
static void packet_end(struct perfetto *perfetto, struct packet packet)
{
	struct protobuf *out = &perfetto->out, *pending = &perfetto->interner.pending;

	protobuf_end(out, packet.inner);
	if (pending->bytes.count)
		protobuf_bytes(out, PACKET_INTERNED, pending->bytes.items, pending->bytes.count);
	pending->bytes.count = 0;
	protobuf_end(out, packet.outer);
	if (out->bytes.count >= FLUSH_SIZE)
		flush(perfetto);
}

static void write_clock(struct protobuf *out, uint32_t id, uint64_t time_ns)
{
	size_t start = protobuf_begin(out, SNAPSHOT_CLOCK);

	protobuf_number(out, CLOCK_FIELD_ID, id);
	protobuf_number(out, CLOCK_FIELD_TIME, time_ns);
	protobuf_end(out, start);
}

struct perfetto *perfetto_new(struct source *source, FILE *stream)
{
	struct perfetto *perfetto = xcalloc(1, sizeof(*perfetto));
	const struct trace_header *header = trace_reader_header(source->reader, 0);
	struct protobuf *out = &perfetto->out;
	struct packet packet;

	perfetto->source = perfetto->interner.source = source;
	perfetto->reader = source->reader;
	perfetto->stream = stream;

	packet = packet_begin(perfetto, PACKET_CLOCK_SNAPSHOT, 0);
	write_clock(out, CLOCK_ID_MONOTONIC, header->start_ns);
	write_clock(out, CLOCK_ID_REALTIME, header->wall_ns);
	protobuf_number(out, SNAPSHOT_PRIMARY, CLOCK_ID_MONOTONIC);
	packet_end(perfetto, packet);

	packet = packet_begin(perfetto, PACKET_DEFAULTS, 0);
	protobuf_number(out, DEFAULTS_CLOCK, CLOCK_ID_MONOTONIC);
	packet_end(perfetto, packet);
	return perfetto;
}

void perfetto_free(struct perfetto *perfetto)
{
	flush(perfetto);
	protobuf_clear(&perfetto->out);
	perfetto_interner_clear(&perfetto->interner);
	intern_clear(&perfetto->tracks);
	intern_clear(&perfetto->track_names);
	vec_free(&perfetto->track_of_thread);
	vec_free(&perfetto->track_of_process);
	vec_free(&perfetto->sampled_ns);
	idmap_clear(&perfetto->host_of_pid);
	idmap_clear(&perfetto->described);
	free(perfetto);
}

int perfetto_next(struct perfetto *perfetto, struct trace_event *event, struct error *error)
{
	return ferror_unlocked(perfetto->stream) ? 0 : source_next(perfetto->source, event, error);
}

static uint32_t track_uuid(struct perfetto *perfetto, enum track_kind kind, uint64_t parent,
			   uint64_t id)
{
	const uint64_t key[] = { kind, parent, id };

	return intern_add(&perfetto->tracks, key, sizeof(key));
}

static struct packet track_begin(struct perfetto *perfetto, uint64_t uuid, uint64_t parent)
{
	struct packet packet = packet_begin(perfetto, PACKET_TRACK, 0);

	protobuf_number(&perfetto->out, TRACK_UUID, uuid);
	if (parent)
		protobuf_number(&perfetto->out, TRACK_PARENT, parent);
	return packet;
}

/* An exec or a new name describes the same track again, and Perfetto keeps the last name. */
static bool is_newest_name(struct perfetto *perfetto, uint64_t uuid, uint32_t id)
{
	if (id < idmap_get(&perfetto->described, uuid))
		return false;
	idmap_set(&perfetto->described, uuid, id);
	return true;
}

static void watch_for_shared_pid(struct perfetto *perfetto, const struct trace_process *process)
{
	const char *other;

	if (!process->pid || perfetto->has_warned_of_hosts)
		return;
	other = idmap_get_pointer(&perfetto->host_of_pid, process->pid);
	idmap_set_pointer(&perfetto->host_of_pid, process->pid, process->host);
	perfetto->has_warned_of_hosts = other && !streq(other, process->host);
	if (perfetto->has_warned_of_hosts)
		notify(perfetto->source->notifier,
		       "several hosts have a pid %u, and Perfetto shows such processes as one; "
		       "choose a host with --label host=NAME",
		       process->pid);
}

uint64_t perfetto_process_track(struct perfetto *perfetto, uint32_t thread)
{
	uint32_t id = trace_thread(perfetto->reader, thread)->process, *uuid;
	const struct trace_process *process = trace_process(perfetto->reader, id);
	struct packet packet;
	size_t start;

	vec_extend(&perfetto->track_of_process, (size_t)id + 1);
	uuid = &perfetto->track_of_process.items[id];
	if (*uuid || !id)
		return *uuid;
	watch_for_shared_pid(perfetto, process);
	*uuid = track_uuid(perfetto, TRACK_OF_PROCESS, 0, process->pid);
	if (!is_newest_name(perfetto, *uuid, id))
		return *uuid;
	packet = track_begin(perfetto, *uuid, 0);
	start = protobuf_begin(&perfetto->out, TRACK_PROCESS);
	protobuf_number(&perfetto->out, PROCESS_PID, process->pid);
	protobuf_text(&perfetto->out, PROCESS_NAME, process->name);
	protobuf_end(&perfetto->out, start);
	packet_end(perfetto, packet);
	return *uuid;
}

uint64_t perfetto_thread_track(struct perfetto *perfetto, uint32_t id)
{
	const struct trace_thread *thread;
	struct packet packet;
	uint32_t *uuid;
	size_t start;

	vec_extend(&perfetto->track_of_thread, (size_t)id + 1);
	uuid = &perfetto->track_of_thread.items[id];
	if (*uuid || !id)
		return *uuid;
	thread = trace_thread(perfetto->reader, id);
	*uuid = track_uuid(perfetto, TRACK_OF_THREAD, perfetto_process_track(perfetto, id),
			   thread->tid);
	if (!is_newest_name(perfetto, *uuid, id))
		return *uuid;
	packet = track_begin(perfetto, *uuid, 0);
	start = protobuf_begin(&perfetto->out, TRACK_THREAD);
	protobuf_number(&perfetto->out, THREAD_PID,
			trace_process(perfetto->reader, thread->process)->pid);
	protobuf_number(&perfetto->out, THREAD_TID, thread->tid);
	protobuf_text(&perfetto->out, THREAD_NAME, thread->name);
	protobuf_end(&perfetto->out, start);
	packet_end(perfetto, packet);
	return *uuid;
}

static void write_unit(struct protobuf *out, const char *unit)
{
	size_t start = protobuf_begin(out, TRACK_COUNTER);

	if (streq(unit, "ns") || streq(unit, "bytes"))
		protobuf_number(out, COUNTER_UNIT, streq(unit, "ns") ? UNIT_NS : UNIT_BYTES);
	else if (*unit)
		protobuf_text(out, COUNTER_UNIT_NAME, unit);
	protobuf_end(out, start);
}

/* With a unit, it is a counter's track. */
static uint64_t named_track(struct perfetto *perfetto, uint64_t parent, const char *name,
			    const char *unit)
{
	uint32_t known = intern_count(&perfetto->tracks);
	uint32_t uuid = track_uuid(perfetto, unit ? TRACK_OF_VALUES : TRACK_OF_SLICES, parent,
				   intern_string(&perfetto->track_names, name));
	struct packet packet;

	if (uuid <= known)
		return uuid;
	packet = track_begin(perfetto, uuid, parent);
	protobuf_text(&perfetto->out, TRACK_NAME, name);
	if (unit)
		write_unit(&perfetto->out, unit);
	packet_end(perfetto, packet);
	return uuid;
}

uint64_t perfetto_track(struct perfetto *perfetto, uint64_t parent, const char *name)
{
	return named_track(perfetto, parent, name, NULL);
}

static void write_interned(struct perfetto *perfetto, uint32_t field, uint32_t table,
			   const char *text)
{
	if (text)
		protobuf_number(&perfetto->out, field,
				perfetto_intern_text(&perfetto->interner, table, text));
}

static void write_arg(struct perfetto *perfetto, const struct perfetto_arg *arg)
{
	static const uint32_t number_fields[] = {
		[PERFETTO_NUMBER] = ARG_UINT,
		[PERFETTO_SIGNED] = ARG_INT,
		[PERFETTO_POINTER] = ARG_POINTER,
		[PERFETTO_BOOL] = ARG_BOOL,
	};
	struct protobuf *out = &perfetto->out;
	size_t start = protobuf_begin(out, EVENT_ARG);

	write_interned(perfetto, ARG_NAME, INTERNED_ARG_NAME, arg->name);
	if (arg->type == PERFETTO_TEXT)
		write_interned(perfetto, ARG_TEXT, INTERNED_ARG_TEXT, arg->text ?: "");
	else if (arg->type == PERFETTO_STACK)
		protobuf_number(out, ARG_TEXT,
				perfetto_intern_stack_text(&perfetto->interner, arg->number));
	else
		protobuf_number(out, number_fields[arg->type], arg->number);
	protobuf_end(out, start);
}

static struct packet event_begin(struct perfetto *perfetto, uint32_t type, uint64_t track,
				 uint64_t time_ns)
{
	struct packet packet = packet_begin(perfetto, PACKET_TRACK_EVENT, time_ns);

	protobuf_number(&perfetto->out, EVENT_TYPE, type);
	protobuf_number(&perfetto->out, EVENT_TRACK, track);
	return packet;
}

static void write_event(struct perfetto *perfetto, uint32_t type,
			const struct perfetto_event *event)
{
	struct packet packet = event_begin(perfetto, type, event->track, event->start_ns);

	write_interned(perfetto, EVENT_CATEGORY, INTERNED_CATEGORY, event->category);
	write_interned(perfetto, EVENT_NAME, INTERNED_EVENT_NAME, event->name);
	for (size_t i = 0; i < event->arg_count; i++)
		if (event->args[i].name)
			write_arg(perfetto, &event->args[i]);
	if (event->flow_out)
		protobuf_fixed64(&perfetto->out, EVENT_FLOW, event->flow_out);
	if (event->flow_in)
		protobuf_fixed64(&perfetto->out, EVENT_FLOW_END, event->flow_in);
	packet_end(perfetto, packet);
}

void perfetto_slice(struct perfetto *perfetto, const struct perfetto_event *event)
{
	write_event(perfetto, TYPE_SLICE_BEGIN, event);
	packet_end(perfetto, event_begin(perfetto, TYPE_SLICE_END, event->track, event->end_ns));
}

void perfetto_instant(struct perfetto *perfetto, const struct perfetto_event *event)
{
	write_event(perfetto, TYPE_INSTANT, event);
}

void perfetto_counter(struct perfetto *perfetto, uint64_t parent, uint64_t time_ns,
		      const struct trace_counter *counter)
{
	uint64_t track = named_track(perfetto, parent, counter->name, counter->unit ?: "");
	struct packet packet = event_begin(perfetto, TYPE_COUNTER, track, time_ns);

	protobuf_number(&perfetto->out, EVENT_COUNTER_VALUE, counter->value);
	packet_end(perfetto, packet);
}

static bool ends_in_kernel(const struct trace_reader *reader, uint32_t stack)
{
	uint32_t function = trace_frame(reader, trace_stack(reader, stack)->frame)->function;

	return trace_function_object(reader, function)->kind == TRACE_OBJECT_KERNEL;
}

void perfetto_sample(struct perfetto *perfetto, const struct trace_event *event, bool is_overhead)
{
	const struct trace_thread *thread = trace_thread(perfetto->reader, event->thread);
	uint32_t stack = event->sample.stack, cpu = MIN(event->sample.cpu, MAX_CPU);
	struct protobuf *out = &perfetto->out;
	struct packet packet;

	perfetto_thread_track(perfetto, event->thread);
	vec_extend(&perfetto->sampled_ns, (size_t)cpu + 1);
	perfetto->sampled_ns.items[cpu] += source_sample_period(perfetto->source);
	packet = packet_begin(perfetto, PACKET_SAMPLE, event->time_ns);
	protobuf_number(out, SAMPLE_CPU, cpu);
	protobuf_number(out, SAMPLE_PID, trace_process(perfetto->reader, thread->process)->pid);
	protobuf_number(out, SAMPLE_TID, thread->tid);
	protobuf_number(out, SAMPLE_CALLSTACK,
			perfetto_intern_callstack(&perfetto->interner, stack, is_overhead));
	protobuf_number(out, SAMPLE_CPU_MODE,
			ends_in_kernel(perfetto->reader, stack) ? CPU_MODE_KERNEL : CPU_MODE_USER);
	protobuf_number(out, SAMPLE_TIMEBASE, perfetto->sampled_ns.items[cpu]);
	packet_end(perfetto, packet);
}

void perfetto_mark(struct perfetto *perfetto, uint64_t time_ns, const char *name,
		   const struct perfetto_arg *args, size_t arg_count)
{
	/* A pinned event has its first time, which may be days before this file's. */
	uint64_t first_ns =
		MAX(trace_reader_header(perfetto->reader, 0)->start_ns, perfetto->source->from_ns);

	perfetto_instant(perfetto, &(struct perfetto_event){
					   .track = perfetto_track(perfetto, 0, "tracectl"),
					   .category = "tracectl",
					   .name = name,
					   .start_ns = MAX(time_ns, first_ns),
					   .args = args,
					   .arg_count = arg_count,
				   });
}
