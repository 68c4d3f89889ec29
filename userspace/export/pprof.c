#include "export/pprof.h"

#include "base/alloc.h"
#include "base/text.h"
#include "export/export.h"
#include "export/pprof_fields.h"

#include <zlib.h>

#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define GZIP_MEMORY_LEVEL 8
#define CHUNK_SIZE 65536

/* Addresses are offsets in a file, so each mapping starts at 0 and covers any of them. */
#define MAPPING_LIMIT (UINT64_C(1) << 56)

enum measure {
	MEASURE_COUNT,
	MEASURE_VALUE,
	MEASURE_RUNNING,
	MEASURE_BLOCKED,
};

struct column {
	const struct profile *profile;
	const char *name;
	enum measure measure;
};

/* One of the functions at a location, as a key. */
struct line {
	uint64_t address;
	uint32_t mapping, function;
	uint64_t number;
};

struct encoder {
	struct protobuf *out; /* or else, gzipped, to the stream */
	FILE *stream;
	z_stream gzip;
	const struct pprof_options *options;
	const struct profile *profile; /* whose entries are being written */
	VEC(struct column) columns;
	/* Fields of a message may come in any order, so each table has a buffer of its own. */
	struct protobuf samples, strings, mappings, functions, locations;
	struct intern texts, mapping_keys, function_keys, location_keys;
	VEC(struct line) lines;
	id_list location_of_node;
};

static void encoder_clear(struct encoder *encoder)
{
	deflateEnd(&encoder->gzip);
	vec_free(&encoder->columns);
	protobuf_clear(&encoder->samples);
	protobuf_clear(&encoder->strings);
	protobuf_clear(&encoder->mappings);
	protobuf_clear(&encoder->functions);
	protobuf_clear(&encoder->locations);
	intern_clear(&encoder->texts);
	intern_clear(&encoder->mapping_keys);
	intern_clear(&encoder->function_keys);
	intern_clear(&encoder->location_keys);
	vec_free(&encoder->lines);
	vec_free(&encoder->location_of_node);
}

static void compress_buffer(struct encoder *encoder, struct protobuf *buffer, int flush)
{
	uint8_t out[CHUNK_SIZE];

	encoder->gzip.next_in = buffer->bytes.items;
	encoder->gzip.avail_in = buffer->bytes.count;
	do {
		encoder->gzip.next_out = out;
		encoder->gzip.avail_out = sizeof(out);
		deflate(&encoder->gzip, flush);
		fwrite(out, 1, sizeof(out) - encoder->gzip.avail_out, encoder->stream);
	} while (!encoder->gzip.avail_out);
}

static void drain(struct encoder *encoder, struct protobuf *buffer, int flush)
{
	if (encoder->out)
		protobuf_append(encoder->out, protobuf_view(buffer));
	else
		compress_buffer(encoder, buffer, flush);
	buffer->bytes.count = 0;
}

static uint32_t text_index(struct encoder *encoder, const char *text)
{
	uint32_t known = intern_count(&encoder->texts), id = intern_string(&encoder->texts, text);

	if (id > known)
		protobuf_text(&encoder->strings, PROFILE_STRING, text);
	return id - 1;
}

static uint32_t mapping_id(struct encoder *encoder, const struct trace_object *object)
{
	const uint32_t key[] = { text_index(encoder, object->path),
				 text_index(encoder, object->build_id) };
	uint32_t known = intern_count(&encoder->mapping_keys);
	uint32_t id = key[0] ? intern_add(&encoder->mapping_keys, key, sizeof(key)) : 0;
	struct protobuf *out = &encoder->mappings;
	size_t start;

	if (id <= known)
		return id;
	start = protobuf_begin(out, PROFILE_MAPPING);
	protobuf_number(out, MAPPING_ID, id);
	protobuf_number(out, MAPPING_MEMORY_LIMIT, MAPPING_LIMIT);
	protobuf_number(out, MAPPING_FILE, key[0]);
	protobuf_number(out, MAPPING_BUILD_ID, key[1]);
	/* Or pprof would name the addresses anew, from whatever file has this path on its host. */
	for (int field = MAPPING_HAS_FUNCTIONS; field <= MAPPING_HAS_INLINES; field++)
		protobuf_number(out, field, true);
	protobuf_end(out, start);
	return id;
}

