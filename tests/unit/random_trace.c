#include "tests/unit/random_trace.h"

#include "base/text.h"
#include "tests/unit/unit.h"
#include "trace/schema.h"

#define LIST_MAX 40

union any_definition {
	struct trace_object object;
	struct trace_function function;
	struct trace_frame frame;
	struct trace_process process;
	struct trace_thread thread;
};

/* What a record's texts and lists point to. */
struct field_room {
	char text[32];
	uint64_t list[LIST_MAX];
};

static uint64_t next(uint64_t *state)
{
	return hash_u64(hash_u64(*state += 0x632be59bd9b4e019));
}

uint64_t random_below(struct random_trace *random, uint64_t limit)
{
	return next(&random->state) % limit;
}

static void mix(uint64_t *digest, uint64_t value)
{
	*digest = hash_u64(*digest + 0x1234567) ^ value;
}

static void mix_text(uint64_t *digest, const char *text)
{
	mix(digest, hash_bytes(1, text, strlen(text)));
}

/* Of every length, since the coding differs with that. */
static uint64_t any_number(uint64_t *state)
{
	uint64_t shift = next(state) % 80;

	return shift < 64 ? next(state) >> shift : 0;
}

struct maker {
	struct trace_writer *writer;
	uint32_t variety;
	uint64_t digest;
};

static uint32_t make_definition(struct maker *maker, enum trace_definition kind, uint64_t *chooser);

static void make_fields(struct maker *maker, const struct trace_schema *schema, uint64_t *state,
			void *record, struct field_room *room)
{
	for (size_t i = 0; i < schema->field_count; i++, room++) {
		const struct trace_field *field = &schema->fields[i];
		void *place = (char *)record + field->offset;
		uint64_t value = any_number(state);

		/* A definition's ticket is not read back, but answered: see test_late_names.c. */
		if (streq(field->name, "ticket"))
			value = 0;
		/* Without a host, a process would be read with the header's. */
		value |= streq(field->name, "host");
		if (field->type == TRACE_FIELD_ID) {
			*(uint32_t *)place = make_definition(maker, field->target, state);
		} else if (field->type == TRACE_FIELD_TEXT) {
			snprintf(room->text, sizeof(room->text), "n\xff\n%u",
				 (uint32_t)value % maker->variety);
			*(const char **)place = value ? room->text : NULL;
			mix_text(&maker->digest, value ? room->text : "");
		} else if (field->type == TRACE_FIELD_NUMBERS) {
			*(struct trace_numbers *)place =
				(struct trace_numbers){ room->list, value % LIST_MAX };
			for (size_t item = 0; item < value % LIST_MAX; item++)
				mix(&maker->digest, room->list[item] = any_number(state));
		} else {
			value = field->type == TRACE_FIELD_SIGNED && next(state) % 2 ? -value
										     : value;
			memcpy(place, &value, field->size);
			mix(&maker->digest, trace_field_number(field, record));
		}
	}
}

static uint32_t make_stack(struct maker *maker, uint64_t *state)
{
	enum trace_partial partial =
		next(state) % 4 ? TRACE_WHOLE : next(state) % TRACE_PARTIAL_DAMAGED;
	uint32_t frames[6];
	size_t depth = next(state) % ARRAY_SIZE(frames);

	mix(&maker->digest, partial);
	for (size_t i = 0; i < depth; i++)
		while (!(frames[i] = make_definition(maker, TRACE_DEF_FRAME, state)))
			;
	return trace_define_stack(maker->writer, frames, depth, partial);
}

/* One of `variety` definitions of the kind, or none. */
static uint32_t make_definition(struct maker *maker, enum trace_definition kind, uint64_t *chooser)
{
	struct field_room room[TRACE_MAX_FIELDS];
	uint64_t state = next(chooser) % maker->variety;
	union any_definition made;

	if (!state)
		return 0;
	mix(&maker->digest, kind);
	if (kind == TRACE_DEF_STACK)
		return make_stack(maker, &state);
	make_fields(maker, trace_definition_schema(kind), &state, &made, room);
	switch (kind) {
	case TRACE_DEF_OBJECT:
		return trace_define_object(maker->writer, &made.object);
	case TRACE_DEF_FUNCTION:
		return trace_define_function(maker->writer, &made.function);
	case TRACE_DEF_FRAME:
		return trace_define_frame(maker->writer, &made.frame);
	case TRACE_DEF_PROCESS:
		return trace_define_process(maker->writer, &made.process);
	default:
		return trace_define_thread(maker->writer, &made.thread);
	}
}

