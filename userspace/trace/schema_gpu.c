/* How the events of records_gpu.h are stored. */
#include "trace/schema.h"

static const struct trace_field gpu_fields[] = {
	EVENT_FIELD(gpu, what, NUMBER),
	EVENT_FIELD(gpu, device, TEXT),
	EVENT_FIELD(gpu, ring, TEXT),
	EVENT_FIELD(gpu, context, NUMBER, .delta = true),
	EVENT_FIELD(gpu, seqno, NUMBER, .delta = true),
	EVENT_FIELD(gpu, stack, ID, .target = TRACE_DEF_STACK),
};

const struct trace_schema trace_schemas_gpu[TRACE_KIND_COUNT] = {
	[TRACE_GPU] = TRACE_SCHEMA("gpu", gpu_fields, .mode = MODE_GPU, .counted = true),
};
