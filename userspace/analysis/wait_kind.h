/* What a blocked thread waits for, by its state and the names in its stack. */
#pragma once

#include "analysis/sites.h"

/* In the order of a report: first those in which a thread has work that it cannot get on with. */
enum wait_kind {
	WAIT_KIND_LOCK,
	WAIT_KIND_DISK,
	WAIT_KIND_NETWORK,
	WAIT_KIND_CPU,
	WAIT_KIND_OTHER,
	WAIT_KIND_PIPE,
	WAIT_KIND_CHILD,
	WAIT_KIND_THREAD,
	WAIT_KIND_SLEEP,
	WAIT_KIND_POLL,
	WAIT_KIND_COUNT,
};

/* For a stack in a state that is not TRACE_RUNNING. */
enum wait_kind wait_kind_of(struct sites *sites, uint32_t stack, uint32_t state);

/* One word for JSON, and a few for people. */
const char *wait_kind_name(enum wait_kind kind);
const char *wait_kind_title(enum wait_kind kind);
