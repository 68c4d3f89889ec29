/*
 * A saved capture: what the kernel wrote to the rings, and the changes that the watcher told of.
 * save.c makes one from a real capture. It is a run of entries, each a head and a body, in the
 * machine's own byte order, and must be made again when the events of bpf/abi change.
 */
#pragma once

#include "bpf/abi/events.h"
#include "objects/file_cache.h"
#include "target/process.h"

struct saved_head {
	uint64_t time_ns;
	uint32_t is_change;
	uint32_t size; /* of the body: an event, or a struct saved_change */
};

struct saved_mapping {
	uint64_t start, end, offset, since;
	uint32_t kind, was_replaced;
	char path[96]; /* relative, if it is under the folder in which it was saved */
};

struct saved_change {
	uint64_t serial, version;
	uint32_t kind, pid, tid;
	int32_t new_mapping; /* an index, or -1 */
	char name[TASK_NAME_SIZE];
	struct saved_mapping mappings[];
};

struct recording {
	char *bytes;
	VEC(const struct saved_head *) entries; /* by time */
};

/* Exits if it cannot. */
struct recording recording_load(const char *path);
void recording_clear(struct recording *recording);

/* The change as if it happened now to `process`. A file that is absent becomes anonymous memory. */
struct target_change recording_change(const struct saved_head *entry, struct process *process,
				      struct file_cache *files);
