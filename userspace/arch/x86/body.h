/*
 * One function's instructions, its cold parts included, with its jumps followed and the depth of
 * the stack at each instruction.
 */
#pragma once

#include "arch/x86/decode.h"
#include "binary/code/sites.h"

#define BODY_MAX_BYTES (8 << 20)
#define BODY_MAX_PARTS 8
#define DEPTH_UNKNOWN INT32_MIN

struct body_part {
	uint64_t start, end;
	size_t first, count; /* its instructions */
};

/* Serves for one function after another, so that its memory is reused. */
struct body {
	const struct image *image;
	struct x86_decoder decoder;

	const struct symbol *symbol;
	bool is_go; /* not so the C functions of a program that uses cgo */
	VEC(struct instruction) instructions; /* the function's first is the first here */
	struct body_part parts[BODY_MAX_PARTS];
	size_t part_count;
	bool has_unknown_jump; /* one that may be a tail call, or may stay in the function */
	bool runs_off_end;     /* into the function that follows */

	/* While decoding. */
	VEC(uint32_t) pending, after_calls, indirect_jumps;
	VEC(uint64_t) tables;
	size_t tables_tried_with; /* this many parts */
	bool has_table;
	int32_t pad_depth;
	const char *problem;
};

/* As body_decode(), but marks as reached only what provably runs. The second adds a landing pad. */
const char *body_decode_reachable(struct body *body, uint64_t address);
const char *body_reach_landing_pad(struct body *body, uint64_t address);

bool body_holds(const struct body *body, uint64_t address);

/* The instruction that starts at `address`, or NULL. */
struct instruction *body_find(const struct body *body, uint64_t address);

/* The one that follows in memory, or NULL. */
struct instruction *body_next(const struct body *body, const struct instruction *instruction);

bool body_operands(const struct body *body, const struct instruction *instruction,
		   struct x86_operands *out);

/* A table holds addresses, or in position-independent code 32-bit distances from itself. */
bool body_read_table(const struct body *body, uint64_t table, size_t width, size_t index,
		     uint64_t *target);

/* Whether the jump's address is computed in the way that a switch statement does it. */
bool body_looks_like_switch(const struct body *body, size_t index, bool has_absolute_table);

/* Whether the frame is given up shortly before the instruction of that index. */
bool body_follows_epilogue(const struct body *body, size_t index);

/* Whether a short jump of another function may lead past `first`, up to `last`. */
bool body_neighbour_jumps_to(const struct body *body, const struct instruction *first,
			     const struct instruction *last);

/* Visits what look like calls and jumps by a 32-bit distance, conditional ones too. */
typedef void (*far_jump_visitor)(void *context, uint64_t source, uint64_t target);
void image_find_far_jumps(const struct image *image, far_jump_visitor visit, void *context);

/* Whether it is a call of a library function that is known not to come back. */
bool body_calls_for_good(const struct body *body, const struct instruction *instruction);

/* Whether the function loads rsp with something that it did not take from rsp itself. */
bool body_switches_stack(const struct body *body);
