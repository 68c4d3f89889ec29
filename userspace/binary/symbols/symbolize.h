/* Copies a trace, adding the names and source lines that its capture could not find. */
#pragma once

#include "base/vec.h"
#include "binary/elf/debug_store.h"
#include "trace/reader.h"

enum symbolize_outcome {
	SYMBOLIZE_FOUND,
	SYMBOLIZE_NOT_FOUND,
	SYMBOLIZE_NO_BUILD_ID,
};

/* What came of an object that lacked something. */
struct symbolized_object {
	uint32_t object; /* in the reader */
	enum symbolize_outcome outcome;
	uint64_t named, unnamed; /* of the functions that had no name */
	uint64_t placed;	 /* frames that were given a source line */
};

typedef VEC(struct symbolized_object) symbolize_report;

/*
 * `reader` is at the start of one file, and `fd` is taken. Events and counts stay as they are, and
 * a trace that is not complete gives one that is not. The caller frees the report.
 */
int symbolize(struct trace_reader *reader, struct debug_store *store,
	      const struct notifier *notifier, int fd, symbolize_report *report,
	      struct error *error);
