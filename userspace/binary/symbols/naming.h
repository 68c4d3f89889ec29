/* Defines functions and frames in a trace, alike during a capture and afterwards. */
#pragma once

#include "base/vec.h"
#include "binary/symbols/lines.h"
#include "trace/writer.h"

typedef VEC(uint32_t) frame_list;

/* `function`, named by `symbol` once that is demangled. `symbol` may be NULL. */
uint32_t naming_define_function(struct trace_writer *writer, struct trace_function function,
				const char *symbol);

/*
 * Appends `frame` with its source line, and then the frames that are inlined at its offset.
 * `sources` are as lines_find() gives them, and may be none.
 */
void naming_add_frames(struct trace_writer *writer, const struct source_frame *sources,
		       size_t count, uint32_t object, struct trace_frame frame, frame_list *frames);
