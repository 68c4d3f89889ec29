/*
 * The files that a capture probes or has probed. A file that no target uses any more is let go:
 * its descriptors are closed and its code is freed, and only the names of its functions stay. If
 * the same file comes back, it takes up its old entry, and its functions keep their numbers.
 */
#pragma once

#include "probes/tracked_file.h"

struct file_table {
	struct probe_context *context;
	VEC(struct tracked_file *) live, released;
	struct idmap by_id; /* the live ones, by the id of each mapped file that stands for them */
	int targets_fd;	    /* the kernel's map */
	bool is_searching;  /* for strangers */
	uint64_t stranger_hits, search_after_ns;
};

/* For a background thread: completes a file whose `probed.file`, `code` and `functions` are set. */
void tracked_file_describe(struct tracked_file *file);
void tracked_file_free(struct tracked_file *file);

void file_table_clear(struct file_table *table);

static inline struct tracked_file *file_table_find(const struct file_table *table,
						   const struct mapped_file *file)
{
	return idmap_get_pointer(&table->by_id, mapped_file_id(file));
}

/* Takes the file. Its entry may be one that was there already; NULL if the mode refuses it. */
struct tracked_file *file_table_add(struct file_table *table, struct tracked_file *file,
				    int *result, struct error *error);

/* It must have no users, and its lease must not be on its way. */
void file_table_release(struct file_table *table, struct tracked_file *file);

/* Has the strangers of those files looked for whose scope depends on them, if that is due. */
void file_table_watch_strangers(struct file_table *table);
