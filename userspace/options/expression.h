/* The syntax of --arg 'NAME=EXPRESSION[@GLOB]' and --span 'NAME=START..END'. */
#pragma once

#include "base/error.h"
#include "base/vec.h"

#include <stdbool.h>
#include <stdint.h>

#define EXPRESSION_MAX_NAME 40
#define EXPRESSION_MAX_STEPS 16
#define EXPRESSION_DEFAULT_LENGTH 256
#define EXPRESSION_MAX_LENGTH 1024

enum step_kind {
	STEP_FIELD,  /* .name or ->name */
	STEP_NUMBER, /* .8 or ->8: a byte offset, or a field of a tuple */
	STEP_INDEX,  /* [8] */
};

struct expression_step {
	enum step_kind kind;
	char *field;
	uint32_t number;
};

/* Such as c->argv[0]->ptr. */
struct expression {
	char *root; /* "arg0", "result" or a parameter; NULL for no expression */
	VEC(struct expression_step) steps;
};

/* N if the root is argN; otherwise -1. */
int expression_argument(const struct expression *expression);
bool expression_is_of_result(const struct expression *expression);

/* One --arg. */
struct value_option {
	char *text; /* as it was typed */
	char *name;
	char *glob; /* NULL: for all probes */
	struct expression value;
	/* From i32() and its like: so many bits of it are the number. Otherwise 0. */
	uint8_t bits;
	bool is_signed;
	/* From str(). At most one of the lengths is given. */
	bool is_text;
	uint32_t max_length;
	struct expression length;
};

/* The error says what is wrong with the text, without it. On failure `out` is left empty. */
int value_option_parse(const char *text, struct value_option *out, struct error *error);
void value_option_clear(struct value_option *option);

/* One --span. Its ends are patterns, as for --function. */
struct span_option {
	char *name, *start, *end;
};

int span_option_parse(const char *text, struct span_option *out, struct error *error);
void span_option_clear(struct span_option *option);
