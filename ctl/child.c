#include "ctl/child.h"

#include "base/alloc.h"
#include "base/cleanup.h"

#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

static int check_program(const char *path)
{
	struct stat file;

	if (stat(path, &file) < 0 || access(path, X_OK) < 0)
		return -errno;
	return S_ISREG(file.st_mode) ? 0 : -EISDIR;
}

/* As execvp() would, but now: the capture reads the file before the command runs. */
static int find_program(const char *name, char **path, struct error *error)
{
	AUTO_FREE char *folders = xstrdup(getenv("PATH") ?: "/usr/local/bin:/usr/bin:/bin");
	int r;

	if (strchr(name, '/')) {
		r = check_program(name);
		if (r < 0)
			return error_set(error, r, "cannot run %s: %m; check its path and mode",
					 name);
		*path = xstrdup(name);
		return 0;
	}
	for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
		AUTO_FREE char *candidate = xasprintf("%s/%s", *folder ? folder : ".", name);

		if (check_program(candidate) == 0) {
			*path = TAKE(candidate);
			return 0;
		}
	}
	return error_set(error, ENOENT, "cannot run '%s': it is not on PATH; give its path", name);
}

static _Noreturn void wait_and_exec(int channel, const char *path, char **argv)
{
	char go;

	if (TEMP_FAILURE_RETRY(read(channel, &go, 1)) == 1) {
		int cause;

		execvp(path, argv);
		cause = errno;
		send(channel, &cause, sizeof(cause), MSG_NOSIGNAL);
	}
	_exit(EXIT_FAILURE);
}

int child_fork(struct child *child, char **argv, struct error *error)
{
	AUTO_FREE char *path = NULL;
	int r = find_program(argv[0], &path, error), ends[2];
	pid_t pid;

	if (r < 0)
		return r;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return error_set(error, errno, "cannot run %s: %m", path);
	pid = fork();
	if (pid < 0)
		r = error_set(error, errno, "cannot run %s: %m", path);
	if (pid <= 0)
		close(ends[0]);
	if (pid == 0)
		wait_and_exec(ends[1], path, argv);
	close(ends[1]);
	if (r < 0)
		return r;
	/* Were it ignored, the kernel would throw the command's status away. */
	signal(SIGCHLD, SIG_DFL);
	*child = (struct child){ .pid = pid, .path = TAKE(path), .channel = ends[0] };
	return 0;
}

int child_release(struct child *child, struct error *error)
{
	int cause;

	child->released = true;
	/* The exec closes the other end, so only a failure is answered. */
	if (send(child->channel, "", 1, MSG_NOSIGNAL) == 1 &&
	    TEMP_FAILURE_RETRY(read(child->channel, &cause, sizeof(cause))) == sizeof(cause))
		return error_set(error, cause, "cannot run %s: %m%s", child->path,
				 cause == ENOENT ? "; check the interpreter that it names" : "");
	return 0;
}

void child_poll(struct child *child)
{
	int status;

	if (!child->pid || child->ended || waitpid(child->pid, &status, WNOHANG) != child->pid)
		return;
	child->ended = true;
	child->status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

void child_clear(struct child *child)
{
	if (!child->pid)
		return;
	close(child->channel);
	if (!child->released && !child->ended)
		waitpid(child->pid, NULL, 0);
	free(child->path);
	*child = (struct child){ 0 };
}
