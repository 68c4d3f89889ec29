/* A JSON object on a line for each event, with the fields that the trace's schema gives it. */
#include "base/json.h"
#include "base/text.h"
#include "export/export.h"
#include "export/stack_json.h"
#include "export/time_order.h"
#include "export/values_json.h"
#include "trace/schema.h"

#include <limits.h>

static void add_thread(struct json_object *json, const struct source *source, uint32_t id)
{
	const struct trace_thread *thread = trace_thread(source->reader, id);
	const struct trace_process *process = trace_process(source->reader, thread->process);

	json_add_number(json, "pid", process->pid);
	json_add_number(json, "tid", thread->tid);
	json_add_text(json, "process", process->name);
	json_add_text(json, "thread", thread->name);
	if (*process->container_id)
		json_add_text(json, "container", process->container_id);
	if (*process->unit)
		json_add_text(json, "systemd_unit", process->unit);
	if (*process->pod) {
		json_add_text(json, "pod", process->pod);
		json_add_text(json, "namespace", process->namespace);
	}
	if (source->mixes_hosts)
		json_add_text(json, "host", process->host);
}

static void add_stack(struct json_object *json, const char *key, struct source *source, uint32_t id)
{
	uint32_t partial = trace_stack(source->reader, id)->partial;

	stack_json_add(json_add_array(json, key), source, id);
	if (partial)
		json_add_text(json, "partial", trace_partial_name(partial));
}

static void add_definition(struct json_object *json, const struct trace_field *field,
			   struct source *source, uint32_t id)
{
	const struct trace_reader *reader = source->reader;

	switch (field->target) {
	case TRACE_DEF_STACK:
		add_stack(json, field->name, source, id);
		break;
	case TRACE_DEF_THREAD:
		add_thread(json_add_object(json, field->name), source, id);
		break;
	case TRACE_DEF_PROCESS:
		json_add_number(json, field->name, trace_process(reader, id)->pid);
		break;
	case TRACE_DEF_OBJECT:
		json_add_text(json, field->name, trace_object(reader, id)->path);
		break;
	default:
		id = field->target == TRACE_DEF_FRAME ? trace_frame(reader, id)->function : id;
		json_add_text(json, field->name, trace_function_name(reader, id));
		json_add_text(json, "object", path_base(trace_function_object(reader, id)->path));
	}
}

/* By its name, unless a later version added it. */
static void add_value(struct json_object *json, const char *key, const struct trace_field *field,
		      uint64_t value)
{
	const char *name = trace_field_value_name(field, value);

	if (name)
		json_add_text(json, key, name);
	else
		json_add_number(json, key, value);
}

static void add_flags(struct json_object *list, const struct trace_field *field, uint64_t bits)
{
	for (size_t bit = 0; bit < sizeof(bits) * CHAR_BIT; bit++) {
		if (bits >> bit & 1)
			add_value(list, NULL, field, bit);
	}
}

static void add_numbers(struct json_object *list, const struct trace_numbers *numbers)
{
	for (size_t i = 0; i < numbers->count; i++)
		json_add_number(list, NULL, numbers->items[i]);
}

static void add_field(struct json_object *json, const struct trace_field *field,
		      struct source *source, const struct trace_event *event)
{
	if (field->type == TRACE_FIELD_TEXT)
		json_add_text(json, field->name, trace_field_text(field, event));
	else if (field->named_values)
		values_json_add(json, *trace_field_numbers(field, event));
	else if (field->type == TRACE_FIELD_NUMBERS)
		add_numbers(json_add_array(json, field->name), trace_field_numbers(field, event));
	else if (field->type == TRACE_FIELD_SIGNED)
		json_add_signed(json, field->name, trace_field_number(field, event));
	else if (field->flags)
		add_flags(json_add_array(json, field->name), field,
			  trace_field_number(field, event));
	else if (field->type == TRACE_FIELD_NUMBER)
		add_value(json, field->name, field, trace_field_number(field, event));
	else if (trace_field_number(field, event))
		add_definition(json, field, source, trace_field_number(field, event));
}

static char *render(struct source *source, const struct trace_event *event)
{
	const struct trace_schema *schema = trace_event_schema(event->kind);
	AUTO_JSON struct json_object *json = json_object_new_object();

	json_add_text(json, "kind", schema->name);
	json_add_number(json, "time_ns", event->time_ns);
	if (event->thread)
		add_thread(json, source, event->thread);
	for (size_t i = 0; i < schema->field_count; i++)
		add_field(json, &schema->fields[i], source, event);
	return json_line(json);
}

static int write_jsonl(struct source *source, UNUSED const struct export_modes *modes, FILE *stream,
		       struct error *error)
{
	return write_in_time_order(source, render, stream, error);
}

const struct exporter jsonl_exporter = { .name = "jsonl", .write = write_jsonl };
