/* The allocators that memory mode knows: how to tell them, and where their probes go. */
#pragma once

#include "bpf/abi/events_memory.h"
#include "probes/probe_tracker.h"

enum allocator {
	ALLOCATOR_NONE,
	ALLOCATOR_UNKNOWN, /* the file defines a malloc, but none of these */
	ALLOCATOR_GLIBC,
	ALLOCATOR_MUSL,
	ALLOCATOR_JEMALLOC,
	ALLOCATOR_TCMALLOC,
};

const char *allocator_name(enum allocator allocator);

struct allocator_facts {
	enum allocator allocator;
	bool is_static; /* it asks for no loader, so if it is a program, all its code is in it */
};

/* A struct allocator_facts. */
extern const struct file_part allocator_part;

/* Those of all the functions that may need probes, for the caller to free. */
string_list allocator_patterns(void);

typedef VEC(struct probe) probe_list;

/* The cookies lack their `set`. */
struct allocator_probes {
	probe_list allocations; /* entries and returns */
	probe_list frees;	/* entries, with those of realloc */
};

/* For a background thread. Leaves both empty for a file with no allocator that is known. */
int allocator_find_probes(const struct probed_file *file, struct allocator_probes *probes,
			  struct error *error);
