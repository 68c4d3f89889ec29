/* How the events of records_gpu.h are stored. */
#include "trace/schema.h"

static const char *const whats[] = {
	"none",	      "submit",	  "dependency", "run",	 "done",  "signal",
	"wait_begin", "wait_end", "move",	"flush", "fault", NULL,
};

static const char *const flags[] = { "write", "retry", "no_address", "signalled", NULL };

static const struct trace_field gpu_fields[] = {
	EVENT_FIELD(gpu, what, NUMBER, .names = whats),
	EVENT_FIELD(gpu, device, TEXT),
	EVENT_FIELD(gpu, ring, TEXT),
	EVENT_FIELD(gpu, context, NUMBER, .delta = true),
	EVENT_FIELD(gpu, seqno, NUMBER, .delta = true),
	EVENT_FIELD(gpu, stack, ID, .target = TRACE_DEF_STACK),
	EVENT_FIELD(gpu, pasid, NUMBER),
	EVENT_FIELD(gpu, on_context, NUMBER),
	EVENT_FIELD(gpu, on_seqno, NUMBER),
	EVENT_FIELD(gpu, flags, NUMBER, .flags = true, .names = flags),
	EVENT_FIELD(gpu, vmid, NUMBER),
	EVENT_FIELD(gpu, value, NUMBER),
	EVENT_FIELD(gpu, from_domain, NUMBER),
	EVENT_FIELD(gpu, to_domain, NUMBER),
};

const struct trace_schema trace_schemas_gpu[TRACE_KIND_COUNT] = {
	[TRACE_GPU] = TRACE_SCHEMA("gpu", gpu_fields, .mode = MODE_GPU, .counted = true),
};
