/* A typed object of the program, and the way from it to its parts. Private to binary/. */
#pragma once

#include "binary/values/location.h"
#include "binary/values/types.h"

/* It is `bit_offset` into what lies at `location`. */
struct object {
	struct type_index *index;
	Dwarf_Die type;
	struct location location;
	uint64_t bit_offset;
	uint64_t bit_size; /* 0 unless it is a bit field */
};

enum value_use {
	USE_AS_TYPED, /* a text, if its type is known to be one */
	USE_AS_TEXT,
	USE_AS_NUMBER,
};

/*
 * Takes the steps, and says how to read what they lead to. Fails, naming what there is, if they do
 * not fit the types. What merely cannot be reached gets a path with no bits.
 */
int object_evaluate(struct object object, const struct expression *expression, enum value_use use,
		    struct value_recipe *out, struct error *error);
