/* How the events of records_gpu.h are stored. */
#include "trace/schema.h"

static const char *const whats[] = {
	"none",	      "submit",	  "dependency", "run",	     "done",	 "signal",
	"wait_begin", "wait_end", "move",	"flush",     "fault",	 "hang",
	"reset",      "wake",	  "page_fault", "migration", "eviction", NULL,
};

static const char *const flags[] = { "write",	"retry",      "no_address", "signalled",
				     "skipped", "user_queue", NULL };
static const char *const packet_flags[] = { "ordered", "barrier", "again", NULL };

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
	EVENT_FIELD(gpu, error, NUMBER),
	EVENT_FIELD(gpu, duration_ns, NUMBER),
};

static const struct trace_field dispatch_fields[] = {
	EVENT_FIELD(gpu_dispatch, kernel, ID, .target = TRACE_DEF_FUNCTION),
	EVENT_FIELD(gpu_dispatch, stack, ID, .target = TRACE_DEF_STACK),
	EVENT_FIELD(gpu_dispatch, queue, NUMBER),
	EVENT_FIELD(gpu_dispatch, packet, NUMBER, .delta = true),
	EVENT_FIELD(gpu_dispatch, grid_x, NUMBER),
	EVENT_FIELD(gpu_dispatch, grid_y, NUMBER),
	EVENT_FIELD(gpu_dispatch, grid_z, NUMBER),
	EVENT_FIELD(gpu_dispatch, workgroup_x, NUMBER),
	EVENT_FIELD(gpu_dispatch, workgroup_y, NUMBER),
	EVENT_FIELD(gpu_dispatch, workgroup_z, NUMBER),
	EVENT_FIELD(gpu_dispatch, flags, NUMBER, .flags = true, .names = packet_flags),
};

static const struct trace_field completion_fields[] = {
	EVENT_FIELD(gpu_completion, queue, NUMBER),
	EVENT_FIELD(gpu_completion, packet, NUMBER, .delta = true),
	EVENT_FIELD(gpu_completion, duration_ns, NUMBER),
	EVENT_FIELD(gpu_completion, device, TEXT),
	EVENT_FIELD(gpu_completion, flags, NUMBER, .flags = true, .names = packet_flags),
};

const struct trace_schema trace_schemas_gpu[TRACE_KIND_COUNT] = {
	[TRACE_GPU] = TRACE_SCHEMA("gpu", gpu_fields, .mode = MODE_GPU, .counted = true),
	[TRACE_GPU_DISPATCH] =
		TRACE_SCHEMA("gpu_dispatch", dispatch_fields, .mode = MODE_GPU, .counted = true),
	[TRACE_GPU_COMPLETION] =
		TRACE_SCHEMA("gpu_completion", completion_fields, .mode = MODE_GPU),
};
