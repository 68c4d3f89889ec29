/*
 * One capture's life, from its options to a complete file. It runs on threads of its own: no
 * function here waits, except capture_free() on a capture that has not ended. `tracectl record` and
 * the daemon both poll capture_fd() and read messages.
 */
#pragma once

#include "base/cleanup.h"
#include "base/credentials.h"
#include "base/error.h"
#include "options/capture_options.h"
#include "target/spec.h"
#include "trace/model.h"

enum capture_state {
	CAPTURE_DELAYED,
	CAPTURE_PRE_INIT,
	CAPTURE_INIT,
	CAPTURE_ACTIVE,
	CAPTURE_PAUSED,
	CAPTURE_FINALIZING,
	CAPTURE_FINALIZED,
	CAPTURE_FAILED,
};

const char *capture_state_name(enum capture_state state);

static inline bool capture_state_ended(enum capture_state state)
{
	return state == CAPTURE_FINALIZED || state == CAPTURE_FAILED;
}

#define TRIGGER_MAX_FILES 20

/* The snapshots named OUTPUT.N. A capture that is given the series of an ended one continues it. */
struct snapshot_series {
	unsigned int last;
	unsigned int triggered[TRIGGER_MAX_FILES]; /* oldest first */
	size_t triggered_count;
};

struct object_store;
struct standby;

/* All that this points to is borrowed, and must outlive the capture. */
struct capture_request {
	const char *name;
	struct object_store *store; /* NULL: one of its own */
	struct standby *standby;    /* may be NULL */
	const struct capture_options *options;
	const char *options_text; /* for the trace's header */
	struct target_spec target;
	int output_dir;		 /* a descriptor; files are made in it, as the client */
	const char *output_name; /* NULL: `output_dir` is itself what to write to, such as a pipe */
	const char *output_dir_path;	   /* for messages only */
	struct snapshot_series *snapshots; /* the capture's alone until it has ended */
	/* Whose rights files are read and made with; NULL: ours. */
	const struct credentials *client;
	/* What it writes is taken from this, and it stops when nothing is left; NULL: no limit. */
	_Atomic int64_t *disk_left;
	/* It fails rather than stream to a disk with fewer bytes free than this; may be NULL. */
	const _Atomic uint64_t *min_free;
};

struct capture_status {
	enum capture_state state;
	struct error reason; /* why it failed */
	struct trace_counts counts;
	uint64_t active_ns; /* how long it has recorded */
	uint64_t bytes;	    /* written to all of its files */
	uint64_t gaps;	    /* times that a target has run without its probes */
	uint32_t processes; /* alive */
	bool target_ended;
};

enum capture_message_kind {
	CAPTURE_STATE_CHANGED,
	CAPTURE_WARNING,
	CAPTURE_ACTION_DONE,
	/* In these two, `text` is the name of a rotated, triggered or final file. */
	CAPTURE_FILE_READABLE, /* it has all of its events, and may lack some names */
	CAPTURE_FILE_DONE,
};

struct capture_message {
	enum capture_message_kind kind;
	enum capture_state state;
	void *cookie; /* of the action */
	int result;   /* of the action. `text` says why it is negative, or else names the file */
	struct error text;
};

enum capture_action {
	CAPTURE_FLUSH,
	CAPTURE_SNAPSHOT,
	CAPTURE_PAUSE,
	CAPTURE_RESUME,
};

struct capture;

/*
 * Returns at once. The target and the output are checked before any delay: the first state message
 * is CAPTURE_DELAYED or CAPTURE_PRE_INIT, and a refusal is CAPTURE_FAILED, with nothing left
 * behind.
 */
int capture_start(const struct capture_request *request, struct capture **out, struct error *error);

/* Stops it if need be, and waits for its end. */
void capture_free(struct capture *capture);

/* Readable while there are messages. The last is the change to a state that has ended. */
int capture_fd(const struct capture *capture);
bool capture_next_message(struct capture *capture, struct capture_message *message);

void capture_get_status(struct capture *capture, struct capture_status *status);

void capture_stop(struct capture *capture);

/*
 * Always answered by one CAPTURE_ACTION_DONE. A snapshot is made as `name` in the folder `dir`,
 * which is duplicated; with no name it is the next of OUTPUT.1, OUTPUT.2, ...
 */
void capture_act(struct capture *capture, enum capture_action kind, int dir, const char *name,
		 void *cookie);
