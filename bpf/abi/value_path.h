/*
 * How a BPF program gets a number out of a thread's registers and memory. USDT notes, DWARF and the
 * fields of an --arg all compile to this. For `request->headers->count` it takes the register of
 * `request`, loads the pointer at the offset of `headers`, and loads the int at that of `count`.
 */
#pragma once

#include <linux/types.h>

#define VALUE_MAX_LOADS 8
#define VALUE_RESULTS 12

/* Registers have DWARF's numbers. At a system call, 0 to 5 are its arguments. */
enum {
	VALUE_RESULT = 19, /* from here on, the first registers as they are at the return */
	VALUE_ZERO = VALUE_RESULT + VALUE_RESULTS,
	VALUE_REGISTERS,
};

/* In this order: base + (index << scale); the loads; + offset; the bits from `shift` on. */
struct value_path {
	__s64 offset;
	__s32 loads[VALUE_MAX_LOADS]; /* each takes the pointer at so many bytes from the last */
	__u8 base, index, scale;
	__u8 load_count;
	__u8 last_size; /* of the last load, in bytes */
	__u8 shift;
	__u8 bits; /* 0: there is no way to the value */
	__u8 is_signed;
};
