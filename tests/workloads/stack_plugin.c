/*
 * A library for stack_shapes. Builds with other values of these have other names and unwind rules.
 */
#include "burn.h"

#ifndef WORK
#define WORK first_work
#define FRAME 200
#endif

void plugin_run(int ms);

static KEPT void WORK(int ms)
{
	char frame[FRAME];

	__asm__ volatile("" : : "r"(frame) : "memory");
	FOR_CPU_MS(ms)
	spin(100);
}

void plugin_run(int ms)
{
	WORK(ms);
	NO_TAIL_CALL();
}
