/* The life of each process as a slice, named by its command line. */
#pragma once

#include "base/idmap.h"
#include "export/perfetto.h"

/* A zeroed one is empty. */
struct process_lives {
	VEC(struct process_life) lives;
	struct idmap by_key;
};

/* For each event that all modes share. */
void process_lives_note(struct process_lives *lives, const struct trace_reader *reader,
			const struct trace_event *event);

/* After the pass. */
void process_lives_write(const struct process_lives *lives, struct perfetto *perfetto,
			 const struct source *source);
void process_lives_clear(struct process_lives *lives);
