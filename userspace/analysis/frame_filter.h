/*
 * Takes the noise out of stacks as they are read. Time in a hidden frame goes to the nearest caller
 * that is shown, so totals never change.
 */
#pragma once

#include "analysis/selection.h"
#include "trace/reader.h"

/* Set the first two, which are borrowed, and leave the rest zero. */
struct frame_filter {
	const struct trace_reader *reader;
	const struct frame_rules *rules;
	VEC(uint16_t) traits; /* by frame id */
	id_list frames;
};

/* The frames that are left of a stack, outermost first. Valid until the next call. */
const id_list *frame_filter_apply(struct frame_filter *filter, uint32_t stack);

void frame_filter_clear(struct frame_filter *filter);
