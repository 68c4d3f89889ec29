/* The command lines of processes that are running already. */
#pragma once

#include <sys/types.h>

/*
 * Sets `commands`, which start as NULL, in the form of trace/command_line.h; the caller frees them.
 * One lies in its process's own memory, which a file system that never answers may have to page
 * in: then this gives -ETIMEDOUT, with those that came before it.
 */
int commands_read(const pid_t *pids, size_t count, char **commands);
