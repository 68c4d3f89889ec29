/*
 * Finds the one mapped_file for a mapping, and pins it at once. Nothing here opens a file for
 * reading, so a file system that stalls does not hold up the watcher. For any thread, unless it
 * says otherwise.
 */
#pragma once

#include "base/credentials.h"
#include "base/procfs.h"
#include "objects/mapped_file.h"
#include "objects/root.h"
#include "objects/store.h"

struct file_cache;

/* All is optional. The functions are called on loaders, one at a time. */
struct file_cache_owner {
	struct object_store *store;	  /* without one, the cache has a store to itself */
	const struct credentials *client; /* whose rights files are read with; it is copied */
	const struct notifier *notifier;
	void (*loaded)(void *context); /* some load has ended */
	void *context;
};

struct file_cache *file_cache_new(const struct file_cache_owner *owner);

/* Makes every wait for a part fail at once, and calls the owner no more. */
void file_cache_close(struct file_cache *cache);

/* Closes it too. The owner may hold no file any more; loads that are under way keep theirs. */
void file_cache_free(struct file_cache *cache);

/* For other loads than those of parts, which keep the cache while they use these. */
struct file_cache *file_cache_ref(struct file_cache *cache);
void file_cache_unref(struct file_cache *cache);
struct object_store *file_cache_store(const struct file_cache *cache);
const struct credentials *file_cache_client(const struct file_cache *cache);
void file_cache_tell_loaded(struct file_cache *cache);

/* Passes a notice on, unless the same one has been already. */
void file_cache_tell_once(struct file_cache *cache, const char *text);

/* These return a reference. The first never fails: a file that is gone still has its path. */
struct mapped_file *file_cache_get_mapped(struct file_cache *cache, pid_t tid, struct root *root,
					  const struct map_report *map);
struct mapped_file *file_cache_get_vdso(struct file_cache *cache);
struct mapped_file *file_cache_get_compat_vdso(struct file_cache *cache);

/* This one may wait for the file system. NULL, with errno set, if there is no such file. */
struct mapped_file *file_cache_get_path(struct file_cache *cache, struct root *root,
					const char *path);

/* Whether `map` is of this file. */
bool mapped_file_matches(const struct mapped_file *file, const struct map_report *map);

/* For one thread: unpins the files that nobody holds, and forgets the oldest of them. */
void file_cache_sweep(struct file_cache *cache, uint64_t now_ns);
