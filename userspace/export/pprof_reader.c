#include "export/pprof_reader.h"

#include "export/pprof_fields.h"

bool pprof_read(struct protobuf_view encoded, struct pprof_parts *parts)
{
	pprof_table *const tables[] = {
		[PROFILE_SAMPLE_TYPE] = &parts->sample_types,
		[PROFILE_SAMPLE] = &parts->samples,
		[PROFILE_MAPPING] = &parts->mappings,
		[PROFILE_LOCATION] = &parts->locations,
		[PROFILE_FUNCTION] = &parts->functions,
		[PROFILE_STRING] = &parts->strings,
	};
	struct protobuf_field field;

	*parts = (struct pprof_parts){ 0 };
	while (protobuf_next(&encoded, &field)) {
		if (field.id >= PROFILE_SAMPLE_TYPE && field.id <= PROFILE_STRING)
			vec_push(tables[field.id], field.bytes);
		else if (field.id == PROFILE_PERIOD_TYPE)
			parts->period_type = field.bytes;
		else if (field.id == PROFILE_PERIOD)
			parts->period = field.number;
		else if (field.id == PROFILE_TIME)
			parts->time_ns = field.number;
		else if (field.id == PROFILE_DURATION)
			parts->duration_ns = field.number;
	}
	return !encoded.size && parts->sample_types.count;
}

void pprof_parts_clear(struct pprof_parts *parts)
{
	vec_free(&parts->sample_types);
	vec_free(&parts->samples);
	vec_free(&parts->mappings);
	vec_free(&parts->locations);
	vec_free(&parts->functions);
	vec_free(&parts->strings);
}

struct protobuf_view pprof_text(const struct pprof_parts *parts, struct protobuf_view message,
				uint32_t field)
{
	uint64_t index = protobuf_find(message, field).number;

	return index < parts->strings.count ? parts->strings.items[index]
					    : (struct protobuf_view){ 0 };
}

bool pprof_type_is(const struct pprof_parts *parts, struct protobuf_view type, const char *name)
{
	return protobuf_equals(pprof_text(parts, type, VALUE_TYPE), name);
}
