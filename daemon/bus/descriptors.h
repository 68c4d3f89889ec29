/* Looking at a client's descriptor without asking its file system, which may never answer. */
#pragma once

#include <stdbool.h>

bool descriptor_is_pidfd(int fd);

/* True of all that the methods take. Closing a file or a socket waits for whoever is behind it. */
bool descriptor_closes_at_once(int fd);
