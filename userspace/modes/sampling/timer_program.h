/* The BPF program that the sampling timers run. */
#pragma once

#include "pipeline/core_object.h"

/* A loaded program that asks timer_is_due(), and its map `timer_phases`. */
struct timer_program {
	int fd, phases_fd;
};

/* That of `--clock cpu`. The wall clock's is among its other programs. */
int timer_program_load(const struct core_object *core, struct timer_program **out,
		       struct error *error);
void timer_program_free(struct timer_program *program);
