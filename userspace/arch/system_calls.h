/* The system calls of this machine by their numbers. Each architecture implements this. */
#pragma once

#include <stdbool.h>

/* As of the kernel headers that tracectl was built with; NULL for another number. */
const char *system_call_name(bool is_compat, unsigned int number);

/* Whether only the kernel's own probe code makes it. */
bool system_call_is_of_probes(bool is_compat, unsigned int number);
