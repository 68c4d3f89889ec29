/* A file's .eh_frame, compiled into sorted rows. Immutable once loaded. */
#pragma once

#include "binary/elf/binary.h"
#include "bpf/arch/unwind_rule.h"

/* Holds from its offset up to the next row's. */
struct unwind_row {
	uint32_t offset;
	struct unwind_rule rule;
};

struct unwind_table;

/*
 * Where the file has no CFI, rules come from Go's tables or are inferred from the instructions.
 * Code that is not understood is UNWIND_NONE.
 */
int unwind_table_load(struct binary *binary, struct unwind_table **out, struct error *error);
void unwind_table_free(struct unwind_table *table);
DEFINE_CLEANUP(struct unwind_table *, unwind_table_free)

/* For a return address, ask for the byte before it. */
struct unwind_rule unwind_table_find(struct unwind_table *table, uint64_t offset);

/*
 * Visits the rows that cover [start, end) in order. The first is at `start` and none is left out,
 * gaps being UNWIND_NONE.
 */
void unwind_table_visit(struct unwind_table *table, uint64_t start, uint64_t end,
			void (*visit)(void *context, const struct unwind_row *row), void *context);

struct stack_memory {
	bool (*read)(void *context, uint64_t address, uint64_t *value);
	void *context;
};

#define UNWIND_STEP_END 1

/*
 * Steps to the caller by the full CFI at `offset`, as an UNWIND_COMPLEX row needs. Returns 0, or
 * UNWIND_STEP_END if this is a thread's first frame. Fails with -EFAULT if memory cannot be read,
 * and with -EINVAL for a bad rule or one that needs an unknown register.
 */
int unwind_table_step(struct unwind_table *table, uint64_t offset,
		      const struct stack_memory *memory, struct unwind_registers *registers);

/*
 * False if no call instruction ends just before `offset`, so that it is no return address. A file
 * with more than CALL_INDEX_MAX_CODE bytes of code cannot tell, and gives true.
 */
bool unwind_table_may_follow_call(const struct unwind_table *table, uint64_t offset);

size_t unwind_table_memory(const struct unwind_table *table);
