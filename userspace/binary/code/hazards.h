/* What a file can do that a return probe would not survive. */
#pragma once

#include "binary/elf/binary.h"

enum hazard {
	HAZARD_UNWINDS = 1 << 0, /* throws, catches, cancels threads or walks its own stack */
	HAZARD_SWITCHES =
		1 << 1,		 /* runs code on more than one stack in a thread, or moves stacks */
	HAZARD_SECCOMP = 1 << 2, /* links the means to install a seccomp filter */
	HAZARD_UNKNOWN = 1 << 3, /* could not be read, or is not a file */
	HAZARD_PENDING = 1 << 8, /* has not been read yet, and so may have any of the others */
	/* These do no harm yet, but may bring code that does. */
	HAZARD_LOADS = 1 << 4,
	HAZARD_FORKS = 1 << 5, /* a child that goes on in this program */
	HAZARD_EXECS = 1 << 6,
	HAZARD_SPAWNS = 1 << 7,	  /* a child that runs another program */
	HAZARD_SYSCALLS = 1 << 9, /* a program that calls syscall(), which can make a child too */
};

#define HAZARDS_PRESENT (HAZARD_UNWINDS | HAZARD_SWITCHES | HAZARD_SECCOMP | HAZARD_UNKNOWN)

struct hazards {
	uint32_t found;
	char reason[128]; /* for the gravest of HAZARDS_PRESENT: "imports swapcontext" */
};

/*
 * The C library and its loader only hold such code for others: what counts is who imports it. In a
 * file that is known to unwind, hand-written switches are found only by name, and only in a
 * program.
 */
int hazards_find(struct binary *binary, struct hazards *hazards, struct error *error);

/* Without decoding, so it may miss unwinders and stack switches. */
int hazards_find_quickly(struct binary *binary, struct hazards *hazards, struct error *error);

/* Adds what `other` has found. `file` is put before its reason. */
void hazards_merge(struct hazards *hazards, const struct hazards *other, const char *file);
