/*
 * What each target had mapped at any recent time. The watcher adds to it, the workers look up the
 * time of each stack, and the sequencer drops what no event can need any more. For any thread.
 */
#pragma once

#include "target/jit_file.h"

/* One process's code from `from_ns` until `until_ns`. Holds its own references. */
struct space_span {
	uint64_t from_ns, until_ns;
	struct process *process;
	struct address_space *space;
	struct jit_file *jit;
};

void space_span_release(struct space_span *span);

struct space_history;

/* `files` is borrowed. */
struct space_history *space_history_new(struct file_cache *files);
void space_history_free(struct space_history *history);

void space_history_apply(struct space_history *history, const struct target_change *change);

/*
 * The span at that time, or the oldest if it is before all of them. UINT64_MAX gives the present
 * one of a process that is still a target. False, and an empty span, if there is none.
 */
bool space_history_find(struct space_history *history, pid_t pid, uint64_t time_ns,
			struct space_span *span);

/* All events before `time_ns` have been decoded. */
void space_history_expire(struct space_history *history, uint64_t time_ns);
