#include "export/otlp.h"

#include "base/alloc.h"
#include "base/text.h"
#include "export/export.h"
#include "export/pprof.h"
#include "export/pprof_fields.h"

#define TRACE_ID_SIZE 16
#define SPAN_ID_SIZE 8

/* The field numbers of profiles.proto and of the files that it imports. */
/* clang-format off */
enum {
	OTLP_REQUEST_RESOURCE = 1, OTLP_REQUEST_DICTIONARY,
	OTLP_MAPPINGS = 1, OTLP_LOCATIONS, OTLP_FUNCTIONS, OTLP_LINKS, OTLP_STRINGS, OTLP_ATTRIBUTES,
	OTLP_STACKS, OTLP_TABLES_END,
	OTLP_RESOURCE = 1, OTLP_RESOURCE_SCOPE,
	OTLP_RESOURCE_ATTRIBUTE = 1,
	OTLP_SCOPE = 1, OTLP_SCOPE_PROFILE,
	OTLP_SCOPE_NAME = 1, OTLP_SCOPE_VERSION,
	OTLP_PROFILE_SAMPLE_TYPE = 1, OTLP_PROFILE_SAMPLE, OTLP_PROFILE_TIME, OTLP_PROFILE_DURATION,
	OTLP_PROFILE_PERIOD_TYPE, OTLP_PROFILE_PERIOD,
	OTLP_TYPE_NAME = 1, OTLP_TYPE_UNIT,
	OTLP_SAMPLE_STACK = 1, OTLP_SAMPLE_ATTRIBUTES, OTLP_SAMPLE_VALUES = 4,
	OTLP_MAPPING_LIMIT = 2, OTLP_MAPPING_FILE = 4, OTLP_MAPPING_ATTRIBUTES,
	OTLP_LOCATION_MAPPING = 1, OTLP_LOCATION_ADDRESS, OTLP_LOCATION_LINE,
	OTLP_LINE_FUNCTION = 1, OTLP_LINE_NUMBER,
	OTLP_FUNCTION_NAME = 1, OTLP_FUNCTION_SYMBOL, OTLP_FUNCTION_FILE, OTLP_FUNCTION_START_LINE,
	OTLP_LINK_TRACE = 1, OTLP_LINK_SPAN,
	OTLP_STACK_LOCATIONS = 1,
	OTLP_ATTRIBUTE_KEY = 1, OTLP_ATTRIBUTE_VALUE,
	OTLP_VALUE_TEXT = 1, OTLP_VALUE_NUMBER = 3,
};
/* clang-format on */

/* Our labels, and their names in the semantic conventions. Any other keeps its name. */
static const char *const conventions[][2] = {
	{ "service_name", "service.name" },
	{ "host", "host.name" },
	{ "container", "container.name" },
	{ "container_id", "container.id" },
	{ "image", "container.image.name" },
	{ "namespace", "k8s.namespace.name" },
	{ "pod", "k8s.pod.name" },
	{ "pod_uid", "k8s.pod.uid" },
	{ "process", "process.executable.name" },
	{ "pid", "process.pid" },
	{ "thread", "thread.name" },
	{ "tid", "thread.id" },
};

struct otlp_request {
	struct protobuf out;
	/* The dictionary's encoded items, by the field of their table. An index is an id less 1. */
	struct intern tables[OTLP_TABLES_END];
	struct protobuf item, attribute; /* on their way there */
};

/* One pprof on its way into a request. */
struct translation {
	struct otlp_request *request;
	const struct pprof_parts *pprof;
	id_list mappings, functions, locations; /* their indices, by pprof's id less 1 */
};

static struct protobuf_view view_of(const char *text)
{
	return (struct protobuf_view){ (const uint8_t *)text, strlen(text) };
}

static struct protobuf_view conventional(struct protobuf_view key)
{
	for (size_t i = 0; i < ARRAY_SIZE(conventions); i++)
		if (protobuf_equals(key, conventions[i][0]))
			return view_of(conventions[i][1]);
	return key;
}

/* Zero is left out, so that items which mean the same are the same bytes. */
static void put_number(struct protobuf *out, uint32_t field, uint64_t value)
{
	if (value)
		protobuf_number(out, field, value);
}

static uint32_t index_in(struct otlp_request *request, uint32_t table, struct protobuf_view item)
{
	return item.size ? intern_add(&request->tables[table], item.data, item.size) - 1 : 0;
}

/* Moves what has been written to `item` into a table. */
static uint32_t file_item(struct otlp_request *request, uint32_t table, struct protobuf *item)
{
	uint32_t index = index_in(request, table, protobuf_view(item));

	item->bytes.count = 0;
	return index;
}

