/*
 * How the library tells of trouble. A function that fails returns a negative errno and fills in a
 * struct error; one that goes on all the same calls a notifier. Only programs print. Both texts are
 * one line that names the thing, the cause and the remedy, with control characters escaped.
 */
#pragma once

#include "base/macros.h"

#include <errno.h>

struct error {
	char text[768];
};

/* `error` may be NULL, and its old text may be one of the arguments. */
PRINTF_LIKE(2, 3) void error_format(struct error *error, const char *format, ...);

static inline int negative_errno(int code)
{
	if (code > 0)
		return -code;
	return code < 0 ? code : -EIO;
}

/* `return error_set(error, errno, "cannot open %s: %m", path);` takes a code of either sign. */
#define error_set(error, code, ...)                  \
	({                                           \
		int failure_ = negative_errno(code); \
		errno = -failure_;                   \
		error_format(error, __VA_ARGS__);    \
		failure_;                            \
	})

struct notifier {
	void (*warn)(void *context, const char *text);
	void *context;
};

/* Does nothing if `notifier` or its function is NULL. */
PRINTF_LIKE(2, 3) void notify(const struct notifier *notifier, const char *format, ...);
