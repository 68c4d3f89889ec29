/*
 * The input of fuzz_gpu_jobs is an array of these: GPU events in few bytes, so that fences recur.
 */
#pragma once

#include <stdint.h>

struct gpu_step {
	uint8_t time, what, thread, ring, seqno, on_seqno, flags;
};
