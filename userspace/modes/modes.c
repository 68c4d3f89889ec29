/* The one list of modes. */
#include "modes/calls/calls.h"
#include "modes/coverage/coverage.h"
#include "modes/gpu/gpu.h"
#include "modes/memory/memory.h"
#include "modes/mode.h"
#include "modes/sampling/sampling.h"

const struct mode_ops *mode_ops(enum mode mode)
{
	static const struct mode_ops *const all[MODE_COUNT] = {
		[MODE_SAMPLING] = &sampling_ops, [MODE_COVERAGE] = &coverage_ops,
		[MODE_CALLS] = &calls_ops,	 [MODE_GPU] = &gpu_ops,
		[MODE_MEMORY] = &memory_ops,
	};

	return all[mode];
}