static uint32_t function_id(struct encoder *encoder, const struct profile_node *node)
{
	const struct profile *profile = encoder->profile;
	const struct profile_symbol *symbol = &profile->symbols.items[node->symbol];
	const struct trace_frame *frame = trace_frame(profile->reader, node->frame);
	const struct trace_function *function =
		trace_function(profile->reader, frame->function ?: symbol->function);
	const uint32_t key[] = { text_index(encoder, symbol->name),
				 text_index(encoder, function->symbol),
				 text_index(encoder, *frame->file ? frame->file : function->file),
				 function->line };
	uint32_t known = intern_count(&encoder->function_keys);
	uint32_t id = intern_add(&encoder->function_keys, key, sizeof(key));
	struct protobuf *out = &encoder->functions;
	size_t start;

	if (id <= known)
		return id;
	start = protobuf_begin(out, PROFILE_FUNCTION);
	protobuf_number(out, FUNCTION_ID, id);
	for (size_t i = 0; i < ARRAY_SIZE(key); i++)
		protobuf_number(out, FUNCTION_NAME + i, key[i]);
	protobuf_end(out, start);
	return id;
}

/* Whether a node shares its location with its parent. The frame filter may have parted them. */
static bool is_inlined(const struct profile *profile, const struct profile_node *node)
{
	const struct trace_frame *frame = trace_frame(profile->reader, node->frame);
	uint32_t outer = profile_node(profile, node->parent)->frame;

	return (frame->flags & TRACE_FRAME_INLINE) && outer &&
	       trace_frame(profile->reader, outer)->offset == frame->offset;
}

static void write_location(struct encoder *encoder, uint32_t id)
{
	struct protobuf *out = &encoder->locations;
	size_t start = protobuf_begin(out, PROFILE_LOCATION);

	protobuf_number(out, LOCATION_ID, id);
	protobuf_number(out, LOCATION_MAPPING, encoder->lines.items[0].mapping);
	protobuf_number(out, LOCATION_ADDRESS, encoder->lines.items[0].address);
	vec_foreach(line, &encoder->lines) {
		size_t line_start = protobuf_begin(out, LOCATION_LINE);

		protobuf_number(out, LINE_FUNCTION, line->function);
		protobuf_number(out, LINE_NUMBER, line->number);
		protobuf_end(out, line_start);
	}
	protobuf_end(out, start);
}

/* Of a node, together with the frames that it is inlined into. */
static uint32_t location_id(struct encoder *encoder, uint32_t node_id)
{
	const struct profile *profile = encoder->profile;
	uint32_t known = intern_count(&encoder->location_keys), id;
	const struct profile_node *node = NULL;

	encoder->lines.count = 0;
	do {
		const struct trace_frame *frame;

		node = profile_node(profile, node ? node->parent : node_id);
		frame = trace_frame(profile->reader, node->frame);
		vec_push(&encoder->lines,
			 { .address = frame->offset,
			   .mapping = mapping_id(encoder, profile_object(profile, node->symbol)),
			   .function = function_id(encoder, node),
			   .number = frame->line });
	} while (is_inlined(profile, node));
	id = intern_add(&encoder->location_keys, encoder->lines.items,
			encoder->lines.count * sizeof(struct line));
	if (id > known)
		write_location(encoder, id);
	return id;
}

static void write_locations(struct encoder *encoder, uint32_t node)
{
	const struct profile *profile = encoder->profile;
	size_t start = protobuf_begin(&encoder->samples, SAMPLE_LOCATIONS);

	do {
		uint32_t *location = &encoder->location_of_node.items[node];

		if (!*location)
			*location = location_id(encoder, node);
		protobuf_packed(&encoder->samples, *location);
		while (is_inlined(profile, profile_node(profile, node)))
			node = profile_node(profile, node)->parent;
	} while ((node = profile_node(profile, node)->parent));
	protobuf_end(&encoder->samples, start);
}

static uint64_t value_of(const struct profile_entry *entry, enum measure measure)
{
	if (measure == MEASURE_COUNT)
		return entry->count;
	if (measure == MEASURE_VALUE)
		return entry->value;
	return (entry->state == TRACE_RUNNING) == (measure == MEASURE_RUNNING) ? entry->value : 0;
}

static void write_label(struct encoder *encoder, const char *key, uint32_t field, uint64_t value)
{
	size_t start;

	if (!value)
		return;
	start = protobuf_begin(&encoder->samples, SAMPLE_LABEL);
	protobuf_number(&encoder->samples, LABEL_KEY, text_index(encoder, key));
	protobuf_number(&encoder->samples, field, value);
	protobuf_end(&encoder->samples, start);
}

static void write_text_label(struct encoder *encoder, const char *key, const char *text)
{
	write_label(encoder, key, LABEL_TEXT, text_index(encoder, text));
}

