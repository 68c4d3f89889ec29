/* Making a trace's file in a folder, as the client, without harm to what is there. */
#pragma once

#include "base/credentials.h"
#include "base/error.h"

#include <stdbool.h>

/* All is borrowed. */
struct output_file {
	int dir;
	const char *dir_path; /* for messages; may be NULL */
	const char *name;
	const struct credentials *client;
};

/* Whether it could be made, as far as can be told without making it. */
int output_file_check(const struct output_file *file, struct error *error);

/*
 * Returns the descriptor of a file that has a hidden name, `draft`, until it is published. A device
 * or a FIFO is opened as it is, and `draft` is NULL.
 */
int output_file_create(const struct output_file *file, char **draft, struct error *error);

/* Both take the draft, which may be NULL. A file that was there is kept as NAME.old. */
int output_file_publish(const struct output_file *file, char **draft, struct error *error);
void output_file_discard(const struct output_file *file, char **draft);

/* Creates and publishes. */
int output_file_open(const struct output_file *file, struct error *error);

/* By any capture of any process, each of which locks the files that it has open. */
bool output_file_is_being_written(const struct output_file *file);

/* Puts the file's path before the writer's error. Returns `code`. */
int output_file_blame(const struct output_file *file, int code, struct error *error);
