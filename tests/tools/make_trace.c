/*
 * Writes the trace that JSON lines on standard input describe, so that tests of the reading
 * commands know every right answer. The first line is the header and each other is an event, with
 * the fields of trace/schema.h. Definitions are nested objects, and a stack is
 * {"frames": [...], "partial": N}. Texts are Latin-1, a character for each byte. An event with
 * "repeats": N comes so many more times, each "apart_ns" after the last.
 */
#include "base/alloc.h"
#include "base/io.h"
#include "base/json.h"
#include "base/text.h"
#include "base/vec.h"
#include "trace/schema.h"
#include "trace/writer.h"

#include <json-c/json_tokener.h>
#include <poll.h>

struct maker {
	struct trace_writer *writer;
	VEC(void *) scratch; /* what the current line's records point to */
	int finished, result;
};

static uint32_t define(struct maker *maker, enum trace_definition kind, struct json_object *json);

static uint64_t number_at(struct json_object *json, const char *key)
{
	return json_object_get_uint64(json_object_object_get(json, key));
}

static const char *bytes_of(struct maker *maker, struct json_object *json)
{
	const char *text = json_object_get_string(json) ?: "";
	char *bytes = xcalloc(strlen(text) + 1, 1);
	uint32_t c = 0;

	for (char *out = bytes; *text; *out++ = c)
		text += utf8_decode(text, &c) ?: 1;
	vec_push(&maker->scratch, bytes);
	return bytes;
}

static struct trace_numbers numbers_of(struct maker *maker, struct json_object *json)
{
	size_t count = json_object_array_length(json);
	uint64_t *items = xcalloc(count + 1, sizeof(*items));

	for (size_t i = 0; i < count; i++)
		items[i] = json_object_get_int64(json_object_array_get_idx(json, i));
	vec_push(&maker->scratch, items);
	return (struct trace_numbers){ items, count };
}

static void fill(struct maker *maker, const struct trace_schema *schema, struct json_object *json,
		 void *record)
{
	for (size_t i = 0; i < schema->field_count; i++) {
		const struct trace_field *field = &schema->fields[i];
		struct json_object *value = json_object_object_get(json, field->name);
		void *place = (char *)record + field->offset;

		if (!value)
			continue;
		if (field->type == TRACE_FIELD_TEXT)
			*(const char **)place = bytes_of(maker, value);
		else if (field->type == TRACE_FIELD_NUMBERS)
			*(struct trace_numbers *)place = numbers_of(maker, value);
		else if (field->type == TRACE_FIELD_ID)
			*(uint32_t *)place = define(maker, field->target, value);
		else if (field->size == sizeof(uint32_t))
			*(uint32_t *)place = json_object_get_int64(value);
		else
			*(uint64_t *)place = json_object_get_int64(value);
	}
}

static uint32_t define_stack(struct maker *maker, struct json_object *json)
{
	struct json_object *list = json_object_object_get(json, "frames");
	AUTO_VEC VEC(uint32_t) frames = { 0 };

	for (size_t i = 0; i < json_object_array_length(list); i++)
		vec_push(&frames,
			 define(maker, TRACE_DEF_FRAME, json_object_array_get_idx(list, i)));
	return trace_define_stack(maker->writer, frames.items, frames.count,
				  number_at(json, "partial"));
}

static uint32_t define(struct maker *maker, enum trace_definition kind, struct json_object *json)
{
	union {
		struct trace_object object;
		struct trace_function function;
		struct trace_frame frame;
		struct trace_process process;
		struct trace_thread thread;
	} record;

	if (!json)
		return 0;
	if (kind == TRACE_DEF_STACK)
		return define_stack(maker, json);
	memset(&record, 0, sizeof(record));
	fill(maker, trace_definition_schema(kind), json, &record);
	switch (kind) {
	case TRACE_DEF_OBJECT:
		return trace_define_object(maker->writer, &record.object);
	case TRACE_DEF_FUNCTION:
		return trace_define_function(maker->writer, &record.function);
	case TRACE_DEF_FRAME:
		return trace_define_frame(maker->writer, &record.frame);
	case TRACE_DEF_PROCESS:
		return trace_define_process(maker->writer, &record.process);
	default:
		return trace_define_thread(maker->writer, &record.thread);
	}
}

static void write_event(struct maker *maker, struct json_object *json)
{
	const char *kind = bytes_of(maker, json_object_object_get(json, "kind"));
	uint64_t apart_ns = number_at(json, "apart_ns");
	struct trace_event event;

	memset(&event, 0, sizeof(event));
	for (event.kind = TRACE_SAMPLE; !streq(trace_event_schema(event.kind)->name, kind);)
		event.kind++;
	event.time_ns = number_at(json, "time_ns");
	event.thread = define(maker, TRACE_DEF_THREAD, json_object_object_get(json, "thread"));
	fill(maker, trace_event_schema(event.kind), json, &event);
	for (uint64_t left = number_at(json, "repeats") + 1; left; left--) {
		trace_write(maker->writer, &event, TRACE_QUEUED);
		event.time_ns += apart_ns;
	}
}

/* From a list of keys and values in turn. */
static const struct trace_label *labels_of(struct maker *maker, struct json_object *list)
{
	size_t count = json_object_array_length(list) / 2;
	struct trace_label *labels = xcalloc(count + 1, sizeof(*labels));

	for (size_t i = 0; i < count; i++) {
		labels[i].key = bytes_of(maker, json_object_array_get_idx(list, 2 * i));
		labels[i].value = bytes_of(maker, json_object_array_get_idx(list, 2 * i + 1));
	}
	vec_push(&maker->scratch, labels);
	return labels;
}

static int start(struct maker *maker, struct json_object *json)
{
	struct json_object *labels = json_object_object_get(json, "labels");
	const struct flush_options flush = { FLUSH_STOP, .buffer_size = 4096, .buffer_max = 65536 };
	const struct trace_header header = {
		.modes = number_at(json, "modes"),
		.name = bytes_of(maker, json_object_object_get(json, "name")),
		.labels = labels ? labels_of(maker, labels) : NULL,
		.label_count = labels ? json_object_array_length(labels) / 2 : 0,
		.host = bytes_of(maker, json_object_object_get(json, "host")),
		.start_ns = number_at(json, "start_ns"),
		.wall_ns = number_at(json, "wall_ns"),
		.sample_period_ns = number_at(json, "sample_period_ns"),
	};

	return trace_writer_new(STDOUT_FILENO, &header, &flush, &maker->writer, NULL);
}

static void finished(void *context, int result, const struct error *error UNUSED)
{
	struct maker *maker = context;

	maker->result = result;
	wakeup_signal(maker->finished);
}

int main(void)
{
	struct maker maker = { .finished = wakeup_new() };
	AUTO_FREE char *line = NULL;
	uint64_t end_ns = 0;
	size_t size = 0;

	while (getline(&line, &size, stdin) > 0) {
		AUTO_JSON struct json_object *json = json_tokener_parse(line);

		if (maker.writer)
			write_event(&maker, json);
		else if (start(&maker, json) < 0)
			return EXIT_FAILURE;
		end_ns = end_ns ?: number_at(json, "end_ns");
		while (maker.scratch.count)
			free(maker.scratch.items[--maker.scratch.count]);
	}
	trace_writer_finish(maker.writer, end_ns,
			    (struct trace_done){ .call = finished, .context = &maker });
	poll(&(struct pollfd){ maker.finished, POLLIN, 0 }, 1, -1);
	trace_writer_free(maker.writer);
	vec_free(&maker.scratch);
	return maker.result < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