struct otlp_request *otlp_request_new(void)
{
	static const uint8_t zeros[TRACE_ID_SIZE];
	struct otlp_request *request = xcalloc(1, sizeof(*request));

	/* Each table begins with an item that stands for none. */
	protobuf_bytes(&request->item, OTLP_LINK_TRACE, zeros, TRACE_ID_SIZE);
	protobuf_bytes(&request->item, OTLP_LINK_SPAN, zeros, SPAN_ID_SIZE);
	file_item(request, OTLP_LINKS, &request->item);
	for (uint32_t table = OTLP_MAPPINGS; table < OTLP_TABLES_END; table++)
		if (table != OTLP_LINKS)
			intern_string(&request->tables[table], "");
	return request;
}

void otlp_request_free(struct otlp_request *request)
{
	if (!request)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(request->tables); i++)
		intern_clear(&request->tables[i]);
	protobuf_clear(&request->out);
	protobuf_clear(&request->item);
	protobuf_clear(&request->attribute);
	free(request);
}

/* The text, or the number if that is empty. */
static void put_value(struct protobuf *out, struct protobuf_view text, uint64_t number)
{
	size_t start = protobuf_begin(out, OTLP_ATTRIBUTE_VALUE);

	if (text.size)
		protobuf_bytes(out, OTLP_VALUE_TEXT, text.data, text.size);
	else
		protobuf_number(out, OTLP_VALUE_NUMBER, number);
	protobuf_end(out, start);
}

static uint32_t attribute_index(struct otlp_request *request, struct protobuf_view key,
				struct protobuf_view text, uint64_t number)
{
	put_number(&request->attribute, OTLP_ATTRIBUTE_KEY, index_in(request, OTLP_STRINGS, key));
	put_value(&request->attribute, text, number);
	return file_item(request, OTLP_ATTRIBUTES, &request->attribute);
}

static uint32_t text_index(struct translation *translation, struct protobuf_view message,
			   uint32_t field)
{
	return index_in(translation->request, OTLP_STRINGS,
			pprof_text(translation->pprof, message, field));
}

static uint32_t index_of_id(const id_list *indices, uint64_t id)
{
	return id && id <= indices->count ? indices->items[id - 1] : 0;
}

static void put_list_of_one(struct protobuf *out, uint32_t field, uint64_t value)
{
	size_t start = protobuf_begin(out, field);

	protobuf_packed(out, value);
	protobuf_end(out, start);
}

static void add_mapping(struct translation *translation, struct protobuf_view mapping)
{
	struct protobuf_view build_id = pprof_text(translation->pprof, mapping, MAPPING_BUILD_ID);
	struct otlp_request *request = translation->request;
	struct protobuf *item = &request->item;

	put_number(item, OTLP_MAPPING_LIMIT, protobuf_find(mapping, MAPPING_MEMORY_LIMIT).number);
	put_number(item, OTLP_MAPPING_FILE, text_index(translation, mapping, MAPPING_FILE));
	if (build_id.size)
		put_list_of_one(item, OTLP_MAPPING_ATTRIBUTES,
				attribute_index(request, view_of("process.executable.build_id.gnu"),
						build_id, 0));
	vec_push(&translation->mappings, file_item(request, OTLP_MAPPINGS, item));
}

static void add_function(struct translation *translation, struct protobuf_view function)
{
	struct protobuf *item = &translation->request->item;

	put_number(item, OTLP_FUNCTION_NAME, text_index(translation, function, FUNCTION_NAME));
	put_number(item, OTLP_FUNCTION_SYMBOL, text_index(translation, function, FUNCTION_SYMBOL));
	put_number(item, OTLP_FUNCTION_FILE, text_index(translation, function, FUNCTION_FILE));
	put_number(item, OTLP_FUNCTION_START_LINE,
		   protobuf_find(function, FUNCTION_START_LINE).number);
	vec_push(&translation->functions, file_item(translation->request, OTLP_FUNCTIONS, item));
}

static void put_line(struct translation *translation, struct protobuf_view line)
{
	struct protobuf *item = &translation->request->item;
	size_t start = protobuf_begin(item, OTLP_LOCATION_LINE);

	put_number(item, OTLP_LINE_FUNCTION,
		   index_of_id(&translation->functions, protobuf_find(line, LINE_FUNCTION).number));
	put_number(item, OTLP_LINE_NUMBER, protobuf_find(line, LINE_NUMBER).number);
	protobuf_end(item, start);
}

