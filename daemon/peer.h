/* Who is at the other end of a connection, by the kernel's word and never by their own. */
#pragma once

#include "base/credentials.h"

#include <stdbool.h>

struct peer {
	struct credentials credentials;
	pid_t pid;	 /* for the log alone: it may be somebody else's by now */
	bool privileged; /* root, or the user that the daemon runs as */
};

/* As they were at connect(). */
int peer_of_socket(int fd, struct peer *peer);

/* The daemon itself, which owns the captures of its configuration. */
void peer_of_daemon(struct peer *peer);

static inline bool same_owner(const struct peer *a, const struct peer *b)
{
	return a->privileged ? b->privileged : a->credentials.uid == b->credentials.uid;
}
