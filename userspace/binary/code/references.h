/*
 * What the first instructions of a function refer to. A stripped interpreter has no symbols for its
 * private variables, but a small exported function that uses one tells where it is.
 */
#pragma once

#include "base/vec.h"
#include "binary/elf/binary.h"

enum reference_kind {
	REFERENCE_CALL,	   /* `value` is the callee's address, or 0 if the call is indirect */
	REFERENCE_JUMP,	   /* an unconditional one, to the address `value` */
	REFERENCE_ADDRESS, /* takes the address `value` */
	REFERENCE_GLOBAL,  /* reads or writes at the address `value` */
	REFERENCE_FIELD,   /* reads, writes or takes an address `value` bytes past a register */
	REFERENCE_MEMBER,  /* adds `value` to the register of a call's first argument */
	REFERENCE_THREAD,  /* reads or writes `value` bytes past the thread pointer */
};

struct reference {
	uint64_t value;
	uint8_t kind;
	uint8_t size;	   /* in bytes, of what is read or written */
	bool is_increment; /* it adds 1 to that */
	uint64_t next;	   /* of a call: the address that it returns to */
};

typedef VEC(struct reference) reference_list;

/*
 * Adds those of the `size` bytes at an address of the ELF file, in the order of the code. Accesses
 * to the stack are left out.
 */
void references_find(const struct binary *binary, uint64_t address, size_t size,
		     reference_list *out);

/* Whether the bytes may end with a conditional jump of the long form, and how far that goes. */
bool references_ends_with_branch(const uint8_t *code, size_t size, int64_t *distance);
