/* The modes by number and name, as options, traces and reports all know them. */
#pragma once

/* Stored in traces: append only. */
enum mode {
	MODE_SAMPLING,
	MODE_CALLS, /* "trace" to users */
	MODE_COVERAGE,
	MODE_GPU,
	MODE_COUNT,
};

#define MODE_BIT(mode) (1u << (mode))

/* Ends with NULL. */
extern const char *const mode_names[MODE_COUNT + 1];

const char *mode_name(enum mode mode);

/* The mode of that name, in either case, or -EINVAL. */
int mode_from_name(const char *name);
