/*
 * Takes the noise out of stacks as they are read. Time in a hidden frame goes to the nearest caller
 * that is shown, so totals never change.
 */
#pragma once

#include "analysis/selection.h"
#include "trace/reader.h"

/* What tables and pages fold into its caller, so as to lead with the program's own code. */
enum frame_fold {
	/* What is inlined from a standard library, and an interpreter's own frames. */
	FOLD_LIBRARIES = 1 << 0,
	/* The rest of Rust's standard library, for a flat list, where it would bury its callers. */
	FOLD_GENERICS = 1 << 1,
	/* Code without a name, if that caller has one and is in the same object. */
	FOLD_UNNAMED = 1 << 2,
};

/* Set the first two, which are borrowed, and leave the rest zero. */
struct frame_filter {
	const struct trace_reader *reader;
	const struct frame_rules *rules;
	uint32_t folds; /* enum frame_fold; without effect if the rules are raw */
	bool has_folded_unnamed;
	VEC(uint16_t) traits; /* by frame id */
	id_list frames;
};

/* The frames that are left of a stack, outermost first. Valid until the next call. */
const id_list *frame_filter_apply(struct frame_filter *filter, uint32_t stack);

/* Whether a source file is part of the standard library of Rust, C++ or C. */
bool is_standard_source(const char *path);

void frame_filter_clear(struct frame_filter *filter);
