/* NAME.trace rotates into NAME.YYYYMMDDTHHMMSS.mmmZ.trace, named by its start in UTC. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* For the caller to free. `output` need not end in ".trace". */
char *rotated_name(const char *output, uint64_t wall_ns);

/* The length of NAME if `file` has that form, else 0. */
size_t rotated_name_stem(const char *file);

bool rotated_name_belongs_to(const char *file, const char *output);
