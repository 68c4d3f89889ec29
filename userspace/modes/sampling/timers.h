/*
 * The timers that take samples. They are on the targets' threads, so that nobody else is
 * interrupted. But while threads come and go they are on the CPUs, where a period runs on from one
 * thread to the next and so even the shortest has its fair chance. Likewise for targets that switch
 * so often that starting and stopping their timers would cost more than the CPUs' do.
 *
 * All of this is for the control thread.
 */
#pragma once

#include "modes/sampling/timer_program.h"
#include "pipeline/mode_host.h"

struct timers;

/* -ERANGE if the kernel would skip samples at this rate, which it does without a word. */
int timers_check_frequency(uint32_t frequency, struct error *error);

/* The descriptors are borrowed. */
int timers_new(const struct mode_host *host, struct timer_program program, struct timers **out,
	       struct error *error);
void timers_free(struct timers *timers);

int timers_start(struct timers *timers, struct error *error);
void timers_maintain(struct timers *timers);
void timers_stop(struct timers *timers);
