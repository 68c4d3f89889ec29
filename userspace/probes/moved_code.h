/*
 * Programs that copy their code to other memory, to get huge pages. The copy has our breakpoints,
 * but the kernel knows no probe there, and answers them with SIGTRAP. Nothing can mend a copy, so
 * the known ways to ask for one are refused, and any other is told of once it has happened.
 */
#pragma once

#include "target/address_space.h"

#include <sys/types.h>

/* What among the process's arguments or environment asks for a copy of the file's code, or NULL. */
const char *moved_code_request(pid_t pid, const char *path, bool is_executable);

/* Whether the file is one that its programs are often asked to copy. */
bool moved_code_is_common(const char *path);

/* Whether some of the file's code, which is all mapped at first, has given way to other memory. */
bool moved_code_in(const struct address_space *space, struct mapped_file *file);
