/* What the files of this folder share. */
#pragma once

#include "base/idmap.h"
#include "base/intern.h"
#include "objects/file_cache.h"

#include <sys/stat.h>

/* One part of one file. It changes under the cache's `parts_lock`; one that is ready does not. */
struct part_slot {
	struct part_slot *next;
	struct mapped_file *file;
	const struct file_part *part;
	_Atomic enum part_state state;
	struct stored_table *table; /* held while it is ready */
	int result;
	char *failure;
	uint64_t retry_ns; /* 0 unless the cause of the failure may pass */
};

struct mapped_file {
	_Atomic unsigned int references; /* at 0 it stays in the cache, for the next exec */
	struct file_cache *cache;
	uint32_t id;
	char *path;
	struct statx stat;
	/* As mappings report it, which on an overlay is not as stat does. */
	_Atomic uint64_t map_device;

	/* Under the cache's lock, and fixed while there is a reference. */
	int fd;
	struct root *root;
	struct mapped_file *next; /* with the same inode number */
	uint64_t idle_since_ns;

	_Atomic(struct part_slot *) slots;
	_Atomic(char *) build_id;
	struct debug_pins debug_pins;
	_Atomic bool warned;

	/* Its lines are not held, but asked of the store for each use. */
	struct table_key lines_key; /* under `parts_lock`; without a part until the first use */
	_Atomic uint64_t lines_used_ns;
	_Atomic uint64_t no_lines_until_ns;
};

struct file_cache {
	_Atomic unsigned int references; /* the owner's, and one for each load */
	struct object_store *store;
	uint64_t number; /* in the store */
	struct credentials *client;

	pthread_mutex_t lock;
	struct idmap by_inode;
	struct mapped_file *vdso, *compat_vdso;
	uint32_t last_id;
	_Atomic bool released; /* some file has lost its last reference */
	uint64_t next_sweep_ns;

	pthread_mutex_t parts_lock;
	pthread_cond_t part_changed;
	struct idmap stalled_until; /* by device */

	/* Held to call the owner, so that no call comes after file_cache_close(). */
	pthread_mutex_t owner_lock;
	struct file_cache_owner owner;
	struct intern told; /* notices, which each part of a file would repeat */
	_Atomic bool closed;
};

/* For a load, which may outlive the capture. */
struct mapped_file *mapped_file_hold_with_cache(struct mapped_file *file);
void mapped_file_release_with_cache(struct mapped_file *file);

/* For a file that nobody holds: gives its tables back to the store. */
void mapped_file_release_parts(struct mapped_file *file);
/* For a file that nobody holds: closes its descriptors. */
void mapped_file_unpin(struct mapped_file *file);
void mapped_file_destroy(struct mapped_file *file);
