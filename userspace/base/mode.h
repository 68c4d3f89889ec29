/* The modes by number and name, as options, traces and reports all know them. */
#pragma once

/* Stored in traces: append only. */
enum mode {
	MODE_SAMPLING,
	MODE_CALLS, /* "trace" to users */
	MODE_COVERAGE,
	MODE_GPU,
	MODE_MEMORY,
	MODE_COUNT,
};

#define MODE_BIT(mode) (1u << (mode))

/* Declares `mode`, and runs for each of these MODE_BIT()s. */
#define foreach_mode_in(mode, modes)                               \
	for (int(mode) = mode_next(modes, 0); (mode) < MODE_COUNT; \
	     (mode) = mode_next(modes, (mode) + 1))
#define mode_next(modes, from) __builtin_ctz(((modes) | MODE_BIT(MODE_COUNT)) & -MODE_BIT(from))

/* Those that put uprobes on the target's functions. */
#define PROBE_MODES (MODE_BIT(MODE_CALLS) | MODE_BIT(MODE_COVERAGE))

/* With those that choose functions by themselves. */
#define UPROBE_MODES (PROBE_MODES | MODE_BIT(MODE_MEMORY))

/* All the names, for help texts. */
#define MODE_NAMES(comma) "sampling" comma "trace" comma "coverage" comma "gpu" comma "memory"

/* Ends with NULL. */
extern const char *const mode_names[MODE_COUNT + 1];

const char *mode_name(enum mode mode);

/* The mode of that name, in either case, or -EINVAL. */
int mode_from_name(const char *name);

struct mode_list {
	char text[96];
};

/* The names of some MODE_BIT()s, with `comma` between them and `last` before the last. */
struct mode_list mode_list(unsigned int modes, const char *comma, const char *last);
