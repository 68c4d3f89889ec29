/*
 * Encodes events into the buffer queue, from where the flush policy moves them to the file. One
 * thread calls these functions, and none of them waits for the disk: the writer's own thread does
 * that.
 *
 * Definitions are interned, and their ids hold for one generation. The writer starts a new
 * generation to keep its memory bounded and each file self-contained, but only inside
 * trace_writer_tick() and trace_writer_rotate(). Whoever caches ids drops them when
 * trace_writer_generation() changes.
 */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"
#include "options/flush.h"
#include "trace/kept_definition.h"

struct trace_writer;

/* Takes `fd`, which is -1 under no_file_flush, even on failure. Copies the rest. */
int trace_writer_new(int fd, const struct trace_header *header, const struct flush_options *flush,
		     struct trace_writer **out, struct error *error);

/*
 * Abandons what is not written yet, and waits no more than a second or two for a stalled disk.
 * Requests that are still open are answered from here, with -ECANCELED.
 */
void trace_writer_free(struct trace_writer *writer);
DEFINE_CLEANUP(struct trace_writer *, trace_writer_free)

/* Leaves a capture's setting up out of the first file's time. Before the first tick only. */
void trace_writer_start_later(struct trace_writer *writer, uint64_t start_ns);

/* Never 0. For any thread. */
uint64_t trace_writer_generation(const struct trace_writer *writer);

/* Texts may be NULL, and are copied. */
uint32_t trace_define_object(struct trace_writer *writer, const struct trace_object *object);
uint32_t trace_define_function(struct trace_writer *writer, const struct trace_function *function);
uint32_t trace_define_frame(struct trace_writer *writer, const struct trace_frame *frame);
uint32_t trace_define_process(struct trace_writer *writer, const struct trace_process *process);
uint32_t trace_define_thread(struct trace_writer *writer, const struct trace_thread *thread);

/* `frames` are outermost first. */
uint32_t trace_define_stack(struct trace_writer *writer, const uint32_t *frames, size_t count,
			    enum trace_partial partial);

/*
 * Copies a definition, for the caller to free, so that it can be defined again in any later
 * generation. It may not be a stack, nor have a ticket. NULL stands for the id 0.
 */
struct kept_definition *trace_keep_definition(const struct trace_writer *writer,
					      enum trace_definition kind, uint32_t id);
uint32_t trace_define_kept(struct trace_writer *writer, const struct kept_definition *kept);

/*
 * Late names. A frame or function whose source is still being looked up is defined with what is
 * known of it and a ticket, and the ticket is answered once the rest is known. A ticket holds
 * through all generations until then. Files and flushes are not complete before their tickets are.
 */
uint32_t trace_new_ticket(struct trace_writer *writer);

struct trace_answer {
	enum trace_late kind;
	uint32_t ticket;
	bool interim; /* it may be answered again */
	/*
	 * Defines the stack or function, and returns its id. It is called for each file that needs
	 * it. NULL leaves the definitions that have the ticket as they are.
	 */
	uint32_t (*define)(void *context);
	void *context;
};

void trace_answer_ticket(struct trace_writer *writer, const struct trace_answer *answer);

size_t trace_writer_open_tickets(const struct trace_writer *writer);

/* What happens to an event after it is written. */
enum trace_keep {
	/* Goes through the queue. If the disk is too slow it is counted as lost. */
	TRACE_QUEUED,
	/* Is never overwritten or lost, and is repeated in every snapshot and rotated file. */
	TRACE_PINNED,
	/*
	 * Says how things stand, such as a call that is still open. It goes only into the file that
	 * the next trace_writer_snapshot(), trace_writer_rotate() or trace_writer_finish()
	 * completes.
	 */
	TRACE_SUMMARY,
};

void trace_write(struct trace_writer *writer, const struct trace_event *event,
		 enum trace_keep keep);

/* Counts events that were left out on purpose. Lost ones are written as TRACE_LOST. */
void trace_count_filtered(struct trace_writer *writer, enum mode mode, uint64_t count);

/* For the copy of a trace: counts what the original lacked, beyond its TRACE_LOST events. */
void trace_count_missing(struct trace_writer *writer, enum mode mode, uint64_t lost,
			 uint64_t overwritten);

/*
 * Applies the policy, and returns the first error that the file has met. Call it between events, at
 * least once per 100 ms and per few thousand events. All events before `now_ns` have been written.
 */
int trace_writer_tick(struct trace_writer *writer, uint64_t now_ns, struct error *error);

/* When the flush interval is next over; UINT64_MAX if there is none. */
uint64_t trace_writer_flush_due(const struct trace_writer *writer);

/* The queue is nearly full of buffers that wait for the disk: a producer that can wait should. */
bool trace_writer_congested(const struct trace_writer *writer);

/* Since the writer was made, over all of its files. */
void trace_writer_counts(const struct trace_writer *writer, struct trace_counts *counts);

/* Bytes that have reached the current file. */
uint64_t trace_writer_size(const struct trace_writer *writer);

/* Bytes that have reached any file: the current one, earlier ones and snapshots. */
uint64_t trace_writer_total_size(const struct trace_writer *writer);

/*
 * Called once, on a thread of the writer's, when a request is through. `error` is set if `result`
 * < 0. `call` may be NULL. Snapshots have a thread to themselves, so they may overtake the others.
 */
struct trace_done {
	void (*call)(void *context, int result, const struct error *error);
	void *context;
	/* Optional, and called first: all is in the file but for late names. */
	void (*events_written)(void *context, int result);
};

/* Moves all that is queued to the file. */
void trace_writer_flush(struct trace_writer *writer, uint64_t now_ns, struct trace_done done);

/* Takes `fd` and writes a complete trace of the newest events to it. The queue stays as it is. */
void trace_writer_snapshot(struct trace_writer *writer, int fd, uint64_t now_ns,
			   struct trace_done done);

/* Completes the current file, and takes `fd` for the next, which starts with an empty queue. */
void trace_writer_rotate(struct trace_writer *writer, int fd, uint64_t now_ns,
			 struct trace_done done);

/* Completes the file, which may have no open ticket. Nothing may be written afterwards. */
void trace_writer_finish(struct trace_writer *writer, uint64_t now_ns, struct trace_done done);
