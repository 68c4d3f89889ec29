/* Turns calls, ended or still open, into the events of a trace. For the sequencer. */
#pragma once

#include "modes/calls/frames.h"
#include "modes/calls/spans.h"
#include "modes/calls/tallies.h"

struct call_log {
	struct function_table *functions;
	struct frame_table *frames;
	struct tallies *tallies;
	struct value_log *values;
	struct span_table spans;
	struct idmap texts;	   /* string arguments of open calls, by thread and start */
	VEC(void *) preset_states; /* as call_presets */
	/* The calls that were open when the probes went. They wait for their callees' records. */
	open_call_list cut_off;
	struct held_values cut_off_values;
	uint64_t cut_off_ns;
};

void call_log_clear(struct call_log *log);

/* For CALL_EVENT_ENDED and CALL_EVENT_TEXT. */
void call_log_call(struct call_log *log, const struct event_header *event, size_t size);
void call_log_text(struct call_log *log, const struct event_call_text *event);

/*
 * For the control thread. Empties the table of open calls, which the BPF program stopped using at
 * `now_ns`, and hands them to the sequencer.
 */
void call_log_cut_off(struct call_log *log, uint64_t now_ns);

/* Writes those calls as unfinished. All that had ended by then must have been decoded. */
void call_log_write_cut_off(struct call_log *log, enum trace_keep keep);

/* For a snapshot: the calls that were open at `now_ns`, up to which events have been decoded. */
void call_log_write_open(struct call_log *log, uint64_t now_ns);

/* Each function's figures for the current file. With `restart`, the next file counts from zero. */
void call_log_write_sums(struct call_log *log, uint64_t now_ns, bool restart);
