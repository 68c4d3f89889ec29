/*
 * Looks places up in their files' symbols and DWARF, without waiting. The places of one file go to
 * a loader together, since the first look at a part of the DWARF can take long. For the sequencer.
 */
#pragma once

#include "objects/mapped_file.h"
#include "trace/model.h"

/* What the DWARF says of a place. It is one allocation, with its texts. */
struct place_source {
	size_t bytes;
	struct source_frame declared; /* of the function that holds it; `file` is NULL if unknown */
	size_t count;
	struct source_frame frames[]; /* innermost first */
};

struct source_request {
	struct mapped_file *file;
	uint64_t offset;
	enum trace_late kind; /* for a function, only `declared` is looked up */
	uint32_t ticket;
	bool lacks_symbol;	     /* the file's symbols were not loaded when it was made */
	struct place_source *source; /* the result; NULL if the file has no lines */
};

/*
 * Called once with `is_final`, and then it takes the request's source. Before that it is called
 * once without, if the symbol that was lacking is known and the lines are not.
 */
typedef void (*source_found)(void *context, const struct source_request *request, bool is_final);

struct source_finder;

struct source_finder *source_finder_new(bool wants_lines, source_found found, void *context);
void source_finder_free(struct source_finder *finder);

void source_finder_add(struct source_finder *finder, const struct source_request *request);

/* Starts look-ups, and tells of some results. True if there are more to tell of at once. */
bool source_finder_poll(struct source_finder *finder);
