/* The card that fake_hsakmt.c plays for a program, and fake_kfd.c for tracectl. */
#pragma once

#include <stdint.h>
#include <time.h>

#define FAKE_GPU_ID 51234
#define FAKE_TICK_NS 40
#define FAKE_FIRST_TICK 7000000000000

static inline uint64_t fake_boot_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_BOOTTIME, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

static inline uint64_t fake_ticks(uint64_t boot_ns)
{
	return FAKE_FIRST_TICK + boot_ns / FAKE_TICK_NS;
}
