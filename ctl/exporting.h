/*
 * Exporting, for `export` and `record --format`. These print their errors and return an exit
 * status.
 */
#pragma once

#include "export/export.h"

#define EXPORT_FORMATS "folded flamegraph perfetto pprof otlp lcov jsonl trace"

/*
 * That the format exists, could show a trace of these modes, and could be written to `output`,
 * which is NULL for standard output.
 */
int export_check_format(const char *format, uint32_t modes, const char *output);

/* NULL if there is no such format. */
const struct exporter *export_find_format(const char *format);

int export_source(struct source *source, const struct exporter *exporter, const char *path);

/* For a format that has passed export_check_format(). */
int export_trace_file(const char *trace_path, const char *format, const char *output);
