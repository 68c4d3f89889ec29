/* What a profile server files a profile under: one unit or container, in one capture. */
#pragma once

#include "analysis/profile.h"

struct series_label {
	char *key, *value;
};

/* Owns its texts, which are escaped as for a terminal. A zeroed one is empty. */
struct series {
	char *service; /* unless a label names it */
	VEC(struct series_label) labels;
};

void series_clear(struct series *series);

/* The first value of a key stands, and an empty one is none. */
void series_add(struct series *series, const char *key, const char *value);

/* NULL if there is no such label. */
const char *series_find(const struct series *series, const char *key);

/* The labels that all the files have: `capture`, `host` and the user's. Warns of any other. */
void series_describe_capture(struct series *capture, const struct source *source);

/* Names the service of a process, and adds its labels and those of `capture`. */
void series_describe(struct series *series, const struct series *capture,
		     const struct trace_process *process);

/* How many labels we may add, and whether a capture's own label gives way to ours of that name. */
#define SERIES_OWN_LABELS 10
bool series_keeps_label(const char *key);

/* Puts the entries of each series together, by stack and then by the name of their process. */
void series_sort(struct profile *profile);

/* How many sorted entries, from the one at `first`, are of one series. */
size_t series_length(const struct profile *profile, size_t first);

const struct trace_process *series_process(const struct profile *profile,
					   const struct profile_entry *entry);
