/*
 * Writes a line for each event in strict time order. A heap puts stragglers in their place. The few
 * events that are later than the heap is long are gathered in a first pass, and merged in.
 */
#pragma once

#include "analysis/source.h"

#define TIME_ORDER_WINDOW 4096		/* events */
#define TIME_ORDER_LATE_MAX (256 << 20) /* bytes; files that overlap in time can reach it */

/* Returns the line, with its newline, for the caller to free. */
typedef char *event_renderer(struct source *source, const struct trace_event *event);

int write_in_time_order(struct source *source, event_renderer *render, FILE *stream,
			struct error *error);
