/*
 * The kernel ties probes to a process through one of its threads, and stops putting them in once
 * that thread has gone, even if the others go on.
 */
#pragma once

#include <sys/types.h>

/* The thread to tie probes to: the first one, unless it has left. 0 if the process is ending. */
pid_t attach_thread_of(pid_t pid);
