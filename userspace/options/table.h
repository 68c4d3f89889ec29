/*
 * Every capture option, declared once. The flags, --help, the bus, the configuration file, the
 * manual and the shell completions all come from this table.
 */
#pragma once

#include "base/error.h"
#include "options/capture_options.h"

#define OPTION_MAX_PIDS 200 /* their descriptors fit in one bus message */
#define OPTION_MAX_LABELS 64
#define OPTION_MAX_VALUES 32
#define OPTION_MAX_SPANS 16
#define OPTION_MAX_FREQUENCY 100000
#define OPTION_MAX_PAGE_SAMPLING 65536
#define OPTION_MAX_WORKERS 256
#define OPTION_MIN_RING 4096
#define OPTION_MAX_RING (UINT64_C(1) << 30)

enum option_group {
	OPTIONS_TARGET,
	OPTIONS_CAPTURE,
	OPTIONS_SAMPLING,
	OPTIONS_FUNCTIONS,
	OPTIONS_MEMORY,
	OPTIONS_WRITING,
	OPTIONS_GROUP_COUNT,
};

enum option_kind {
	OPTION_SWITCH,	 /* bool */
	OPTION_STRINGS,	 /* string_list */
	OPTION_CHOICE,	 /* an enum in the order of the choices in `value` */
	OPTION_NUMBER,	 /* uint32_t */
	OPTION_SIZE,	 /* uint64_t */
	OPTION_DURATION, /* uint64_t; it takes no `max` */
};

struct option_field {
	enum option_kind kind;
	size_t offset; /* in struct capture_options */
	uint64_t min, max;
};

typedef int option_setter(struct capture_options *options, const char *text, struct error *error);

struct option_spec {
	const char *name;
	const char *value; /* what help calls it; NULL for a switch; "a|b" if it is one of those */
	const char *hints; /* "a b c", for completions; may be NULL */
	const char *initial; /* the default, as it would be typed */
	const char *usual;   /* the default in words, where it depends on other options */
	const char *help;
	enum option_group group;
	uint32_t modes; /* it needs one of these; 0: any */
	char letter;
	bool repeatable;
	/* What it does: one of these three. */
	enum target_kind target;
	struct option_field field;
	option_setter *set;
};

/* Ends with an entry that has no name. */
extern const struct option_spec option_table[];

#define option_foreach(spec) \
	for (const struct option_spec *(spec) = option_table; (spec)->name; (spec)++)

/* The default for people to read, or NULL. */
static inline const char *option_default(const struct option_spec *spec)
{
	return spec->usual ? spec->usual : spec->initial;
}

/* By its exact name, without dashes in front; NULL if there is none. */
const struct option_spec *option_find(const char *name);

/* The option that `name` is most likely a slip for, or NULL. */
const char *option_nearest(const char *name);