uint64_t random_write(struct random_trace *random, struct trace_writer *writer,
		      enum trace_keep keep)
{
	struct maker maker = { .writer = writer, .variety = random->variety };
	struct field_room room[TRACE_MAX_FIELDS];
	struct trace_event event = { 0 };

	while (!trace_event_schema(event.kind) || event.kind == TRACE_LOST)
		event.kind = random_below(random, TRACE_KIND_COUNT);
	random->time_ns =
		MAX(random->time_ns, SYNTHETIC_START_NS) + 1 + random_below(random, 100000);
	event.time_ns = random->time_ns;
	mix(&maker.digest, event.kind);
	event.thread = make_definition(&maker, TRACE_DEF_THREAD, &random->state);
	make_fields(&maker, trace_event_schema(event.kind), &random->state, &event, room);
	trace_write(writer, &event, keep);
	idmap_set(&random->digests, event.time_ns, maker.digest | 1);
	random->counted += trace_event_schema(event.kind)->counted;
	return event.time_ns;
}

struct checker {
	const struct trace_reader *reader;
	uint64_t digest;
	bool marred;
};

static void digest_definition(struct checker *checker, enum trace_definition kind, uint32_t id);

static void digest_fields(struct checker *checker, const struct trace_schema *schema,
			  const void *record)
{
	for (size_t i = 0; i < schema->field_count; i++) {
		const struct trace_field *field = &schema->fields[i];

		if (field->type == TRACE_FIELD_ID) {
			digest_definition(checker, field->target,
					  trace_field_number(field, record));
		} else if (field->type == TRACE_FIELD_TEXT) {
			mix_text(&checker->digest, trace_field_text(field, record));
			checker->marred |= streq(trace_field_text(field, record), "[damaged]");
		} else if (field->type == TRACE_FIELD_NUMBERS) {
			const struct trace_numbers *list = trace_field_numbers(field, record);

			for (size_t item = 0; item < list->count; item++)
				mix(&checker->digest, list->items[item]);
		} else {
			mix(&checker->digest, trace_field_number(field, record));
		}
	}
}

static void digest_stack(struct checker *checker, const struct trace_stack *stack)
{
	checker->marred |= stack->partial == TRACE_PARTIAL_DAMAGED;
	if (!stack->depth) {
		mix(&checker->digest, stack->partial);
		return;
	}
	digest_stack(checker, trace_stack(checker->reader, stack->parent));
	digest_definition(checker, TRACE_DEF_FRAME, stack->frame);
}

static void digest_definition(struct checker *checker, enum trace_definition kind, uint32_t id)
{
	if (!id)
		return;
	mix(&checker->digest, kind);
	if (kind == TRACE_DEF_STACK)
		digest_stack(checker, trace_stack(checker->reader, id));
	else
		digest_fields(checker, trace_definition_schema(kind),
			      trace_definition(checker->reader, kind, id));
}

static void note_warning(void *context, const char *text)
{
	struct replay *replay = context;

	replay->warnings++;
	error_format(&replay->warning, "%s", text);
}

struct replay random_replay(const struct random_trace *random, const char *path)
{
	CLEANUP(trace_reader_freep) struct trace_reader *reader = NULL;
	struct replay replay = { 0 };
	struct trace_event event;
	int r;

	assert_int_equal(trace_reader_open(&path, 1, &(struct notifier){ note_warning, &replay },
					   &reader, NULL),
			 0);
	while ((r = trace_reader_next(reader, &event, NULL)) > 0) {
		struct checker checker = { .reader = reader };
		uint64_t expected = idmap_get(&random->digests, event.time_ns);

		assert_true(expected && event.time_ns > replay.last_ns);
		mix(&checker.digest, event.kind);
		digest_definition(&checker, TRACE_DEF_THREAD, event.thread);
		digest_fields(&checker, trace_event_schema(event.kind), &event);
		assert_true(checker.marred || (checker.digest | 1) == expected);
		++*(checker.marred ? &replay.marred : &replay.events);
		replay.first_ns = replay.first_ns ?: event.time_ns;
		replay.last_ns = event.time_ns;
	}
	assert_int_equal(r, 0);
	replay.summary = *trace_reader_summary(reader);
	return replay;
}
