/* Making a trace's file in a folder, as the client, without harm to what is there. */
#pragma once

#include "base/credentials.h"
#include "base/error.h"

/* All is borrowed. */
struct place {
	int dir;
	const char *dir_path; /* for messages; may be NULL */
	const char *name;
	const struct credentials *client;
};

/* Whether it could be made, as far as can be told without making it. */
int place_check(const struct place *place, struct error *error);

/*
 * Returns the descriptor of a file that has a hidden name, `draft`, until it is published. A device
 * or a FIFO is opened as it is, and `draft` is NULL.
 */
int place_create(const struct place *place, char **draft, struct error *error);

/* Both take the draft, which may be NULL. A file that was there is kept as NAME.old. */
int place_publish(const struct place *place, char **draft, struct error *error);
void place_discard(const struct place *place, char **draft);

/* Creates and publishes. */
int place_open(const struct place *place, struct error *error);

/* Puts the file's path before the writer's error. Returns `code`. */
int place_blame(const struct place *place, int code, struct error *error);
