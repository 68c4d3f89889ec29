/* Work that may be slow, on a thread of its own, so that the loop goes on answering. */
#pragma once

#include <systemd/sd-event.h>

/*
 * Runs `work`, and afterwards `done` on the loop, which waits a moment for it even when it exits.
 * Neither runs if this fails.
 */
int offload(sd_event *loop, void (*work)(void *), void (*done)(void *), void *context);
