/* Where a process would put its perf-PID.map. Counted, for any thread. */
#pragma once

#include "base/procfs.h"
#include "objects/root.h"

struct jit_home {
	_Atomic unsigned int references;
	int folder; /* its /tmp, held because a container's mounts go when it ends */
	struct proc_identity identity;
};

/* NULL if the thread is gone or has no /tmp. `cached_only` is as for root_open(). */
struct jit_home *jit_home_find(pid_t tid, const struct root *root, bool cached_only);

/* Both accept NULL. */
struct jit_home *jit_home_ref(struct jit_home *home);
void jit_home_unref(struct jit_home *home);
