/*
 * What `--clock wall` adds to sampling mode: the time that threads spend off the CPU. Its functions
 * are called as the mode's operations of the same names are.
 */
#pragma once

#include "modes/mode.h"
#include "modes/sampling/timer_program.h"

struct wall;

int wall_new(const struct mode_host *host, struct wall **out, struct error *error);
void wall_free(struct wall *wall);

struct timer_program wall_timer_program(const struct wall *wall);

int wall_attach(struct wall *wall, struct error *error);
void wall_decode_wait(struct wall *wall, const struct event_header *event, size_t size);
void wall_maintain(struct wall *wall);
void wall_catch_up(struct wall *wall);
void wall_detach(struct wall *wall);
void wall_summarize(struct wall *wall, uint64_t now_ns);
