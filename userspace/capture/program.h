/* What a program must do to itself before it runs captures. */
#pragma once

/*
 * Allows as many descriptors as it may, takes the host's view of cgroups, and turns a closed pipe
 * and a file past its size limit into errors where they would be deaths. Children inherit all this,
 * so fork a command first.
 */
void program_prepare_for_captures(void);
