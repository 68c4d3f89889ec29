/* The outside formats. Each is one file, and one line in the list in export.c. */
#pragma once

#include "analysis/source.h"

struct exporter {
	const char *name;
	bool binary;
	/* Negative if it could show nothing of a trace with these modes. NULL: any will do. */
	int (*check_modes)(uint32_t modes, struct error *error);
	/* The caller checks the stream for errors; a long export should stop at the first. */
	int (*write)(struct source *source, FILE *stream, struct error *error);
};

/* NULL past the last. */
const struct exporter *exporter_at(size_t index);

/* By name, in either case; NULL if there is none. */
const struct exporter *exporter_find(const char *name);