/* As texts, since pprof takes a number of 0 for no label. */
static void write_value_labels(struct encoder *encoder, struct trace_numbers values)
{
	static const char taken[] = " process thread pid tid container container_name pod_uid pod "
				    "namespace image unit ";

	for (struct trace_value value; trace_values_take(&values, &value);) {
		AUTO_FREE char *word = xasprintf(" %s ", value.name);
		AUTO_FREE char *key =
			xasprintf("%s%s", strstr(taken, word) ? "arg:" : "", value.name);
		AUTO_FREE char *text = trace_value_text(&value);

		write_text_label(encoder, key, text);
	}
}

static void write_labels(struct encoder *encoder, const struct profile_entry *entry)
{
	const struct trace_reader *reader = encoder->profile->reader;
	const struct trace_thread *thread = trace_thread(reader, entry->thread);
	const struct trace_process *process = trace_process(reader, thread->process);

	write_text_label(encoder, "process", process->name);
	if (encoder->options->labels == PPROF_LABEL_PROCESS)
		return;
	write_text_label(encoder, "thread", thread->name);
	write_label(encoder, "pid", LABEL_NUMBER, process->pid);
	write_label(encoder, "tid", LABEL_NUMBER, thread->tid);
	if (encoder->options->labels == PPROF_LABEL_ALL) {
		write_text_label(encoder, "container", process->container_id);
		write_text_label(encoder, "container_name", process->container_name);
		write_text_label(encoder, "pod_uid", process->pod_uid);
		write_text_label(encoder, "pod", process->pod);
		write_text_label(encoder, "namespace", process->namespace);
		write_text_label(encoder, "image", process->image);
		write_text_label(encoder, "unit", process->unit);
	}
	if (entry->state != TRACE_RUNNING)
		write_text_label(encoder, "state", trace_state_name(entry->state));
	write_text_label(encoder, "waker", trace_thread(reader, entry->waker)->name);
	write_value_labels(encoder, profile_values(encoder->profile, entry->named_values));
}

static void write_sample(struct encoder *encoder, const struct profile_entry *entry)
{
	struct protobuf *out = &encoder->samples;
	size_t start = protobuf_begin(out, PROFILE_SAMPLE), values;

	write_locations(encoder, entry->node);
	values = protobuf_begin(out, SAMPLE_VALUES);
	vec_foreach(column, &encoder->columns)
		protobuf_packed(out, column->profile == encoder->profile
					     ? value_of(entry, column->measure)
					     : 0);
	protobuf_end(out, values);
	write_labels(encoder, entry);
	protobuf_end(out, start);
	if (out->bytes.count >= CHUNK_SIZE)
		drain(encoder, out, Z_NO_FLUSH);
}

/* pprof takes the first mapping for the program, which is where a whole stack starts. */
static void write_main_mapping(struct encoder *encoder, const struct profile_entry *entry)
{
	const struct profile *profile = encoder->profile;
	const struct profile_node *node = profile_node(profile, entry->node);

	while (node->parent)
		node = profile_node(profile, node->parent);
	mapping_id(encoder, profile_object(profile, node->symbol));
}

static void write_samples(struct encoder *encoder, const struct profile *profile)
{
	const struct pprof_options *options = encoder->options;
	const struct profile_entry *entries = options->entries ?: profile->entries.items;
	size_t count = options->entries ? options->entry_count : profile->entries.count;
	const struct profile_entry *heaviest = entries;

	encoder->profile = profile;
	encoder->location_of_node.count = 0;
	vec_extend(&encoder->location_of_node, profile_node_count(profile));
	for (size_t i = 0; i < count; i++)
		heaviest = entries[i].value > heaviest->value ? &entries[i] : heaviest;
	if (count)
		write_main_mapping(encoder, heaviest);
	for (size_t i = 0; i < count; i++)
		write_sample(encoder, &entries[i]);
}

enum pprof_values pprof_all_values(const struct profile *profile)
{
	return profile_total(profile).blocked ? PPROF_RUNNING_AND_BLOCKED : PPROF_RUNNING;
}

/* Returns the name of the column that has all of the profile's value. */
static const char *add_columns(struct encoder *encoder, const struct profile *profile,
			       enum pprof_values values)
{
	const struct profile_type *type = profile->type;

	vec_push(&encoder->columns,
		 { profile, type->pprof_count_name ?: type->count_name, MEASURE_COUNT });
	if (values != PPROF_WALL)
		vec_push(&encoder->columns, { profile, type->value_name, MEASURE_RUNNING });
	if (values == PPROF_RUNNING_AND_BLOCKED)
		vec_push(&encoder->columns, { profile, "blocked", MEASURE_BLOCKED });
	if (values != PPROF_RUNNING)
		vec_push(&encoder->columns, { profile, PPROF_WALL_TYPE, MEASURE_VALUE });
	return vec_last(&encoder->columns).name;
}

