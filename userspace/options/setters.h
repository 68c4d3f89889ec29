/* How each option's text changes a struct capture_options. Only the table calls these. */
#pragma once

#include "base/error.h"
#include "options/capture_options.h"

#define CLOCK_CHOICES "cpu|wall"
#define SYMBOLS_CHOICES "names|lines"
#define PROBE_SCOPE_CHOICES "auto|process|file"
#define EXITS_CHOICES "auto|safe"
#define GRANULARITY_CHOICES "function|block"
#define SYNC_CHOICES "never|stop|flush"

typedef int option_setter(struct capture_options *options, const char *text, struct error *error);

option_setter set_pids, set_container, set_cgroup, set_unit, set_all, set_no_children;
option_setter set_output, set_modes, set_delay, set_duration, set_symbols, set_label;
option_setter set_frequency, set_clock;
option_setter set_function, set_exclude, set_probe_scope, set_threshold, set_max_overhead,
	set_exits, set_args, set_stacks, set_granularity;
option_setter set_flush, set_flight, set_buffer_size, set_buffer_max, set_grace_period,
	set_no_file_flush, set_triggers, set_sync, set_rotate, set_ring_size, set_workers;
