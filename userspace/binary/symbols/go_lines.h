/* What lines.h offers, from Go's table. Private to binary/. */
#pragma once

#include "binary/symbols/go_table.h"
#include "binary/symbols/lines.h"

size_t go_lines_find(const struct go_table *table, uint64_t offset,
		     struct source_frame frames[LINES_MAX_INLINE]);
bool go_lines_find_declaration(const struct go_table *table, uint64_t offset,
			       struct source_frame *frame);
void go_lines_visit(const struct go_table *table,
		    void (*visit)(void *context, const struct line_row *row), void *context);
