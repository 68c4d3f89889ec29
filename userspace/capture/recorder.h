/* Ties a capture's pipeline, modes and files together, and moves the events through them. */
#pragma once

#include "capture/counters.h"
#include "capture/files.h"
#include "capture/triggers.h"
#include "pipeline/control.h"

struct recorder {
	struct capture *capture;
	struct files files;
	struct pipeline *pipeline;
	struct notifier notifier;
	struct mode_host host;
	void *modes[MODE_COUNT]; /* NULL for those that are off */
	bool attached[MODE_COUNT];
	struct triggers triggers;
	struct counters counters;
	uint64_t time_ns; /* all before this has been decoded */
	uint64_t
		end_ns; /* of the recording, once finishing; only an event takes the time past it */
	uint64_t tick_ns, next_tick_ns;
	uint64_t notice_count;
	bool woken; /* this run was not begun by the timer; for the capture to set */
};

void recorder_init(struct recorder *recorder, struct capture *capture);
void recorder_close(struct recorder *recorder);

/* Loads the BPF programs, finds the targets and reads their binaries. */
int recorder_prepare(struct recorder *recorder, struct error *error);

/* The first attach, from which the trace's time counts. */
int recorder_begin(struct recorder *recorder, struct error *error);

int recorder_attach(struct recorder *recorder, struct error *error);
void recorder_detach(struct recorder *recorder);

/*
 * Decodes what has come in, and does what is due. Returns when it next wants to run, in
 * milliseconds, or an error. With `catch_up` it holds nothing back, and returns once all up to now
 * is decoded.
 */
int recorder_run(struct recorder *recorder, bool catch_up, struct error *error);

bool recorder_in_flight(struct recorder *recorder);

/* `action` is answered. Catch up first. */
void recorder_snapshot(struct recorder *recorder, const struct action *action);

/* A notice in the trace alone. */
void recorder_mark(struct recorder *recorder, const char *text);

/* Detaches, decodes the rest and completes the file. */
int recorder_finish(struct recorder *recorder, struct error *error);
