/* The control thread's side of a capture: it builds the parts, and calls the modes' operations. */
#pragma once

#include "capture/sequencer.h"

struct recorder {
	struct capture *capture;
	struct notifier notifier;
	struct mode_host host;
	struct loaded_mode modes[MODE_SLOTS];
	struct sequencer sequencer;
	const struct loaded_mode *unfinished; /* the one that has said -EINPROGRESS */

	_Atomic bool wakes_at_change;
	bool is_eager; /* the modes want each change at once */
	pthread_mutex_t lock;
	change_list changes; /* that the modes have yet to hear of */
};

void recorder_init(struct recorder *recorder, struct capture *capture);
void recorder_close(struct recorder *recorder);

/* Loads the BPF programs, makes the file and finds the targets. */
int recorder_open(struct recorder *recorder, struct error *error);

/* These two return -EINPROGRESS while a mode waits for a file; call again after a wake-up. */
int recorder_prepare(struct recorder *recorder, struct error *error);
int recorder_attach(struct recorder *recorder, struct error *error);

void recorder_detach(struct recorder *recorder);

/* After each wake-up: tells the modes what has happened, and lets them do what is due. */
void recorder_maintain(struct recorder *recorder);

/* Has the kernel emit all that it holds back. */
void recorder_catch_up(struct recorder *recorder);

bool recorder_in_flight(struct recorder *recorder);

/* Detaches, and has the sequencer complete the file. */
void recorder_finish(struct recorder *recorder);
