/* What the files of trace mode's views share. */
#pragma once

#include "analysis/calls/figures.h"
#include "ctl/views/report.h"

report_section report_calls;
timeline_view timeline_calls;
extern const struct breakdown_view calls_breakdown;

/* Adds the least, the percentiles and the most. */
void report_percentiles_json(const struct call_sum *sum, struct json_object *json);

void report_thread_title(const struct trace_reader *reader, uint32_t id);

/* --histogram: of each row whose function matches. Fails if none does. */
int report_histograms(const struct trace_reader *reader, const struct call_figures *figures,
		      const struct report_options *options, struct json_object *json,
		      struct error *error);
