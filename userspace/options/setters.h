/* How each option's text changes a struct capture_options. Private to options/. */
#pragma once

#include "options/table.h"

/* `text` is NULL for a switch. The error says what is wrong with the text, without it. */
int option_set(const struct option_spec *spec, struct capture_options *options, const char *text,
	       struct error *error);

/* For the table: the options that are more than a value in a field. */
option_setter set_pids, set_output, set_modes, set_label, set_max_overhead, set_flush, set_flight,
	set_triggers, set_rotate, set_ring_size, set_function, set_value, set_span;
