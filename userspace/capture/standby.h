/*
 * BPF programs that are loaded before a capture needs them, since the verifier takes most of the
 * time of a start. They are attached to nothing, and have never run: no capture gets another's.
 */
#pragma once

#include "base/mode.h"
#include "pipeline/core_object.h"

/* Zeroed, it has nothing. Whoever takes a part zeroes that. */
struct preloaded {
	struct core_object core;
	void *by_mode[MODE_COUNT]; /* from each mode's preload() */
};

void preloaded_clear(struct preloaded *preloaded);

/* For any thread. Its users may pass NULL, which never has anything. */
struct standby;

struct standby *standby_new(void);
void standby_free(struct standby *standby);

/* Has a set loaded in the background, unless there is one. */
void standby_refill(struct standby *standby);

/* Takes the set if it suits the target, and first waits for it if it is being loaded. */
struct preloaded standby_take(struct standby *standby, const struct target_spec *target);
