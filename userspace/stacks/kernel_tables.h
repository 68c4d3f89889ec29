/*
 * Gives the kernel's walker its tables, for the code that stacks turn out to pass through. Until it
 * has them it ships the stack, so nothing here is ever needed for a right answer, only for a cheap
 * one.
 */
#pragma once

#include "target/process.h"

struct kernel_tables;

/* The two maps are borrowed. */
struct kernel_tables *kernel_tables_new(int spaces_map, int blocks_map);
void kernel_tables_free(struct kernel_tables *tables);

/* To be told of each change at once: a mapping that is gone must not be walked by. */
void kernel_tables_changed(struct kernel_tables *tables, const struct target_change *change);

/* As of the last change, which may be ahead of the events. NULL for an unknown process. */
const struct address_space *kernel_tables_space(const struct kernel_tables *tables, pid_t pid);

/*
 * For the watcher's thread, since ours may be busy: takes a process's mappings from the kernel.
 * None are given to it again until kernel_tables_resume(), which comes before the changes are
 * fetched.
 */
void kernel_tables_revoke(struct kernel_tables *tables, pid_t pid);
void kernel_tables_resume(struct kernel_tables *tables);

/* A walk has needed this place in a file. `table` is NULL if the file has none. */
void kernel_tables_want_code(struct kernel_tables *tables, const struct mapped_file *file,
			     struct unwind_table *table, uint64_t offset);

/* The kernel could not finish a walk in this process. */
void kernel_tables_want_process(struct kernel_tables *tables, pid_t pid);
