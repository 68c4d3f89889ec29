/* The executable mappings of a process at one moment. Immutable, and counted. */
#pragma once

#include "objects/mapped_file.h"

enum mapping_kind {
	MAPPING_FILE, /* the vDSO too */
	MAPPING_ANONYMOUS,
	MAPPING_PROBES, /* the kernel's page for out-of-line steps and the return trampoline */
};

struct mapping {
	uint64_t start, end;
	uint64_t offset;	  /* of `start` in the file */
	struct mapped_file *file; /* for MAPPING_FILE */
	uint64_t since;		  /* the version of the first space that had it */
	enum mapping_kind kind;
	bool is_shared;	      /* anonymous memory that forked processes have in common */
	bool may_be_copy;     /* of a file's code: it is anonymous, a memfd or on huge pages */
	uint64_t replaced_ns; /* when it took the place of other code; 0 if it did not */
};

struct address_space {
	_Atomic unsigned int references;
	uint64_t version;		/* rises with every change within a capture */
	struct mapped_file *executable; /* NULL in the middle of an exec */
	struct moved_text *moved;	/* NULL while there is no sign that code was moved */
	size_t count;
	struct mapping mappings[]; /* sorted, and none overlaps another */
};

struct address_space *address_space_new(uint64_t version);

/*
 * A copy with `mapping` laid over what was there, or NULL if that would change nothing. The first
 * file of a space is its executable. A mapping with `replaced_ns` set always counts as new code.
 */
struct address_space *address_space_with(const struct address_space *space,
					 const struct mapping *mapping, uint64_t version,
					 uint64_t time_ns);

/* Widens it over all that it overlaps, so that it would split none. False if that is nothing. */
bool address_space_widen(const struct address_space *space, struct mapping *mapping);

struct address_space *address_space_ref(struct address_space *space);
void address_space_unref(struct address_space *space);

const struct mapping *address_space_find(const struct address_space *space, uint64_t address);
