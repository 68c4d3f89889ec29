/* Finds out from a process's files what kind of heap it has, or why that cannot be known. */
#pragma once

#include "modes/memory/account.h"

/* For any thread. Starts to read what a survey will need of the file, which may be NULL. */
void survey_foresee(struct mapped_file *file);

/*
 * For the sequencer. Looks at the account's `space`, and starts on its heap if it is a Go program.
 * False if some file is still being read.
 */
bool survey_program(struct account *account, bool has_probes, bool was_running);
