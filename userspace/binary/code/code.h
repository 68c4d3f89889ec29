/*
 * The machine code of a file, decoded for probing: where a function can be caught entering and
 * leaving, and whether its return address may be touched. Holds a copy of the code, and decodes a
 * function when it is first asked for. For one thread at a time.
 */
#pragma once

#include "base/vec.h"
#include "binary/symbols/symbols.h"

#define CODE_ALL_ARGUMENTS 0x3f
#define CODE_MAX_ABOVE 8184

/* Runs once per call, while the stack pointer still points at the return address. */
struct entry_site {
	uint64_t offset;
	bool emulated;	/* by the kernel; otherwise single-stepped, at ten times the cost */
	uint8_t intact; /* bit N: the register of integer argument N still holds it */
	/* What the function has done by then: registers by DWARF's numbers, and any memory. */
	uint16_t written;
	bool has_stored;
};

enum exit_kind {
	EXIT_RETURN,
	EXIT_JUMP,	  /* a tail call, direct or not: the result is not known yet */
	EXIT_CONDITIONAL, /* a tail call if `condition` holds; otherwise the function goes on */
	EXIT_CONDITIONAL_RETURN, /* likewise a return; only among early exits */
};

/* May be the entry site as well. */
struct exit_site {
	uint64_t offset;
	uint64_t target;  /* the function of this file that a direct tail call reaches, or 0 */
	const char *name; /* of the function that a tail call goes to, if that is known */
	uint8_t kind;
	uint8_t condition; /* for probe_condition_holds() of bpf/lib/probe.bpf.h */
	bool emulated;
	/* The return address is this many bytes above the stack or frame pointer. 0 unless early.
	 */
	uint16_t above;
	bool from_frame;
};

struct exit_sites {
	const struct exit_site *items;
	uint32_t count;
};

enum function_flags {
	/* No loop, call, tail jump, system call or repeated instruction: it cannot take long. */
	FUNCTION_STRAIGHT_LEAF = 1 << 0,
	/* It reads its return address, or tail-calls what does: never give it a return probe. */
	FUNCTION_NEEDS_RETURN_ADDRESS = 1 << 1,
	/*
	 * A loop starts at its first byte, so no site runs just once. Probe its own exits, and take
	 * a hit at the stack pointer of its open call for the same call.
	 */
	FUNCTION_ENTRY_REPEATS = 1 << 2,
	/* The kernel refuses to probe one of its exits, so only a return probe can time it. */
	FUNCTION_EXITS_UNKNOWN = 1 << 3,
	/* Go code: its stack moves, and the goroutine is in a register. */
	FUNCTION_GO = 1 << 4,
	/* It calls itself, directly or through one other function. */
	FUNCTION_RECURSIVE = 1 << 5,
	/* Its tail calls may lead back to it. */
	FUNCTION_JUMPS_IN_CIRCLE = 1 << 6,
};

struct function_sites {
	const char *skip; /* why its calls cannot be timed, and then the rest is void; or NULL */
	uint32_t flags;
	struct entry_site entry;	   /* the cheapest */
	struct entry_site entry_with_args; /* the cheapest with the most arguments intact */
	struct entry_site first_entry;	   /* the earliest */
	struct exit_sites exits;	   /* of its cold parts too; none if it never returns */
	/*
	 * A cheaper set to probe in place of those, or none. Some of these lie a few instructions
	 * before a return, where neither the result nor the caller's registers are in place yet.
	 */
	struct exit_sites early_exits;
};

struct call_graph;
struct code;
struct image;

/* Under TRACECTL_PROBE_SITES=first-byte, entries stay where other tools put them, to compare. */
int code_load(struct binary *binary, struct code **out, struct error *error);
void code_free(struct code *code);
DEFINE_CLEANUP(struct code *, code_free)

size_t code_memory(const struct code *code);

/* From the moment that `*flag` is set, functions are skipped instead of being decoded. */
void code_abandon_when(struct code *code, const _Atomic bool *flag);

/* Decodes these functions now, on several threads if they are many. Only ever saves time. */
void code_decode_ahead(struct code *code, const uint64_t *offsets, size_t count);

/* Of the function that starts at `offset`. Never NULL; lives as long as `code`. */
const struct function_sites *code_sites(struct code *code, uint64_t offset);

/*
 * Whether all that the function can call is known, and none of it throws, unwinds or switches
 * stacks. Such a function can take a return probe in any process.
 */
bool code_is_clean(struct code *code, uint64_t offset);

typedef VEC(struct exit_site) exit_list;

/*
 * For a tail call whose `target` is not known: where its code leaves in turn, found by following
 * jumps through the PLT and through code that has no symbol. A jump to a function of this file has
 * a `target`, even if the loader could bind it to another's. The caller frees the list.
 */
exit_list code_exits_beyond(const struct code *code, const struct exit_site *exit);

/* Made at the first need, which takes a scan of all the code. Lives as long as `code`. */
const struct call_graph *code_call_graph(struct code *code);

/* Whether a call returns to `offset`, and a probe can go there. */
bool code_is_return_site(const struct code *code, uint64_t offset, bool *emulated);

/* The offset of the call that returns to `offset`, if a probe on it needs no step; or else 0. */
uint64_t code_emulated_call(const struct code *code, uint64_t offset);

/*
 * Whether the function is seen to return something in those registers, which are bits by DWARF's
 * numbers: a caller uses them, or it is only called through pointers and so keeps the convention.
 */
bool code_delivers_result(struct code *code, uint64_t offset, uint32_t registers);

#define CODE_MAX_IMPLEMENTATIONS 32

/* The functions of this file that the IFUNC resolver at `offset` can pick. Returns how many. */
size_t code_implementations(struct code *code, uint64_t offset,
			    uint64_t offsets[CODE_MAX_IMPLEMENTATIONS]);

/* Whether the symbol is no function, but a cold part of one. */
bool code_is_part(const struct code *code, const struct symbol *symbol);

/* They live as long as `code`. */
const struct symbols *code_symbols(const struct code *code);
bool code_keeps_first_bytes(const struct code *code);

/* For the rest of binary/. */
const struct image *code_image(const struct code *code);
