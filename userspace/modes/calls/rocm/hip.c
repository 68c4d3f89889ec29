/* @hip. Argument positions and error numbers are those of hip_runtime_api.h. */
#include "base/text.h"
#include "modes/calls/rocm/kernel_name.h"
#include "modes/calls/rocm/label.h"
#include "modes/calls/rocm/rocm.h"

/* A name may end in _spt, the form that uses a stream per thread. */
static const struct size_rule sizes[] = {
	{ "hipMalloc?(Host|Managed|Async|FromPoolAsync)", 2, 0, 1 },
	{ "hip@(ExtMallocWithFlags|MemAllocHost|HostMalloc|HostAlloc|HostRegister)", 2, 0, 1 },
	{ "hipMem@(Create|PrefetchAsync)", 2, 0, 1 },
	{ "hip@(Malloc|MemAlloc)Pitch", 3, 4, 1 },
	{ "hipMemcpy?(WithStream|[HD]to[HD]|ToSymbol|FromSymbol)?(Async)?(_spt)", 3, 0, 1 },
	{ "hipMemcpy@(AtoH|HtoA)?(Async)", 4, 0, 1 },
	{ "hipMemcpy@(Peer|ToArray|FromArray)?(Async)?(_spt)", 5, 0, 1 },
	{ "hipMemcpy2D?(Async)?(_spt)", 5, 6, 1 },
	{ "hipMemset?(D8)?(Async)?(_spt)", 3, 0, 1 },
	{ "hipMemsetD16?(Async)", 3, 0, 2 },
	{ "hipMemsetD32?(Async)", 3, 0, 4 },
	{ "hipMemset2D?(Async)?(_spt)", 4, 5, 1 },
	{ 0 },
};

static const struct status_name errors[] = {
	{ 1, "hipErrorInvalidValue" },
	{ 2, "hipErrorOutOfMemory" },
	{ 3, "hipErrorNotInitialized" },
	{ 4, "hipErrorDeinitialized" },
	{ 9, "hipErrorInvalidConfiguration" },
	{ 12, "hipErrorInvalidPitchValue" },
	{ 13, "hipErrorInvalidSymbol" },
	{ 17, "hipErrorInvalidDevicePointer" },
	{ 21, "hipErrorInvalidMemcpyDirection" },
	{ 35, "hipErrorInsufficientDriver" },
	{ 98, "hipErrorInvalidDeviceFunction" },
	{ 100, "hipErrorNoDevice" },
	{ 101, "hipErrorInvalidDevice" },
	{ 200, "hipErrorInvalidImage" },
	{ 201, "hipErrorInvalidContext" },
	{ 209, "hipErrorNoBinaryForGpu" },
	{ 400, "hipErrorInvalidHandle" },
	{ 500, "hipErrorNotFound" },
	{ 600, "hipErrorNotReady" },
	{ 700, "hipErrorIllegalAddress" },
	{ 701, "hipErrorLaunchOutOfResources" },
	{ 702, "hipErrorLaunchTimeOut" },
	{ 710, "hipErrorAssert" },
	{ 801, "hipErrorNotSupported" },
	{ 999, "hipErrorUnknown" },
	{ 0 },
};

static const char *const without_status[] = {
	"hipGetErrorName",	"hipGetErrorString",	"hipApiName",
	"hipGetCmdName",	"hipKernelNameRef*",	"hipGetStreamDeviceId",
	"hipCreateChannelDesc", "hip*ActivityCallback", NULL,
};

/* Their first argument stands for the kernel. */
static const char *const launches[] = {
	"hipLaunchKernel",
	"hipLaunchKernel_spt",
	"hipLaunchCooperativeKernel",
	"hipLaunchCooperativeKernel_spt",
	"hipExtLaunchKernel",
	"hipLaunchByPtr",
	NULL,
};

static bool covers(const char *path, const char *symbol)
{
	return text_after(path_base(path), "libamdhip64") && text_after(symbol, "hip") &&
	       !text_after(symbol, "hiprtc");
}

static void add_kernel(struct preset_call *call)
{
	struct pipeline *pipeline = call->host->pipeline;
	const struct trace_event *event = call->event;
	struct process *process = pipeline_process(pipeline, call->tid, event->time_ns);
	const struct address_space *space = process ? pipeline_space(pipeline, process) : NULL;
	AUTO_FREE char *name = NULL;

	if (space && event->call.args.count)
		name = hip_kernel_name(space, event->call.args.items[0]);
	if (name)
		label_add(call, "%.400s", name);
}

static void annotate(struct preset_call *call)
{
	if (name_matches_any(call->symbol, launches))
		add_kernel(call);
	label_add_size(call, sizes);
	if (!name_matches_any(call->symbol, without_status))
		label_add_status(call, errors);
}

const struct call_preset hip_preset = {
	.name = "@hip",
	.patterns = (const char *const[]){ "libamdhip64:hip[!r]*", NULL },
	.covers = covers,
	.changed = hip_read_names_ahead,
	.annotate = annotate,
};
