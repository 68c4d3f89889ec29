#include "target/process.h"

#include "base/alloc.h"
#include "base/clock.h"

#include <unistd.h>

struct process *process_ref(struct process *process)
{
	process->references++;
	return process;
}

void process_unref(struct process *process)
{
	if (process && !--process->references)
		free(process);
}

bool process_was_succeeded(const struct process *process, const struct proc_stat *stat)
{
	return stat->start_ns > process->start_ns + NS_PER_SEC / sysconf(_SC_CLK_TCK);
}

struct target_change target_change_copy(const struct target_change *change)
{
	struct target_change copy = *change;

	process_ref(change->process);
	address_space_ref(change->space);
	jit_home_ref(change->jit_home);
	if (change->container)
		copy.container = xmemdup(change->container, sizeof(*change->container));
	if (change->command)
		copy.command = xstrdup(change->command);
	return copy;
}

void target_change_release(struct target_change *change)
{
	process_unref(TAKE(change->process));
	address_space_unref(TAKE(change->space));
	jit_home_unref(TAKE(change->jit_home));
	free(TAKE(change->container));
	free(TAKE(change->command));
}
