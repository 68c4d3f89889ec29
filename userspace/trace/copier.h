/*
 * Copies a reader's events into a new trace. Definitions are copied at their first use, and again
 * in each generation of the writer. Unlike a capture, a copy can wait for the disk, and so loses
 * nothing.
 */
#pragma once

#include "base/vec.h"
#include "trace/reader.h"
#include "trace/writer.h"

/* Set the first part, and leave the rest zero. */
struct trace_copier {
	struct trace_reader *reader;
	/* Optional. Defines what a reader's id stands for, in place of trace_copier_define(). */
	uint32_t (*define)(void *context, enum trace_definition kind, uint32_t id);
	/* Optional. The writer's ids have become void. */
	void (*forget)(void *context);
	void *context;

	struct trace_writer *writer;
	uint64_t generation, event_count;
	VEC(uint32_t) ids[TRACE_DEF_COUNT];
	uint64_t lost[MODE_COUNT]; /* in the events that were copied */
};

/* Takes `fd`, even on failure. */
int trace_copier_start(struct trace_copier *copier, int fd, const struct trace_header *header,
		       struct error *error);
void trace_copier_clear(struct trace_copier *copier);

/* The writer's id for one of the reader's. */
uint32_t trace_copier_id(struct trace_copier *copier, enum trace_definition kind, uint32_t id);

/* Defines it as it is. */
uint32_t trace_copier_define(struct trace_copier *copier, enum trace_definition kind, uint32_t id);

int trace_copier_write(struct trace_copier *copier, const struct trace_event *event,
		       struct error *error);

/*
 * After the reader's pass. Carries over what the originals lacked in these modes. The copy of files
 * that are torn or damaged gets no end, so that it too reads as incomplete.
 */
int trace_copier_finish(struct trace_copier *copier, uint32_t modes, uint64_t end_ns,
			struct error *error);
