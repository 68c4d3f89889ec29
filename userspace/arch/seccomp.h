/* Whether return probes can trip a seccomp filter on this kernel. */
#pragma once

#include <stdbool.h>

/*
 * From Linux 6.11 the return trampoline makes a system call, and for some releases filters saw it.
 * Distributions backport both changes, so this tries it, in a child process.
 */
bool return_probes_trip_seccomp(void);
