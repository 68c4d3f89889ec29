/* Has the kernel count the runs of all BPF programs, for as long as this process lives. */
#include "burn.h"

#include <linux/bpf.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void)
{
	union bpf_attr attr = { .enable_stats.type = BPF_STATS_RUN_TIME };

	if (syscall(SYS_bpf, BPF_ENABLE_STATS, &attr, sizeof(attr)) < 0)
		return 1;
	wait_for_go();
	return 0;
}
