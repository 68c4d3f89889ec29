/*
 * A BPF ring whose records only say "look now", and a thread that listens to it at high priority.
 * It is for news that must not wait behind the events in the per-CPU rings.
 */
#pragma once

struct bell;

/*
 * `heard` runs on the new thread: at its start, and after each ringing. It returns after how many
 * milliseconds it is to run even without one, or -1. `ring_fd` is borrowed. Returns a negative
 * errno.
 */
int bell_listen(const char *thread_name, int ring_fd, int (*heard)(void *context), void *context,
		struct bell **out);

/* As the kernel does. */
void bell_ring(struct bell *bell);

/* Waits for a `heard` that is running. NULL is allowed. */
void bell_free(struct bell *bell);
