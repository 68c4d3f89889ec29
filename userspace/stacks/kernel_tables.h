/*
 * Gives the kernel's walker its tables, for the code that stacks turn out to pass through. Until it
 * has them it ships the stack, so nothing here is ever needed for a right answer, only for a cheap
 * one. For any thread.
 */
#pragma once

#include "bpf/abi/maps.h"
#include "target/space_history.h"

/* Tables go to the kernel, and leave it, this much code at a time. */
#define KERNEL_TABLES_REGION (32 * UNWIND_PAGE)

struct kernel_tables;

/* All three are borrowed. */
struct kernel_tables *kernel_tables_new(int spaces_map, int blocks_map,
					struct space_history *spaces);
void kernel_tables_free(struct kernel_tables *tables);

/* To be told of each change after `spaces`: a mapping that is gone must not be walked by. */
void kernel_tables_changed(struct kernel_tables *tables, const struct target_change *change);

/* A walk has needed this place in a file. */
void kernel_tables_want_code(struct kernel_tables *tables, const struct mapped_file *file,
			     struct unwind_table *table, uint64_t offset);

/* The kernel could not finish a walk in this process. */
void kernel_tables_want_process(struct kernel_tables *tables, pid_t pid);
