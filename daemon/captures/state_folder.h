/* The folder of the traces. One daemon has it, and follows it when it is deleted or replaced. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

struct state_folder {
	int fd;	    /* locked */
	char *path; /* absolute */
};

/* Makes it if need be. */
int state_folder_open(struct state_folder *folder, const char *path, struct error *error);
void state_folder_close(struct state_folder *folder);

/* Whether its path no longer leads to it. */
bool state_folder_is_stale(const struct state_folder *folder);

/* Takes what is at the path now, making it if need be. On failure the old one stays. */
int state_folder_reopen(struct state_folder *folder, struct error *error);
