/* A target's root folder, through which its files are read. Counted, for any thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct root {
	_Atomic unsigned int references;
	int fd; /* O_PATH */
	uint64_t mount, inode;
};

/* The thread's root: `likely`, which may be NULL, if it is that one. NULL if the thread is gone. */
struct root *root_of(pid_t tid, struct root *likely);

/* Both accept NULL. */
struct root *root_ref(struct root *root);
void root_unref(struct root *root);

bool root_equal(const struct root *a, const struct root *b);

/*
 * An O_PATH descriptor for `path`, which cannot lead out of the root, or a negative errno. With
 * `cached_only` it asks no file system, and so cannot stall.
 */
int root_open(const struct root *root, const char *path, bool cached_only);

/*
 * After a chroot, the kernel's `path` for a mapped file may not be one in the root. For a file that
 * is inside, this removes the root's own path from it. For one that was mapped from outside, it
 * returns a descriptor of the root of the mount namespace, for the caller to close; otherwise -1.
 */
int root_locate_file(const struct root *root, int file, const char **path);
