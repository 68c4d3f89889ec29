#include "trace/lane.h"

void lane_init(struct lane *lane, uint8_t number, size_t buffer_size)
{
	*lane = (struct lane){
		.dictionary = { .queue = &lane->queue, .lane = number, .generation = 1 },
		.buffer_size = buffer_size,
	};
}

static struct block *copy_open_buffer(const struct lane *lane)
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

void lane_seal(struct lane *lane)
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

static void import_ids(struct lane *lane, const struct dictionary *source,
		       const struct trace_schema *schema, union field_value *values)
{
	for (size_t i = 0; i < schema->field_count; i++)
		if (schema->fields[i].type == TRACE_FIELD_ID)
			values[i].number =
				dictionary_import(&lane->dictionary, source,
						  schema->fields[i].target, values[i].number);
}

static void count_event(struct lane *lane, const struct trace_schema *schema,
			const union field_value *values)
{
	lane->tally.events[schema->mode]++;
	for (size_t i = 0; i < schema->field_count; i++) {
		if (schema->fields[i].target != TRACE_DEF_STACK || !values[i].number)
			continue;
		if (dictionary_stack_is_whole(&lane->dictionary, values[i].number))
			lane->tally.whole_stacks++;
		else
			lane->tally.partial_stacks++;
	}
}

bool lane_write(struct lane *lane, const struct dictionary *source, const struct trace_event *event)
{
	const struct trace_schema *schema = trace_event_schema(event->kind);
	union field_value values[TRACE_MAX_FIELDS];
	struct trace_event imported;
	size_t bound;
	bool full;

	dictionary_load(&lane->dictionary, schema, event, values);
	if (source != &lane->dictionary) {
		import_ids(lane, source, schema, values);
		imported = *event;
		imported.thread = dictionary_import(&lane->dictionary, source, TRACE_DEF_THREAD,
						    event->thread);
		event = &imported;
	}

	/* A record that is larger than a buffer gets one to itself. */
	bound = record_bound(schema, values);
	full = lane->encoder.bytes.count && lane->encoder.bytes.count + bound > lane->buffer_size;
	if (full)
		lane_seal(lane);

	record_put_event(&lane->encoder, schema, event, values, bound);
	lane->latest_ns = MAX(lane->latest_ns, event->time_ns);
	if (schema->mode >= 0)
		lane->modes |= MODE_BIT(schema->mode);
	if (schema->counted)
		count_event(lane, schema, values);
	return full;
}

void lane_collect_all(struct lane *lane, block_list *out)
{
	dictionary_seal(&lane->dictionary);
	queue_collect_all(&lane->queue, lane->encoder.bytes.count ? copy_open_buffer(lane) : NULL,
			  out);
}

void lane_renew(struct lane *lane)
{
	lane_seal(lane);
	dictionary_renew(&lane->dictionary);
	queue_drop_definitions(&lane->queue, lane->dictionary.generation);
	lane->generation_bytes = 0;
}

void lane_clear(struct lane *lane)
{
	lane_renew(lane);
	queue_clear(&lane->queue);
	vec_free(&lane->encoder.bytes);
}
