/* What is to be explained: the slowest calls with their medians, or else the command's life. */
#pragma once

#include "analysis/source.h"

enum subject_kind {
	SUBJECT_CALL,	   /* its thread does nothing else meanwhile */
	SUBJECT_SPAN,	   /* it ends on its thread, but may have begun on any */
	SUBJECT_GOROUTINE, /* it ends on its thread, which also runs others */
	SUBJECT_COMMAND,
};

struct subject {
	enum subject_kind kind;
	const char *name;
	uint32_t thread;
	uint64_t start_ns, end_ns;
	bool is_unfinished;
	struct trace_numbers values;
};

struct slow_subject {
	struct subject subject;
	uint64_t peers;	       /* the calls of its function that have ended, recorded or not */
	struct subject median; /* has no name if that call was too short to be recorded */
};

/* Set the first two, and leave the rest zero. */
struct subjects {
	const char *function; /* a glob, or NULL */
	uint64_t limit;
	VEC(struct slow_subject) slowest;
	uint64_t unrecorded; /* of the calls that match */
};

/* Makes a pass. It may find none. */
int subjects_read(struct subjects *subjects, struct source *source, struct error *error);
void subjects_clear(struct subjects *subjects);

/* Whether the trace has the mode that calls belong to. */
bool subjects_can_be_calls(const struct source *source);
