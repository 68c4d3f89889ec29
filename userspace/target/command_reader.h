/* The command line of a process that is running already. */
#pragma once

#include <sys/types.h>

/*
 * In the form of trace/command_line.h, for the caller to free. It lies in the process's own memory,
 * which a file system that never answers may have to page in: then this gives -ETIMEDOUT.
 */
int command_read(pid_t tid, char **command);
