/*
 * The kinds of value that options and configuration keys take. Each returns -EINVAL with an error
 * that says what was expected, for the caller to put after the option's name and the text.
 */
#pragma once

#include "base/clock.h"
#include "base/error.h"
#include "options/capture_options.h"

#define VALUE_MAX_DURATION (3650 * (86400 * NS_PER_SEC))

int value_number(const char *text, uint32_t min, uint32_t max, uint32_t *out, struct error *error);
int value_duration(const char *text, uint64_t min, uint64_t *out, struct error *error);
int value_size(const char *text, uint64_t min, uint64_t max, uint64_t *out, struct error *error);

/* yes, true, on or 1, and their opposites, in either case. */
int value_boolean(const char *text, bool *out, struct error *error);

/* The place of `text`, in either case, among `choices` such as "cpu|wall". */
int value_choice(const char *text, const char *choices, unsigned int *out, struct error *error);

/* Calls `set` on each part between commas, without the spaces around it. */
int value_list(const char *text, int (*set)(struct capture_options *, const char *, struct error *),
	       struct capture_options *options, struct error *error);

/* What follows "KEY=" in `text`, in either case and with any spaces around the sign, or NULL. */
const char *value_after_key(const char *text, const char *key);
