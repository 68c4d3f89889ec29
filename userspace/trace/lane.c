#include "trace/lane.h"

void lane_init(struct trace_lane *lane, uint8_t number, size_t buffer_size)
{
	*lane = (struct trace_lane){
		.dictionary = { .queue = &lane->queue, .lane = number, .generation = 1 },
		.buffer_size = buffer_size,
	};
	event_plans_fill(lane->plans);
}

static struct block *copy_open_buffer(const struct trace_lane *lane)
{
	struct chunk_head head = {
		.kind = CHUNK_EVENTS,
		.lane = lane->dictionary.lane,
		.modes = lane->modes,
		.generation = lane->dictionary.generation,
		.time_ns = lane->latest_ns,
	};
	struct block *block = block_new(head, lane->encoder.bytes.items, lane->encoder.bytes.count);

	block->tally = lane->tally;
	return block;
}

void lane_seal(struct trace_lane *lane)
{
	if (!lane->encoder.bytes.count)
		return;
	queue_push(&lane->queue, copy_open_buffer(lane));
	lane->generation_bytes += lane->encoder.bytes.count;
	tally_add(&lane->written, &lane->tally);
	record_encoder_reset(&lane->encoder);
	lane->tally = (struct tally){ 0 };
	lane->latest_ns = 0;
	lane->modes = 0;
}

static void count_event(struct trace_lane *lane, const struct event_plan *plan,
			const struct trace_event *event)
{
	lane->tally.events[plan->schema->mode]++;
	for (uint32_t stacks = plan->stacks; stacks;) {
		uint32_t stack =
			trace_field_number(&plan->schema->fields[take_field(&stacks)], event);

		if (stack && dictionary_stack_is_whole(&lane->dictionary, stack))
			lane->tally.whole_stacks++;
		else if (stack)
			lane->tally.partial_stacks++;
	}
}

bool lane_write(struct trace_lane *lane, const struct trace_event *event)
{
	const struct event_plan *plan = &lane->plans[event->kind];
	const struct trace_schema *schema = plan->schema;
	size_t bound = record_bound(plan, event), used = lane->encoder.bytes.count;
	/* A record that is larger than a buffer gets one to itself. */
	bool full = used && used + bound > lane->buffer_size;
	uint32_t text_ids[TRACE_MAX_FIELDS];

	if (full)
		lane_seal(lane);
	for (uint32_t texts = plan->texts; texts;) {
		unsigned int i = take_field(&texts);
		const char *text = trace_field_text(&schema->fields[i], event);

		text_ids[i] = text ? dictionary_text(&lane->dictionary, text) : 0;
	}
	record_put_event(&lane->encoder, schema, event, text_ids, bound);
	lane->latest_ns = MAX(lane->latest_ns, event->time_ns);
	if (schema->mode >= 0)
		lane->modes |= MODE_BIT(schema->mode);
	if (schema->counted)
		count_event(lane, plan, event);
	return full;
}

void lane_write_foreign(struct trace_lane *lane, const struct dictionary *source,
			const struct trace_event *event)
{
	const struct trace_schema *schema = lane->plans[event->kind].schema;
	struct trace_event copy = *event;

	copy.thread = dictionary_import(&lane->dictionary, source, TRACE_DEF_THREAD, event->thread);
	for (size_t i = 0; i < schema->field_count; i++) {
		const struct trace_field *field = &schema->fields[i];

		if (field->type == TRACE_FIELD_ID)
			*(uint32_t *)((char *)&copy + field->offset) =
				dictionary_import(&lane->dictionary, source, field->target,
						  trace_field_number(field, event));
	}
	lane_write(lane, &copy);
}

void lane_collect_all(struct trace_lane *lane, block_list *out)
{
	dictionary_seal(&lane->dictionary);
	queue_collect_all(&lane->queue, lane->encoder.bytes.count ? copy_open_buffer(lane) : NULL,
			  out);
}

void lane_collect_unflushed(struct trace_lane *lane, block_list *out)
{
	dictionary_seal(&lane->dictionary);
	queue_collect_unflushed(&lane->queue, out);
}

void lane_renew(struct trace_lane *lane)
{
	lane_seal(lane);
	dictionary_renew(&lane->dictionary);
	queue_drop_definitions(&lane->queue, lane->dictionary.generation);
	lane->generation_bytes = 0;
}

void lane_clear(struct trace_lane *lane)
{
	lane_renew(lane);
	queue_clear(&lane->queue);
	vec_free(&lane->encoder.bytes);
}
