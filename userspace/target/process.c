#include "target/process.h"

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

void target_change_release(struct target_change *change)
{
	process_unref(TAKE(change->process));
	space_unref(TAKE(change->space));
	jit_home_unref(TAKE(change->jit_home));
}
