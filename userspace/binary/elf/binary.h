/*
 * An open ELF file and its separate debug file. Both are untrusted, may be truncated under us or
 * sit on a file system that stalls, so they are read and never mapped. A binary is short-lived: the
 * tables that are loaded from it outlive it, hold no descriptor and do no more I/O.
 *
 * Throughout binary/, an offset is a position in the file, which is what a mapping and a uprobe
 * use.
 */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"

#include <libelf.h>
#include <stdbool.h>
#include <stdint.h>

struct binary;

/*
 * O_PATH descriptors of a binary's debug file and dwz file, or -1. A search tries these first and
 * fills in those that it finds, so that they can be read again after an upgrade has removed them.
 */
struct debug_pins {
	_Atomic int debug, shared;
};

/* Where separate debug files are looked for. */
struct debug_search {
	int root;	  /* the target's root folder, which paths cannot leave; -1: only ours */
	const char *path; /* of the binary under that root */
	/*
	 * Optional, and asked last: the path in our own root of that build's debug file, or NULL.
	 */
	const char *(*locate)(void *context, const char *build_id);
	void *context;
	struct debug_pins *pins; /* optional */
};

/* `fd` is duplicated, and the other arguments are borrowed. `search` and `notifier` may be NULL. */
int binary_open(int fd, const struct debug_search *search, const struct notifier *notifier,
		struct binary **out, struct error *error);

/* Our own vDSO, which is that of every 64-bit process, and that of every 32-bit one. */
int binary_open_vdso(struct binary **out, struct error *error);
int binary_open_compat_vdso(struct binary **out, struct error *error);

void binary_free(struct binary *binary);
DEFINE_CLEANUP(struct binary *, binary_free)

/* Whether it has 32 bits. Only its symbols, lines and unwind rules can be read then. */
bool binary_is_compat(const struct binary *binary);

/* Hexadecimal, or "". */
const char *binary_build_id(const struct binary *binary);

struct file_version {
	uint64_t device, inode, size, change_ns;
};

/* Of the binary, its debug file, and the file that dwz moved part of that to. Absent ones are 0. */
struct binary_identity {
	struct file_version files[3];
};

/*
 * Settles which files the binary's tables will be read from: with `use_debug_files` it looks for
 * those now, and without it never will. False if a file system could have made the identity up.
 */
bool binary_identify(struct binary *binary, bool use_debug_files, struct binary_identity *identity);

/*
 * Split DWARF is in any number of files, which an identity does not cover. So once a binary has
 * been identified, a load that needs them fails with this code, until they are allowed.
 */
#define BINARY_NEEDS_MORE EMLINK
void binary_allow_more_files(struct binary *binary);

Elf *binary_elf(const struct binary *binary);

/* Exactly `size` bytes of the file; -ENODATA if it lacks them. */
int binary_read(const struct binary *binary, uint64_t offset, void *out, size_t size);

/* From an address of the ELF file to its offset. False outside the loaded segments. */
bool binary_address_to_offset(const struct binary *binary, uint64_t address, uint64_t *offset);
