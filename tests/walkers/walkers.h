/* Runs the walkers of bpf/runtimes as plain C, on saved memory, and names their frames. */
#pragma once

#include "tests/walkers/saved_walk.h"

/*
 * The frames, outermost first and a line each, for the caller to free: "NAME FILE:LINE" with the
 * file's base name, "?" for one with no name, and "-" for a boundary. A stack that is not whole
 * starts with "[partial]".
 *
 * `again` gets those of a second walk, which can use what the walker remembers of the first.
 */
char *walkers_run(struct saved_walk *saved, char **again);
