/*
 * save_walk RECORDER PID TID FILE: stops a thread, runs its runtime's walker on it, saves what that
 * read, and prints the frames. RECORDER is a tracectl that is recording the process, and so has
 * described it to the kernel. tests/walkers/save.py runs this.
 */
#include "base/cleanup.h"
#include "base/procfs.h"
#include "base/text.h"
#include "tests/walkers/walkers.h"

#include <bpf/bpf.h>
#include <err.h>
#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>

#define DESCRIPTORS_MAX 1024
#define NOT_YET 2

static bool find_description(pid_t recorder, pid_t pid, struct runtime_process *out)
{
	AUTO_CLOSE int handle = (int)syscall(SYS_pidfd_open, recorder, 0);

	for (int number = 0; number < DESCRIPTORS_MAX; number++) {
		AUTO_CLOSE int fd = (int)syscall(SYS_pidfd_getfd, handle, number, 0);
		AUTO_FREE char *kind = proc_path_of_fd(fd);
		struct bpf_map_info map = { 0 };
		uint32_t size = sizeof(map);

		if (strstr(kind, "bpf-map") && bpf_obj_get_info_by_fd(fd, &map, &size) == 0 &&
		    text_after(map.name, "runtime_process") && map.value_size == sizeof(*out) &&
		    bpf_map_lookup_elem(fd, &pid, out) == 0)
			return true;
	}
	return false;
}

static struct saved_thread stop_thread(pid_t tid)
{
	struct user_regs_struct registers;

	if (ptrace(PTRACE_SEIZE, tid, 0, 0) || ptrace(PTRACE_INTERRUPT, tid, 0, 0) ||
	    waitpid(tid, NULL, __WALL) < 0 || ptrace(PTRACE_GETREGS, tid, 0, &registers))
		err(1, "cannot stop thread %d", tid);
	return (struct saved_thread){ registers.fs_base, registers.rip, registers.rsp,
				      registers.rbp };
}

static pid_t id_in(const char *text)
{
	return (pid_t)strtol(text, NULL, 10);
}

int main(int argc, char **argv)
{
	CLEANUP(saved_walk_clear) struct saved_walk saved = { 0 };
	AUTO_FREE char *frames = NULL;
	AUTO_FREE char *again = NULL;
	FILE *file;

	if (argc != 5)
		errx(1, "usage: save_walk RECORDER PID TID FILE");
	if (!find_description(id_in(argv[1]), id_in(argv[2]), &saved.process))
		return NOT_YET;
	saved.thread = stop_thread(id_in(argv[3]));
	saved.live = open(proc_path(id_in(argv[3]), "mem").text, O_RDONLY | O_CLOEXEC);
	if (saved.live < 0)
		err(1, "cannot read the memory of %s", argv[3]);
	frames = walkers_run(&saved, &again);
	file = fopen(argv[4], "we");
	if (!file || !saved_walk_write(&saved, file) || fclose(file))
		err(1, "cannot write %s", argv[4]);
	fputs(frames, stdout);
	return 0;
}
