/* What the files of memory mode's views share. */
#pragma once

#include "analysis/memory/functions.h"
#include "analysis/memory/profile.h"
#include "ctl/views/report.h"

report_section memory_report;
void memory_report_json(const struct memory_summary *summary, uint64_t top,
			struct json_object *json);
extern const struct breakdown_view memory_breakdown;

/* Cells. The first has a sign if `is_change`. */
void memory_bytes_cell(struct table *table, int64_t bytes, bool is_change);
void memory_trend_cell(struct table *table, const struct amount *amount);
void memory_function_columns(struct table *table);
void memory_function_cells(struct table *table, const struct memory_row *row);
