#include "target/command_reader.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/procfs.h"
#include "bpf/abi/maps.h"
#include "objects/stall_guard.h"
#include "trace/command_line.h"

#include <errno.h>
#include <fcntl.h>

struct reading {
	_Atomic unsigned int references;
	pid_t tid;
	ssize_t size;
	char arguments[COMMAND_LINE_MAX + 1];
};

static void reading_unref(struct reading *reading)
{
	if (!--reading->references)
		free(reading);
}

static void *read_arguments(void *context)
{
	struct reading *reading = context;
	AUTO_CLOSE int fd = open(proc_path(reading->tid, "cmdline").text, O_RDONLY | O_CLOEXEC);

	if (fd >= 0)
		reading->size = pread_all(fd, reading->arguments, sizeof(reading->arguments), 0);
	reading_unref(reading);
	return NULL;
}

int command_read(pid_t tid, char **command)
{
	struct reading *reading = xcalloc(1, sizeof(*reading));
	int r;

	reading->references = 2;
	reading->tid = tid;
	r = run_unless_stalled(read_arguments, reading);
	if (r == -ETIMEDOUT) {
		reading_unref(reading);
		return r;
	}
	/* A program that has set its title pads it with NULs. */
	while (reading->size > 0 && !reading->arguments[reading->size - 1])
		reading->size--;
	if (reading->size > 0)
		*command = command_line_pack(reading->arguments, reading->size, COMMAND_LINE_MAX);
	free(reading);
	return r;
}
