/*
 * Which stack first touched each page that a process still has. Faults add pages, and the system
 * calls that unmap or move memory take them away or along. What the kernel does by itself, such as
 * mapping a file's neighbouring pages or reclaiming them, is found in /proc/PID/pagemap afterwards.
 * For the sequencer.
 */
#pragma once

#include "bpf/abi/events_memory.h"
#include "modes/memory/account.h"
#include "pipeline/target_reader.h"

/* Faults that a capture keeps track of, in all its processes. */
#define EXTENTS_MAX (4 << 20)

/* That runs a program at each system call of the host, which is too much to leave on. */
static inline bool pages_follow_system_calls(const struct capture_options *options)
{
	return options->page_sampling == 1;
}

/* With so few samples, little could be told of a process below this size anyway. */
#define SMALL_PROCESS_BYTES (8 << 20)

static inline bool pages_skip_small_processes(const struct capture_options *options)
{
	return options->page_sampling >= 64;
}

/* `total` counts the extents of all accounts. */
void pages_touch(struct account *account, const struct event_fault *event, size_t size,
		 _Atomic size_t *total);
void pages_rewrite(struct account *account, const struct event_fault *event);
void pages_change(struct account *account, const struct event_range *event);

/* Starts a look at the pages that are due for one, or at all. */
void pages_check(struct account *account, struct reader *reader, uint64_t now_ns, bool all);

/* Leaves the sites as they are. */
void pages_free(struct account *account);
