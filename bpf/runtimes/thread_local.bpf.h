/* Finds a thread's own copy of a thread-local variable. */
#pragma once

#include "bpf/abi/thread_local.h"
#include "bpf/runtimes/walker.bpf.h"

/*
 * Its address. If the thread has no copy yet or a read fails, that is one near 0, where nothing can
 * be read. `word` is scratch.
 */
static __always_inline __u64 thread_local_address(struct task_struct *task,
						  const struct thread_local_place *place,
						  __u64 thread_pointer, __u64 *word)
{
	__u64 loaded;

	if (place->model == THREAD_LOCAL_FIXED)
		return thread_pointer + place->offset;
	if (runtime_read(task, word, sizeof(*word), place->slot))
		return 0;
	loaded = *word;
	if (place->model == THREAD_LOCAL_LOADED)
		return thread_pointer + loaded;
	/* A read that fails leaves 0. */
	runtime_read(task, word, sizeof(*word), thread_pointer + place->vector);
	runtime_read(task, word, sizeof(*word), *word + loaded * place->stride);
	return *word + place->offset;
}
