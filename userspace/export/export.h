/* The outside formats. Each is one file, and one line in the list in export.c. */
#pragma once

#include "analysis/profile.h"
#include "export/perfetto.h"

/* What a mode needs of a trace that is made of others. */
struct copy_rules {
	/* Optional. `whole_files`: the copy has all events of files that are all complete. */
	bool (*keeps)(struct source *source, const struct trace_event *event, bool whole_files);
	bool needs_one_host;
};

/* What the modes of a trace have to offer. */
struct export_modes {
	const struct profile_type *profiles[MODE_COUNT + 1]; /* in order, ending with NULL */
	perfetto_part *perfetto[MODE_COUNT]; /* by mode; NULL for one that is absent or has none */
	const struct copy_rules *copies[MODE_COUNT]; /* likewise */
};

struct exporter {
	const char *name;
	bool binary;
	bool has_roots; /* it heeds the selection's keys */
	bool has_source_lines;
	bool is_trace; /* so it is private, and keeps every frame */
	/* The caller checks these three first, so that a capture can be refused before it starts.
	 */
	bool needs_stacks, needs_timeline;
	int (*check_modes)(uint32_t modes, struct error *error); /* may be NULL */
	/* The caller checks the stream for errors; a long export should stop at the first. */
	int (*write)(struct source *source, const struct export_modes *modes, FILE *stream,
		     struct error *error);
};

/* NULL past the last. */
const struct exporter *exporter_at(size_t index);

/* By name, in either case; NULL if there is none. */
const struct exporter *exporter_find(const char *name);
