/* What the files of trace mode's views share. */
#pragma once

#include "analysis/calls/figures.h"
#include "ctl/views/report.h"

report_section report_calls;
timeline_view timeline_calls;
extern const struct breakdown_view calls_breakdown;

/* Adds the least, the percentiles and the most. */
void report_percentiles_json(const struct call_sum *sum, struct json_object *json);

/* Adds how many system calls failed with each error, if any did. */
void report_errors_json(const struct call_sum *sum, struct json_object *json);

void report_thread_title(const struct source *source, uint32_t id);

/* These name a thread's host if there are several. The text is " on HOST" or "", to be freed. */
char *report_host_text(const struct source *source, uint32_t thread);
void report_host_json(const struct source *source, uint32_t thread, struct json_object *json);

/* --histogram: of each row whose function matches. Fails if none does. */
int report_histograms(const struct source *source, const struct call_figures *figures,
		      const struct report_options *options, struct json_object *json,
		      struct error *error);
