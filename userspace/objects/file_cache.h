/*
 * Finds the one mapped_file for a mapping, and pins it at once. Nothing here opens a file for
 * reading, so a file system that stalls does not hold up the watcher. For any thread, unless it
 * says otherwise.
 */
#pragma once

#include "base/procfs.h"
#include "objects/file_loader.h"
#include "objects/root.h"

struct file_cache;

/* Both are borrowed and may be NULL. Files are read with the client's rights. */
struct file_cache *file_cache_new(const struct credentials *client,
				  const struct notifier *notifier);

/* What the capture's thread is to do while it waits for a part of a file. */
void file_cache_set_meanwhile(struct file_cache *cache, struct meanwhile meanwhile);

/* Nobody may hold a file any more. */
void file_cache_free(struct file_cache *cache);

/* These return a reference. The first never fails: a file that is gone still has its path. */
struct mapped_file *file_cache_get_mapped(struct file_cache *cache, pid_t tid, struct root *root,
					  const struct map_report *map);
struct mapped_file *file_cache_get_vdso(struct file_cache *cache);

/* This one may wait for the file system. NULL, with errno set, if there is no such file. */
struct mapped_file *file_cache_get_path(struct file_cache *cache, struct root *root,
					const char *path);

/* Whether `map` is of this file. */
bool mapped_file_matches(const struct mapped_file *file, const struct map_report *map);

/* For the capture's thread: unpins the files that nobody holds, and forgets the oldest of them. */
void file_cache_sweep(struct file_cache *cache, uint64_t now_ns);
