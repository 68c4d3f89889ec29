/* Where to probe a function, and whom it calls. Each architecture implements this, for binary/. */
#pragma once

#include "binary/code/code.h"
#include "binary/code/image.h"
#include "binary/code/prologue.h"

/* Holds one decoded function after another. */
struct body;
struct body *body_new(const struct image *image);
void body_free(struct body *body);
DEFINE_CLEANUP(struct body *, body_free)

/* NULL, or why the function that starts at `address` cannot be decoded. */
const char *body_decode(struct body *body, uint64_t address);

/* The places that a long jump or call anywhere in the file may lead to, a bit for each byte. */
struct far_targets {
	uint64_t start, size;
	uint8_t *bits;
};

void far_targets_find(const struct image *image, struct far_targets *targets);

/* Fills in the entry sites and their flags. Returns NULL, or why there is no site. */
const char *body_find_entry(const struct body *body, const struct far_targets *targets,
			    bool may_move, struct function_sites *sites);

/* From the instruction at `address` on. */
void body_follow_prologue(const struct body *body, uint64_t address, uint64_t until,
			  struct prologue *out);

struct callee {
	uint64_t address; /* in this file */
	bool by_jump;
	bool known_clean; /* by its name */
};

/* What a function is by itself, before its callees are looked at. */
struct function_facts {
	struct function_sites sites;
	VEC(struct exit_site) exits, early_exits;
	VEC(struct callee) callees;
	bool unclean;
};

/* Fills in all but the entry sites and the early exits. */
void body_find_facts(const struct body *body, struct function_facts *facts);

/* See code_exits_beyond(). `address` is that of the jump. Leaves `body` as it is. */
void body_find_exits_beyond(const struct body *body, uint64_t address, exit_list *exits);

/* Once all the rest is known. */
void body_find_early_exits(const struct body *body, struct function_facts *facts);

/* The addresses of the functions that the decoded IFUNC resolver can return. */
size_t body_find_implementations(const struct body *body,
				 uint64_t addresses[CODE_MAX_IMPLEMENTATIONS]);

/*
 * Visits what look like direct calls and jumps, with the address after each. The code is not
 * decoded, so most of those that lead to no function's first byte are parts of other instructions.
 */
typedef void (*transfer_visitor)(void *context, uint64_t after, uint64_t target, bool is_call);
void image_find_transfers(const struct image *image, transfer_visitor visit, void *context);

/* Whether a call ends at `address`, and the instruction there can be probed. Leaves `body` as it
 * is. */
bool body_check_return_site(const struct body *body, uint64_t address, bool *emulated);

/* The address of a call that ends at `address` and that the kernel emulates, or 0. Likewise. */
uint64_t body_find_emulated_call(const struct body *body, uint64_t address);

/* Registers are bits, by DWARF's numbers. Whether the function or a callee may write them all. */
bool body_may_write(const struct body *body, uint32_t registers);

/* Some that the code at any `address` reads before it writes them. Leaves `body` as it is. */
uint32_t body_registers_read_from(const struct body *body, uint64_t address);

/* An address where the code changes to another stack by hand, as coroutines do, or may; else 0. */
uint64_t image_find_stack_switch(const struct image *image);
