/* The table of capture options, as flags that fill in a setting_list. */
#pragma once

#include "ctl/flags.h"
#include "options/settings.h"

extern const struct flag_table capture_flags[OPTIONS_GROUP_COUNT];

/* Those that make a difference where no trace is kept, but for the target. */
extern const struct flag_table live_capture_flags;

/* For FLAGS(), with the offset of the command's setting_list. */
#define CAPTURE_FLAGS(offset)                                                                    \
	{ &capture_flags[OPTIONS_TARGET], offset }, { &capture_flags[OPTIONS_CAPTURE], offset }, \
		{ &capture_flags[OPTIONS_SAMPLING], offset },                                    \
		{ &capture_flags[OPTIONS_FUNCTIONS], offset },                                   \
		{ &capture_flags[OPTIONS_MEMORY], offset },                                      \
	{                                                                                        \
		&capture_flags[OPTIONS_WRITING], offset                                          \
	}