static void write_value_type(struct encoder *encoder, uint32_t field, const char *name,
			     const char *unit)
{
	size_t start = protobuf_begin(&encoder->samples, field);

	protobuf_number(&encoder->samples, VALUE_TYPE, text_index(encoder, name));
	protobuf_number(&encoder->samples, VALUE_UNIT, text_index(encoder, unit));
	protobuf_end(&encoder->samples, start);
}

static void write_header(struct encoder *encoder, const struct profile *const *profiles,
			 size_t count)
{
	const struct profile *first = profiles[0];
	const char *main_column = add_columns(encoder, first, encoder->options->values);
	struct span span = source_span(first->source);
	struct protobuf *out = &encoder->samples;

	text_index(encoder, "");
	for (size_t i = 1; i < count; i++)
		add_columns(encoder, profiles[i], pprof_all_values(profiles[i]));
	vec_foreach(column, &encoder->columns)
		write_value_type(encoder, PROFILE_SAMPLE_TYPE, column->name,
				 column->measure == MEASURE_COUNT
					 ? "count"
					 : column->profile->type->unit->name);
	protobuf_number(out, PROFILE_DEFAULT_TYPE, text_index(encoder, main_column));
	write_value_type(encoder, PROFILE_PERIOD_TYPE,
			 first->type->pprof_period_name ?: main_column, first->type->unit->name);
	for (size_t i = 0; i < count; i++) {
		AUTO_FREE char *comment = xasprintf("%s: %s", profiles[i]->type->value_name,
						    profiles[i]->caveat ?: "");

		if (profiles[i]->caveat)
			protobuf_number(out, PROFILE_COMMENT, text_index(encoder, comment));
	}
	protobuf_number(out, PROFILE_PERIOD, first->period_ns ?: 1);
	protobuf_number(out, PROFILE_TIME, source_wall_time(first->source, span.start_ns));
	protobuf_number(out, PROFILE_DURATION, span.duration_ns);
}

static void encode(struct encoder *encoder, const struct profile *const *profiles, size_t count)
{
	write_header(encoder, profiles, count);
	for (size_t i = 0; i < count; i++)
		write_samples(encoder, profiles[i]);
	drain(encoder, &encoder->samples, Z_NO_FLUSH);
	drain(encoder, &encoder->mappings, Z_NO_FLUSH);
	drain(encoder, &encoder->locations, Z_NO_FLUSH);
	drain(encoder, &encoder->functions, Z_NO_FLUSH);
	drain(encoder, &encoder->strings, Z_FINISH);
}

void pprof_encode(const struct profile *profile, const struct pprof_options *options,
		  struct protobuf *out)
{
	CLEANUP(encoder_clear) struct encoder encoder = { .out = out, .options = options };

	encode(&encoder, &profile, 1);
}

static int write_gzipped(const struct profile *const *profiles, size_t count, FILE *stream,
			 struct error *error)
{
	const struct pprof_options options = { .values = pprof_all_values(profiles[0]) };
	CLEANUP(encoder_clear) struct encoder encoder = { .stream = stream, .options = &options };

	if (deflateInit2(&encoder.gzip, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS,
			 GZIP_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
		return error_set(error, ENOMEM, "cannot compress the profile: %m");
	encode(&encoder, profiles, count);
	return 0;
}

typedef VEC(struct profile *) profile_list;

/* The chosen metric comes first, which makes it the default. */
static int build_all_metrics(struct source *source, const struct profile_type *type,
			     profile_list *profiles, struct error *error)
{
	struct profile *first, *other;
	int r = profile_build(source, type, &first, error);

	if (r < 0)
		return r;
	vec_push(profiles, first);
	for (size_t i = 0; r == 0 && type->metrics && type->metrics[i]; i++) {
		if (type->metrics[i] == first->type)
			continue;
		r = profile_build_metric(source, type->metrics[i], &other, error);
		if (r == 0)
			vec_push(profiles, other);
	}
	return r;
}

/* Each mode that has stacks gets sample types of its own. */
static int write_pprof(struct source *source, const struct export_modes *modes, FILE *stream,
		       struct error *error)
{
	AUTO_VEC profile_list profiles = { 0 };
	int r = 0;

	source->keeps_values = true;
	for (size_t i = 0; r >= 0 && modes->profiles[i]; i++)
		r = build_all_metrics(source, modes->profiles[i], &profiles, error);
	if (r >= 0 && profiles.count)
		r = write_gzipped((const struct profile *const *)profiles.items, profiles.count,
				  stream, error);
	vec_foreach(profile, &profiles)
		profile_free(*profile);
	return r;
}

const struct exporter pprof_exporter = {
	.name = "pprof", .binary = true, .needs_stacks = true, .write = write_pprof
};
