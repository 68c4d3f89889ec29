/* Named groups of functions, as in `--function @hip`, whose arguments tracectl understands. */
#pragma once

#include "modes/mode.h"

/* One recorded call of a preset's function. */
struct preset_call {
	const struct mode_host *host;
	uint32_t tid;
	const char *symbol;	   /* mangled */
	const char *text;	   /* the first argument, if it was wanted and could be read */
	struct trace_event *event; /* with arguments and result; written after annotate() */
	void **state;	 /* the preset's own, for the capture; NULL at first and after a pause */
	char label[512]; /* room for the event's label */
};

struct call_preset {
	const char *name;	     /* with its @ */
	const char *const *patterns; /* as for --function; ends with NULL */
	/* Whether a function that was chosen, by whatever pattern, is one of this preset's. */
	bool (*covers)(const char *path, const char *symbol);
	/* Optional. Whether its first argument is a string to read. All such calls are recorded. */
	bool (*wants_text)(const char *symbol);
	/* Optional. Whether it is known to be clean, where code_is_clean() cannot tell. */
	bool (*never_unwinds)(const char *symbol);
	/* Optional. On the control thread: has the files read that annotate() will need. */
	void (*changed)(const struct mode_host *host, const struct target_change *change);
	/* On the sequencer. */
	void (*annotate)(struct preset_call *call);
	/* Frees the state, if annotate() makes one. */
	void (*forget)(void *state);
};

/* Ends with NULL. */
extern const struct call_preset *const call_presets[];
