/*
 * Finds the places at which a call can be seen to end once it has made a tail call. In
 *
 *	handle: ...; jmp work		main: ...; call handle; mov %eax, %ebx
 *
 * handle() has its result when work() returns, which is to the `mov` in main(). A probe on that
 * instruction, the return site, ends the call whatever the jump went to, and leaves the return
 * address alone.
 *
 * The sites of direct calls within a function's own file are found ahead, in its code. All others,
 * such as those of virtual calls or in other files, are reported by the kernel at the first tail
 *call that is to return there. That call is timed only up to its jump.
 */
#pragma once

#include "base/intern.h"
#include "base/thread.h"
#include "modes/calls/functions.h"

struct return_site_report {
	struct mapped_file *file;
	uint64_t offset;
	uint64_t time_ns;
	uint32_t function;
};

typedef VEC(struct return_site_report) return_site_reports;

struct return_sites {
	struct function_table *functions;
	pthread_mutex_t lock;
	return_site_reports reports; /* on their way from the sequencer to the control thread */

	/* The control thread's. */
	return_site_reports waiting; /* for their files to be read */
	struct intern seen;	     /* reports that have been dealt with */
	uint64_t next_ns, pause_ns;  /* until reports are looked at again */
};

void return_sites_clear(struct return_sites *sites);

/* For a background thread: does the slow part of return_sites_find(). */
void return_sites_read_file(const struct probed_file *file);

/* Gives a file that has just been added to the table the sites that its code shows. */
void return_sites_find(struct return_sites *sites, const struct probed_file *file);

/* For the sequencer. */
void return_sites_report(struct return_sites *sites, const struct event_return_site *event);

/* Gives files the sites that have been reported. True if any now `has_new_return_sites`. */
bool return_sites_learn(struct return_sites *sites);
