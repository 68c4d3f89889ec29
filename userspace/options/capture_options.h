/*
 * What a capture is asked to do. One table fills this in, from flags, the bus or a configuration
 * file.
 */
#pragma once

#include "base/mode.h"
#include "base/vec.h"
#include "options/expression.h"
#include "options/flush.h"

#include <sys/types.h>

enum target_kind {
	TARGET_NONE,
	TARGET_PIDS,
	TARGET_COMMAND,
	TARGET_CGROUP,
	TARGET_CONTAINER,
	TARGET_POD,
	TARGET_UNIT,
	TARGET_ALL,
};

enum sample_clock {
	SAMPLE_CLOCK_CPU,
	SAMPLE_CLOCK_WALL,
};

enum command_lines {
	COMMAND_LINES_ON,
	COMMAND_LINES_OFF,
};

enum symbol_detail {
	SYMBOLS_NAMES,
	SYMBOLS_LINES,
};

enum exit_policy {
	EXITS_AUTO,
	EXITS_SAFE,
};

enum probe_scope {
	PROBE_SCOPE_AUTO,
	PROBE_SCOPE_PROCESS,
	PROBE_SCOPE_FILE,
};

enum granularity {
	GRANULARITY_FUNCTION,
	GRANULARITY_BLOCK,
};

enum heap_choice {
	HEAP_ON,
	HEAP_OFF,
};

struct trigger_options {
	uint64_t slow_ns; /* 0: off */
	bool crash, gpu_fault, oom;
};

typedef VEC(char *) string_list;

/* Owns its strings. Once validated, every default is filled in. */
struct capture_options {
	enum target_kind target;
	VEC(pid_t) pids;
	char *target_name; /* of the cgroup, container, pod or unit */
	bool no_children;

	char *output;			/* NULL: the program's default */
	uint32_t modes;			/* MODE_BIT()s */
	uint64_t delay_ns, duration_ns; /* 0: none */
	string_list labels;		/* KEY=VALUE */
	enum command_lines command_lines;
	bool explain;
	bool keeps_short_waits; /* and not only those that are sampled */

	uint32_t frequency;
	uint64_t sample_period_ns; /* 0 if nothing is sampled */
	enum sample_clock clock;
	enum symbol_detail symbols;

	/* The patterns of --function by their kinds, and with their prefixes. */
	string_list functions, usdt_probes, system_calls;
	string_list excludes;
	VEC(struct value_option) values;
	VEC(struct span_option) spans;
	uint64_t threshold_ns;
	double max_overhead; /* percent; 0: off */
	enum probe_scope probe_scope;
	enum exit_policy exits;
	bool args, stacks;
	enum granularity granularity;

	enum heap_choice heap;
	uint32_t page_sampling; /* a power of two */

	struct flush_options flush;
	uint64_t grace_period_ns;
	struct trigger_options trigger;
	uint64_t rotate_ns, rotate_size; /* 0: not by this */

	uint64_t ring_size; /* 0: by mode and CPUs */
	uint32_t workers;   /* 0: by CPUs */
};

static inline bool capture_rotates(const struct capture_options *options)
{
	return options->rotate_ns || options->rotate_size;
}
