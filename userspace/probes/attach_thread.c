#include "probes/attach_thread.h"

#include "base/cleanup.h"
#include "base/io.h"

#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>

/* Of /proc/PID/stat, counting from 1. */
#define FIELD_STATE 3
#define FIELD_FLAGS 9
#define FIELD_PENDING_SIGNALS 31

#define TASK_IS_EXITING 0x4
#define TASK_GOT_FATAL_SIGNAL 0x400

static bool thread_goes_on(pid_t pid, pid_t tid)
{
	AUTO_FREE char *text = NULL;
	char path[64], *rest, *field;
	int number = FIELD_STATE;

	snprintf(path, sizeof(path), "/proc/%d/task/%d/stat", pid, tid);
	if (read_file_at(AT_FDCWD, path, 4096, &text, NULL) < 0 || !(rest = strrchr(text, ')')) ||
	    !rest[1])
		return false;
	for (rest += 2; (field = strsep(&rest, " ")); number++) {
		unsigned long value = strtoul(field, NULL, 10);

		if (number == FIELD_FLAGS && value & (TASK_IS_EXITING | TASK_GOT_FATAL_SIGNAL))
			return false;
		if (number == FIELD_PENDING_SIGNALS)
			return !(value & 1ul << (SIGKILL - 1));
	}
	return false;
}

pid_t attach_thread_of(pid_t pid)
{
	CLEANUP(closedirp) DIR *tasks = NULL;
	const struct dirent *entry;
	char path[32];

	if (thread_goes_on(pid, pid))
		return pid;
	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	tasks = opendir(path);
	/* They come oldest first, and an old thread is the likeliest to last. */
	while (tasks && (entry = readdir(tasks))) {
		pid_t tid = (pid_t)strtol(entry->d_name, NULL, 10);

		if (tid > 0 && thread_goes_on(pid, tid))
			return tid;
	}
	return 0;
}
