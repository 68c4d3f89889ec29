/* Gets a part of a mapped file from the store, reading it first if nobody has. For a loader. */
#pragma once

#include "objects/file_private.h"

/*
 * Holds the table for the caller, and tells the file's capture of what was noticed while reading
 * it. -ETIMEDOUT if the file system does not answer.
 */
int file_load(struct mapped_file *file, const struct file_part *part, struct stored_table **out,
	      struct error *error);
