/* A capture's writer and the files that it fills: the main one, its rotations, and snapshots. */
#pragma once

#include "capture/mailbox.h"
#include "trace/writer.h"

/* Zero it, then set the first two, and `handle` to -1. */
struct files {
	struct capture *capture;
	int wakeup; /* signalled when the writer is through with a request */
	struct trace_writer *writer;
	uint32_t modes;			/* those that could be loaded */
	char *name, *draft;		/* of the current file */
	int handle;			/* O_PATH, of the current file if it is a regular one */
	bool is_deleted;		/* the current file, as far as we have seen */
	uint64_t next_look_ns;		/* at the file and its disk */
	unsigned int looks_under_floor; /* in a row */
	_Atomic bool lacks_room;	/* the capture is to end, and fail with `room_failure` */
	struct error room_failure;
	uint64_t started_ns;		/* of the current file */
	_Atomic unsigned int pending;	/* requests that the writer has not answered */
	_Atomic unsigned int unwritten; /* those of them whose events are not on the disk yet */
	struct error failure;		/* of the last file's completion */
	int result;
};

/* Refuses an output that could not be made. */
int files_check(struct files *files, struct error *error);

/* Makes the writer. Its file is a draft, which files_close() removes, until it is published. */
int files_open(struct files *files, uint32_t modes, struct error *error);
void files_start_later(struct files *files, uint64_t start_ns);
int files_publish(struct files *files, struct error *error);
void files_close(struct files *files);

/* Also notices a file that was deleted, and a disk that is under its floor. */
int files_tick(struct files *files, uint64_t time_ns, struct error *error);

/* Both answer `action`. A snapshot with none is a triggered one, and warns of its failure. */
void files_flush(struct files *files, const struct action *action, uint64_t time_ns);
void files_snapshot(struct files *files, const struct action *action, uint64_t time_ns,
		    void (*summarize)(void *context), void *context);

/* When the next rotation is due, with all before `time_ns` written; UINT64_MAX if none is. */
uint64_t files_rotation_time(const struct files *files, uint64_t time_ns);
int files_rotate(struct files *files, uint64_t time_ns, void (*summarize)(void *context),
		 void *context, struct error *error);

/* Completes the last file, and waits for that and for every snapshot. */
int files_finish(struct files *files, uint64_t time_ns, struct error *error);
