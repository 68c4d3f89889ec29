#include "capture/program.h"

#include "target/host.h"

#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>

void program_prepare_for_captures(void)
{
	struct rlimit files;

	if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	host_enter_cgroup_namespace();
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	/* Files are read on short-lived threads, each of which would leave an arena behind. */
	mallopt(M_ARENA_MAX, 2);
}
