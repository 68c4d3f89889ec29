/* How to read one value at a probe, and what it is. */
#pragma once

#include "bpf/abi/value_path.h"
#include "options/expression.h"

enum value_format {
	FORMAT_WORD,	      /* of no known type: a signed number, or an address */
	FORMAT_UNSIGNED_WORD, /* an unsigned one, or an address */
	FORMAT_SIGNED,
	FORMAT_UNSIGNED,
	FORMAT_POINTER,
	FORMAT_BOOL,
	FORMAT_REAL,
	/* For the rest, the path gives the address of a text. */
	FORMAT_STRING,
	FORMAT_COUNTED,
};

struct enumerator {
	uint64_t value;
	char *name;
};

struct value_recipe {
	struct value_path path;
	struct value_path length; /* of FORMAT_COUNTED */
	enum value_format format;
	uint64_t capacity; /* of a FORMAT_STRING that is an array; or 0 */
	VEC(struct enumerator) enumerators;
};

void recipe_clear(struct value_recipe *recipe);

/* Goes on to what a word points to, by steps that need no type: offsets and indexes. */
int recipe_follow_untyped(struct value_recipe *recipe, const struct expression_step *steps,
			  size_t count, struct error *error);

/* A register plus a constant. */
static inline struct value_path path_from(uint8_t base, int64_t offset)
{
	return (struct value_path){
		.offset = offset, .base = base, .index = VALUE_ZERO, .bits = 64
	};
}

/* What is `offset` bytes past the address that a path gives. It has no bits if that is too far. */
struct value_path path_load(struct value_path address, int64_t offset, unsigned int size);

/* Some of its bits. It has none if they are not all there. */
struct value_path path_part(struct value_path path, uint64_t shift, uint64_t bits, bool is_signed);

/* A bit for each register that it reads. */
static inline uint32_t path_registers(const struct value_path *path)
{
	return path->bits ? 1u << path->base | 1u << path->index : 0;
}
