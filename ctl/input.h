/* What the reading commands share: the flags that choose files and events, and opening them. */
#pragma once

#include "analysis/source.h"
#include "ctl/flags.h"

#define DEFAULT_TRACE "tracectl.trace"

struct input {
	struct event_selection selection;
	const char *capture, *state_dir;
};

/* Each is for a struct input: the filters of events, that of frames, --by, and --capture. */
extern const struct flag_table filter_flags, frame_flags, group_flags, stored_capture_flags;
/* The filters without those that would leave out a kind of event. */
extern const struct flag_table subject_flags;

#define INPUT_FLAGS(type)                                                                  \
	{ &filter_flags, offsetof(type, input) }, { &frame_flags, offsetof(type, input) }, \
	{                                                                                  \
		&stored_capture_flags, offsetof(type, input)                               \
	}

/* For a flag that takes times. */
int input_parse_time(const struct flag *flag, const char *text, struct time_bound *bound,
		     struct error *error);

/* The file that an operand names: "-" is standard input. */
const char *input_path(const char *operand);

/*
 * Opens the files that the operands name, or those of --capture, or tracectl.trace. Returns an exit
 * status, having printed any error. `input` must outlive the source.
 */
int input_open(const struct input *input, const struct operands *operands, struct source **out);
int input_open_file(const struct input *input, const char *path, struct source **out);

/* After a pass: warns if the result lacks events that were lost. */
void input_warn_of_losses(const struct source *source);
