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

/* All on one thread: on a busy machine, each hand-over to another waits for a CPU. */
struct reading {
	_Atomic unsigned int references;
	_Atomic size_t done;
	size_t count;
	struct {
		pid_t pid;
		char *command;
	} items[];
};

static void reading_unref(struct reading *reading)
{
	if (--reading->references)
		return;
	for (size_t i = 0; i < reading->done; i++)
		free(reading->items[i].command);
	free(reading);
}

static char *read_one(pid_t pid)
{
	AUTO_CLOSE int fd =
		open(proc_path(proc_live_thread(pid), "cmdline").text, O_RDONLY | O_CLOEXEC);
	char arguments[COMMAND_LINE_MAX + 1];
	ssize_t size = fd < 0 ? 0 : pread_all(fd, arguments, sizeof(arguments), 0);

	/* A program that has set its title pads it with NULs. */
	while (size > 0 && !arguments[size - 1])
		size--;
	return size > 0 ? command_line_pack(arguments, size, COMMAND_LINE_MAX) : NULL;
}

static void *read_all(void *context)
{
	struct reading *reading = context;

	for (size_t i = 0; i < reading->count && reading->references > 1; reading->done = ++i)
		reading->items[i].command = read_one(reading->items[i].pid);
	reading_unref(reading);
	return NULL;
}

int commands_read(const pid_t *pids, size_t count, char **commands)
{
	struct reading *reading = xcalloc(1, sizeof(*reading) + count * sizeof(*reading->items));
	int r;

	reading->references = 2;
	reading->count = count;
	for (size_t i = 0; i < count; i++)
		reading->items[i].pid = pids[i];
	r = run_unless_stalled(read_all, reading);
	for (size_t i = 0; i < reading->done; i++)
		commands[i] = TAKE(reading->items[i].command);
	if (r < 0 && r != -ETIMEDOUT)
		free(reading);
	else
		reading_unref(reading);
	return r;
}
