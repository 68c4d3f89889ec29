/* Where to probe a decoded function, and whom it calls. For code.c. */
#pragma once

#include "arch/x86/body.h"
#include "binary/code/code.h"

/* The places that a long jump or call anywhere in the file may lead to, a bit for each byte. */
struct far_targets {
	uint64_t start, size;
	uint8_t *bits;
};

void far_targets_find(const struct image *image, struct far_targets *targets);

/* Fills in the entry sites and their flags. Returns NULL, or why there is no site. */
const char *body_find_entry(const struct body *body, const struct far_targets *targets,
			    bool may_move, struct function_sites *sites);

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

/* Whether it is a call of a library function that is known not to come back. */
bool body_calls_for_good(const struct body *body, const struct instruction *instruction);

/* Once all the rest is known. */
void body_find_early_exits(const struct body *body, struct function_facts *facts);

/* The addresses of the functions that the decoded IFUNC resolver can return. */
size_t body_find_implementations(const struct body *body,
				 uint64_t addresses[CODE_MAX_IMPLEMENTATIONS]);