static void add_location(struct translation *translation, struct protobuf_view location)
{
	struct protobuf *item = &translation->request->item;
	struct protobuf_field field;

	while (protobuf_next(&location, &field)) {
		if (field.id == LOCATION_MAPPING)
			put_number(item, OTLP_LOCATION_MAPPING,
				   index_of_id(&translation->mappings, field.number));
		else if (field.id == LOCATION_ADDRESS)
			put_number(item, OTLP_LOCATION_ADDRESS, field.number);
		else if (field.id == LOCATION_LINE)
			put_line(translation, field.bytes);
	}
	vec_push(&translation->locations, file_item(translation->request, OTLP_LOCATIONS, item));
}

static uint32_t stack_index(struct translation *translation, struct protobuf_view sample)
{
	struct protobuf_view ids = protobuf_find(sample, SAMPLE_LOCATIONS).bytes;
	struct protobuf *item = &translation->request->item;
	size_t start = protobuf_begin(item, OTLP_STACK_LOCATIONS);
	uint64_t id;

	while (protobuf_next_packed(&ids, &id))
		protobuf_packed(item, index_of_id(&translation->locations, id));
	protobuf_end(item, start);
	return file_item(translation->request, OTLP_STACKS, item);
}

static uint32_t label_index(struct translation *translation, struct protobuf_view label)
{
	return attribute_index(translation->request,
			       conventional(pprof_text(translation->pprof, label, LABEL_KEY)),
			       pprof_text(translation->pprof, label, LABEL_TEXT),
			       protobuf_find(label, LABEL_NUMBER).number);
}

static void put_sample(struct translation *translation, struct protobuf_view sample, uint64_t value)
{
	struct protobuf *out = &translation->request->out;
	size_t start = protobuf_begin(out, OTLP_PROFILE_SAMPLE), attributes;
	struct protobuf_field field;

	put_number(out, OTLP_SAMPLE_STACK, stack_index(translation, sample));
	attributes = protobuf_begin(out, OTLP_SAMPLE_ATTRIBUTES);
	while (protobuf_next(&sample, &field))
		if (field.id == SAMPLE_LABEL)
			protobuf_packed(out, label_index(translation, field.bytes));
	protobuf_end(out, attributes);
	put_list_of_one(out, OTLP_SAMPLE_VALUES, value);
	protobuf_end(out, start);
}

static uint64_t value_in(struct protobuf_view sample, size_t column)
{
	struct protobuf_view values = protobuf_find(sample, SAMPLE_VALUES).bytes;
	uint64_t value = 0;

	for (size_t i = 0; i <= column; i++)
		if (!protobuf_next_packed(&values, &value))
			return 0;
	return value;
}

static void put_type(struct translation *translation, uint32_t field, struct protobuf_view type)
{
	struct protobuf *out = &translation->request->out;
	size_t start = protobuf_begin(out, field);

	put_number(out, OTLP_TYPE_NAME, text_index(translation, type, VALUE_TYPE));
	put_number(out, OTLP_TYPE_UNIT, text_index(translation, type, VALUE_UNIT));
	protobuf_end(out, start);
}

static void put_profile(struct translation *translation, size_t column)
{
	const struct pprof_parts *pprof = translation->pprof;
	struct protobuf *out = &translation->request->out;
	size_t start = protobuf_begin(out, OTLP_SCOPE_PROFILE);

	put_type(translation, OTLP_PROFILE_SAMPLE_TYPE, pprof->sample_types.items[column]);
	vec_foreach(sample, &pprof->samples) {
		uint64_t value = value_in(*sample, column);

		if (value)
			put_sample(translation, *sample, value);
	}
	protobuf_fixed64(out, OTLP_PROFILE_TIME, pprof->time_ns);
	put_number(out, OTLP_PROFILE_DURATION, pprof->duration_ns);
	put_type(translation, OTLP_PROFILE_PERIOD_TYPE, pprof->period_type);
	put_number(out, OTLP_PROFILE_PERIOD, pprof->period);
	protobuf_end(out, start);
}

/* From pprof's last sample type, which is its default: viewers show the first profile. */
static void put_scope(struct translation *translation, const char *sample_type)
{
	const struct pprof_parts *pprof = translation->pprof;
	struct protobuf *out = &translation->request->out;
	size_t start = protobuf_begin(out, OTLP_RESOURCE_SCOPE);
	size_t scope = protobuf_begin(out, OTLP_SCOPE);

	protobuf_text(out, OTLP_SCOPE_NAME, "tracectl");
	protobuf_text(out, OTLP_SCOPE_VERSION, TRACECTL_VERSION);
	protobuf_end(out, scope);
	for (size_t i = pprof->sample_types.count; i--;)
		if (!sample_type || pprof_type_is(pprof, pprof->sample_types.items[i], sample_type))
			put_profile(translation, i);
	protobuf_end(out, start);
}

