/* What mapped_file.c and file_cache.c share. */
#pragma once

#include "base/idmap.h"
#include "base/intern.h"
#include "base/vec.h"
#include "objects/file_cache.h"

#include <pthread.h>

struct loaded_part {
	const struct file_part *part;
	void *data; /* NULL if it failed */
	struct error *failure;
	uint64_t retry_ns; /* 0 unless the cause of the failure may pass */
};

struct mapped_file {
	_Atomic unsigned int references; /* at 0 it stays in the cache, for the next exec */
	struct file_cache *cache;
	uint32_t id;
	char *path;
	struct statx stat;
	_Atomic uint64_t
		map_device; /* as mappings report it, which on an overlay is not as stat does */

	/* Under the cache's lock, and fixed while there is a reference. */
	int fd;
	struct root *root;
	struct mapped_file *next; /* with the same inode number */
	uint64_t idle_since_ns;

	/* For the capture's thread. */
	VEC(struct loaded_part) parts;
	char build_id[BUILD_ID_TEXT_SIZE];
	bool warned;
};

struct file_cache {
	pthread_mutex_t lock;
	struct idmap by_inode;
	struct mapped_file *vdso;
	uint32_t last_id;
	_Atomic bool released; /* some file has lost its last reference */

	/* For the capture's thread. */
	const struct credentials *client;
	const struct notifier *notifier;
	struct meanwhile meanwhile;
	struct idmap stalled_until; /* by device */
	struct intern told;	    /* notices, which each part of a file would repeat */
	uint64_t next_sweep_ns;
};

void mapped_file_destroy(struct mapped_file *file);
size_t mapped_file_memory(const struct mapped_file *file);
