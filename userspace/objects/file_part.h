/* A table that is worked out from a file, such as its symbols or its unwind rules. */
#pragma once

#include "binary/elf/binary.h"

/* Each has loaders of its own, so that a slow load does not hold up a more urgent one. */
enum load_class {
	LOAD_SYMBOLS,
	LOAD_URGENT, /* events wait for it, and it takes milliseconds */
	LOAD_LINES,
	LOAD_CLASS_COUNT,
};

/* The address of this struct is the part's key. */
struct file_part {
	/* Runs on a loader with the client's rights. It may give NULL if there is nothing to load.
	 */
	int (*load)(struct binary *binary, void **part, struct error *error);
	void (*free)(void *part);
	size_t (*memory)(const void *part);

	enum load_class urgency; /* LOAD_URGENT parts are read without the file's debug file */
	bool warns;		 /* the user is told if it cannot be loaded */
	bool reads_compat;	 /* it can be loaded from a 32-bit file too */
	/* It changes as it is used, so each capture has its own. Other parts are shared. */
	bool per_capture;
};
