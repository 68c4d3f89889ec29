#include "options/expression.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

#include <ctype.h>

#define MAX_NUMBER (1 << 24)
#define MAX_ARGUMENT 99

static void skip_spaces(const char **at)
{
	*at += strspn(*at, " \t");
}

static bool take(const char **at, const char *token)
{
	const char *rest;

	skip_spaces(at);
	rest = text_after(*at, token);
	*at = rest ?: *at;
	return rest;
}

/* Go and Rust allow letters beyond ASCII. NULL if no word is there. */
static char *take_word(const char **at, const char *also)
{
	const char *start;

	skip_spaces(at);
	start = *at;
	while (**at && (isalnum((uint8_t) * *at) || (uint8_t) * *at >= 0x80 || strchr(also, **at)))
		++*at;
	return *at > start ? xstrndup(start, *at - start) : NULL;
}

static int expected(const char *what, const char *at, struct error *error)
{
	if (!*at)
		return error_set(error, EINVAL, "expected %s at its end", what);
	return error_set(error, EINVAL, "expected %s at '%.20s'", what, at);
}

static bool starts_number(const char **at)
{
	skip_spaces(at);
	return isdigit((uint8_t) * *at);
}

static int take_number(const char **at, uint32_t *out, struct error *error)
{
	unsigned long number;
	char *end;

	if (!starts_number(at))
		return expected("a number", *at, error);
	number = strtoul(*at, &end, text_after(*at, "0x") ? 16 : 10);
	if (number > MAX_NUMBER)
		return error_set(error, EINVAL, "an offset or index may be up to %d", MAX_NUMBER);
	*at = end;
	*out = number;
	return 0;
}

/* 1 if there is a step, and 0 if there is none. */
static int take_step(const char **at, struct expression_step *step, struct error *error)
{
	if (take(at, "[")) {
		step->kind = STEP_INDEX;
		return take_number(at, &step->number, error)
			       ?: take(at, "]") ? 1
						: expected("]", *at, error);
	}
	if (!take(at, "->") && !take(at, "."))
		return 0;
	if (starts_number(at)) {
		step->kind = STEP_NUMBER;
		return take_number(at, &step->number, error) ?: 1;
	}
	step->field = take_word(at, "_$");
	return step->field ? 1 : expected("a field", *at, error);
}

static int take_expression(const char **at, struct expression *out, struct error *error)
{
	if (starts_number(at) || !(out->root = take_word(at, "_$")))
		return expected("arg0, result or a parameter's name", *at, error);
	for (;;) {
		struct expression_step step = { 0 };
		int r = take_step(at, &step, error);

		if (r <= 0)
			return r;
		vec_push(&out->steps, step);
		if (out->steps.count > EXPRESSION_MAX_STEPS)
			return error_set(error, EINVAL, "the most is %d fields in a row",
					 EXPRESSION_MAX_STEPS);
	}
}

static void expression_clear(struct expression *expression)
{
	vec_foreach(step, &expression->steps)
		free(step->field);
	vec_free(&expression->steps);
	free(TAKE(expression->root));
}

int expression_argument(const struct expression *expression)
{
	const char *digits = text_after(expression->root, "arg");

	if (!digits || !*digits || digits[strspn(digits, "0123456789")])
		return -1;
	return MIN(strtoul(digits, NULL, 10), MAX_ARGUMENT);
}

bool expression_is_of_result(const struct expression *expression)
{
	return expression->root && streq(expression->root, "result");
}

static int take_length(const char **at, struct value_option *out, struct error *error)
{
	if (!starts_number(at))
		return take_expression(at, &out->length, error);
	if (take_number(at, &out->max_length, NULL) < 0 || !out->max_length ||
	    out->max_length > EXPRESSION_MAX_LENGTH)
		return error_set(error, EINVAL, "a length is from 1 to %d", EXPRESSION_MAX_LENGTH);
	return 0;
}

static int set_conversion(const char *name, struct value_option *out, struct error *error)
{
	static const char *const widths[] = { "8", "16", "32", "64" };

	out->is_text = streq(name, "str");
	out->is_signed = *name == 'i';
	for (size_t i = 0; i < ARRAY_SIZE(widths) && strchr("iu", *name); i++)
		if (streq(name + 1, widths[i]))
			out->bits = 8 << i;
	if (out->is_text || out->bits)
		return 0;
	return error_set(error, EINVAL,
			 "there is no %.20s(); there are str(), i8() to i64() and u8() to u64()",
			 name);
}

static int take_value(const char **at, struct value_option *out, struct error *error)
{
	const char *start = *at;
	AUTO_FREE char *function = take_word(at, "_");
	int r;

	if (!function || !take(at, "(")) {
		*at = start;
		return take_expression(at, &out->value, error);
	}
	r = set_conversion(function, out, error) ?: take_expression(at, &out->value, error);
	if (r == 0 && out->is_text && take(at, ","))
		r = take_length(at, out, error);
	return r ?: take(at, ")") ? 0 : expected(")", *at, error);
}

static int take_name(const char **at, char **name, const char *form, struct error *error)
{
	*name = take_word(at, "_-.");
	if (!*name || !take(at, "="))
		return error_set(error, EINVAL,
				 "expected %s, with only letters, digits and _-. in NAME", form);
	if (strlen(*name) > EXPRESSION_MAX_NAME)
		return error_set(error, EINVAL, "a name may have %d bytes", EXPRESSION_MAX_NAME);
	return 0;
}

/* NULL if there is nothing but spaces. */
static char *trimmed(const char *text, size_t length)
{
	while (length && strchr(" \t", text[length - 1]))
		length--;
	while (length && strchr(" \t", *text))
		text++, length--;
	return length ? xstrndup(text, length) : NULL;
}

int value_option_parse(const char *text, struct value_option *out, struct error *error)
{
	const char *at = text;
	int r;

	*out = (struct value_option){ .text = xstrdup(text) };
	r = take_name(&at, &out->name, "NAME=EXPRESSION", error) ?: take_value(&at, out, error);
	if (r == 0 && take(&at, "@")) {
		out->glob = trimmed(at, strlen(at));
		r = out->glob ? 0 : expected("a glob", "", error);
	} else if (r == 0 && *at) {
		r = expected("a field or @GLOB", at, error);
	}
	if (r < 0)
		value_option_clear(out);
	return r;
}

void value_option_clear(struct value_option *option)
{
	expression_clear(&option->value);
	expression_clear(&option->length);
	free(option->text);
	free(option->name);
	free(option->glob);
	*option = (struct value_option){ 0 };
}

int span_option_parse(const char *text, struct span_option *out, struct error *error)
{
	const char *dots;
	int r;

	*out = (struct span_option){ 0 };
	r = take_name(&text, &out->name, "NAME=START..END", error);
	dots = strstr(text, "..");
	if (r == 0 && dots) {
		out->start = trimmed(text, dots - text);
		out->end = trimmed(dots + 2, strlen(dots + 2));
	}
	if (r == 0 && (!out->start || !out->end))
		r = error_set(error, EINVAL,
			      "expected NAME=START..END, with two dots between probes");
	if (r < 0)
		span_option_clear(out);
	return r;
}

void span_option_clear(struct span_option *option)
{
	free(option->name);
	free(option->start);
	free(option->end);
	*option = (struct span_option){ 0 };
}
