/*
 * The command of `record -- COMMAND`. It is forked before we change anything about ourselves, so it
 * has the streams, signals and limits that it would have had without us, and it waits before its
 * exec until it is released.
 */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <sys/types.h>

struct child {
	pid_t pid; /* 0: there is none */
	char *path;
	int channel;
	bool released, ended;
	int status; /* as a shell would give it, once it has ended */
};

int child_fork(struct child *child, char **argv, struct error *error);

/* Lets it exec, and fails if that does. */
int child_release(struct child *child, struct error *error);

/* Notes its end if that has come, without waiting. */
void child_poll(struct child *child);

/* One that was never released leaves without running; one that was is left alone. */
void child_clear(struct child *child);
