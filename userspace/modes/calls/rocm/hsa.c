/* @hsa. Argument positions and error numbers are those of hsa.h and hsa_ext_amd.h. */
#include "base/text.h"
#include "modes/calls/rocm/label.h"
#include "modes/calls/rocm/rocm.h"

#define LIBRARY "libhsa-runtime64"

/* All but the atomic operations on signals and queues, which are far cheaper than a probe. */
static const char *const patterns[] = {
	LIBRARY ":hsa_[!qs]*",		 LIBRARY ":hsa_s[!i]*",
	LIBRARY ":hsa_signal_create",	 LIBRARY ":hsa_signal_destroy",
	LIBRARY ":hsa_signal_group_*",	 LIBRARY ":hsa_signal_wait_*",
	LIBRARY ":hsa_queue_create",	 LIBRARY ":hsa_queue_destroy",
	LIBRARY ":hsa_queue_inactivate", NULL,
};

static const struct size_rule sizes[] = {
	{ "hsa_@(memory|amd_memory_pool)_allocate", 2, 0, 1 },
	{ "hsa_amd_@(memory_lock|memory_lock_to_pool|svm_prefetch_async)", 2, 0, 1 },
	{ "hsa_memory_copy", 3, 0, 1 },
	{ "hsa_amd_memory_async_copy?(_on_engine)", 5, 0, 1 },
	{ "hsa_amd_memory_fill", 3, 0, 4 },
	{ 0 },
};

static const struct status_name statuses[] = {
	{ 0x1, "HSA_STATUS_INFO_BREAK" },
	{ 0x28, "HSA_STATUS_ERROR_INVALID_MEMORY_POOL" },
	{ 0x1000, "HSA_STATUS_ERROR" },
	{ 0x1001, "HSA_STATUS_ERROR_INVALID_ARGUMENT" },
	{ 0x1002, "HSA_STATUS_ERROR_INVALID_QUEUE_CREATION" },
	{ 0x1003, "HSA_STATUS_ERROR_INVALID_ALLOCATION" },
	{ 0x1004, "HSA_STATUS_ERROR_INVALID_AGENT" },
	{ 0x1005, "HSA_STATUS_ERROR_INVALID_REGION" },
	{ 0x1006, "HSA_STATUS_ERROR_INVALID_SIGNAL" },
	{ 0x1007, "HSA_STATUS_ERROR_INVALID_QUEUE" },
	{ 0x1008, "HSA_STATUS_ERROR_OUT_OF_RESOURCES" },
	{ 0x100b, "HSA_STATUS_ERROR_NOT_INITIALIZED" },
	{ 0x100d, "HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS" },
	{ 0x1010, "HSA_STATUS_ERROR_INVALID_CODE_OBJECT" },
	{ 0x1011, "HSA_STATUS_ERROR_INVALID_EXECUTABLE" },
	{ 0x1013, "HSA_STATUS_ERROR_INVALID_SYMBOL_NAME" },
	{ 0x1016, "HSA_STATUS_ERROR_EXCEPTION" },
	{ 0x1026, "HSA_STATUS_ERROR_FATAL" },
	{ 0 },
};

/* These return a signal's value, a queue's index, or nothing. */
static const char *const without_status[] = {
	"hsa_signal_wait_*", "hsa_amd_signal_wait_*", "hsa_*_relaxed",
	"hsa_*_acquire",     "hsa_*_release",	      "hsa_*_acq_rel",
	"hsa_*_scac*",	     "hsa_*_screlease",	      NULL,
};

static bool covers(const char *path, const char *symbol)
{
	return text_after(path_base(path), LIBRARY) && text_after(symbol, "hsa_");
}

/*
 * Each function is a jump through a table, which no decoding can follow, to a body that catches
 * everything and turns it into a status. Only what a program's own callback throws is passed on.
 */
static bool never_unwinds(const char *symbol)
{
	static const char *const calling_back[] = {
		"*iterate*", "*_free", "*pointer_info", "*_serialize", "hsa_shut_down",
		"hsa_ven_*", NULL,
	};

	return !name_matches_any(symbol, calling_back);
}

static void annotate(struct preset_call *call)
{
	label_add_size(call, sizes);
	if (!name_matches_any(call->symbol, without_status))
		label_add_status(call, statuses);
}

const struct call_preset hsa_preset = {
	.name = "@hsa",
	.patterns = patterns,
	.covers = covers,
	.never_unwinds = never_unwinds,
	.annotate = annotate,
};