/* A label that has a conventional name of itself comes before one that we would give it to. */
static void put_resource(struct protobuf *out, const struct series *series)
{
	CLEANUP(series_clear) struct series attributes = { 0 };
	size_t start = protobuf_begin(out, OTLP_RESOURCE);

	vec_foreach(label, &series->labels) {
		const char *key = (const char *)conventional(view_of(label->key)).data;

		series_add(&attributes, key, series_find(series, key) ?: label->value);
	}
	series_add(&attributes, "service.name", series->service);
	vec_foreach(label, &attributes.labels) {
		size_t attribute = protobuf_begin(out, OTLP_RESOURCE_ATTRIBUTE);

		protobuf_text(out, OTLP_ATTRIBUTE_KEY, label->key);
		put_value(out, view_of(label->value), 0);
		protobuf_end(out, attribute);
	}
	protobuf_end(out, start);
}

void otlp_request_add(struct otlp_request *request, const struct series *series,
		      const struct pprof_parts *pprof, const char *sample_type)
{
	struct translation translation = { .request = request, .pprof = pprof };
	size_t start = protobuf_begin(&request->out, OTLP_REQUEST_RESOURCE);

	vec_foreach(mapping, &pprof->mappings)
		add_mapping(&translation, *mapping);
	vec_foreach(function, &pprof->functions)
		add_function(&translation, *function);
	vec_foreach(location, &pprof->locations)
		add_location(&translation, *location);
	put_resource(&request->out, series);
	put_scope(&translation, sample_type);
	protobuf_end(&request->out, start);
	vec_free(&translation.mappings);
	vec_free(&translation.functions);
	vec_free(&translation.locations);
}

struct protobuf_view otlp_request_finish(struct otlp_request *request)
{
	size_t start = protobuf_begin(&request->out, OTLP_REQUEST_DICTIONARY);

	for (uint32_t table = OTLP_MAPPINGS; table < OTLP_TABLES_END; table++)
		vec_foreach(item, &request->tables[table].items)
			protobuf_bytes(&request->out, table, item->data, item->size);
	protobuf_end(&request->out, start);
	return protobuf_view(&request->out);
}

static void add_series(struct otlp_request *request, const struct series *capture,
		       const struct profile *profile, const struct pprof_options *options)
{
	CLEANUP(protobuf_clear) struct protobuf encoded = { 0 };
	CLEANUP(pprof_parts_clear) struct pprof_parts pprof = { 0 };
	CLEANUP(series_clear) struct series series = { 0 };

	series_describe(&series, capture, series_process(profile, options->entries));
	pprof_encode(profile, options, &encoded);
	pprof_read(protobuf_view(&encoded), &pprof);
	otlp_request_add(request, &series, &pprof, NULL);
}

static int add_mode(struct otlp_request *request, const struct series *capture,
		    struct source *source, const struct profile_type *type, struct error *error)
{
	CLEANUP(profile_freep) struct profile *profile = NULL;
	struct pprof_options options = { .labels = PPROF_LABEL_THREAD };
	int r = profile_build(source, type, &profile, error);

	if (r < 0)
		return r;
	options.values = pprof_all_values(profile);
	series_sort(profile);
	for (size_t first = 0; first < profile->entries.count; first += options.entry_count) {
		options.entries = &profile->entries.items[first];
		options.entry_count = series_length(profile, first);
		add_series(request, capture, profile, &options);
	}
	return 0;
}

static int write_otlp(struct source *source, const struct export_modes *modes, FILE *stream,
		      struct error *error)
{
	CLEANUP(otlp_request_freep) struct otlp_request *request = otlp_request_new();
	CLEANUP(series_clear) struct series capture = { 0 };
	struct protobuf_view encoded;

	series_describe_capture(&capture, source);
	for (size_t i = 0; modes->profiles[i]; i++) {
		int r = add_mode(request, &capture, source, modes->profiles[i], error);

		if (r < 0)
			return r;
	}
	encoded = otlp_request_finish(request);
	fwrite(encoded.data, 1, encoded.size, stream);
	return 0;
}

const struct exporter otlp_exporter = {
	.name = "otlp", .binary = true, .needs_stacks = true, .write = write_otlp
};
