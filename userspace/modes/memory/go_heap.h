/* Copies a Go program's own heap profile into its account, from time to time. For the sequencer. */
#pragma once

#include "modes/memory/account.h"
#include "modes/memory/go_program.h"
#include "pipeline/target_reader.h"

/* The account's `space` has the program. `was_running`: what it has now is no growth. */
void go_heap_start(struct account *account, const struct go_program *program, bool was_running);

/* Starts to read it if that is due, or `at_once`. */
void go_heap_check(struct account *account, struct reader *reader, uint64_t now_ns, bool at_once);

/* Leaves the sites as they are. */
void go_heap_free(struct account *account);
