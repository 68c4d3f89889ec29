/* The socket that clients connect to: systemd's if it passed one, or else our own. */
#pragma once

#include "base/error.h"

struct listener {
	int fd;
	char *own_path; /* NULL if the socket is systemd's */
};

/* Only its owner may use a socket that we make, until somebody changes its mode. */
int listener_open(struct listener *listener, const char *path, struct error *error);

/* Removes a socket that we made. */
void listener_close(struct listener *listener);
