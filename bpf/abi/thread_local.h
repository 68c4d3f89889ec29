/* Where a process has a thread-local variable. runtimes/thread_local.h finds that out. */
#pragma once

#include "bpf/abi/events.h"

enum thread_local_model {
	THREAD_LOCAL_FIXED,  /* at `offset` from the thread pointer */
	THREAD_LOCAL_LOADED, /* the same, but the loader has written the offset at `slot` */
	THREAD_LOCAL_MODULE, /* at `offset` in the TLS block whose number is at `slot` */
};

struct thread_local_place {
	__u64 slot;
	__s32 offset;
	__u8 model;
	/* For a module: where the thread's vector of blocks is, and the size of an entry. */
	__s8 vector;
	__u8 stride;
};
