#include "capture/handles.h"

#include "base/alloc.h"
#include "base/text.h"

#include <fcntl.h>

int handles_open_target(struct capture_handles *handles, const struct capture_options *options,
			struct standing_search *standing, struct error *error)
{
	int fd;

	vec_foreach(pid, &options->pids) {
		fd = target_open_pid(*pid, error);
		if (fd < 0)
			return fd;
		vec_push(&handles->pids, (struct target_pid){ *pid, fd });
	}
	if (!options->target_name)
		return 0;
	fd = target_open_cgroup(options->target, options->target_name, standing, error);
	if (fd < 0)
		return fd;
	handles->cgroup_fd = fd;
	handles->takes_replicas = standing && standing->takes_replicas;
	return 0;
}

int handles_open_output(struct capture_handles *handles, const char *path, struct error *error)
{
	const char *name = path_base(path);
	AUTO_FREE char *folder = name == path ? xstrdup(".") : xstrndup(path, name - path);
	int fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0)
		return error_set(error, errno, "cannot write %s: %m; choose another file with -o",
				 path);
	handles->output_dir = fd;
	handles->output_dir_path = realpath(folder, NULL) ?: TAKE(folder);
	handles->output_name = xstrdup(name);
	return 0;
}

char *handles_path(const struct capture_handles *handles, const char *name)
{
	const char *folder = handles->output_dir_path;

	return xasprintf("%s%s%s", folder, text_ends_with(folder, "/") ? "" : "/", name);
}

bool handles_is_snapshot(const struct capture_handles *handles, const char *name)
{
	const char *suffix = text_after(name, handles->output_name);

	return suffix && suffix[0] == '.' && !suffix[1 + strspn(suffix + 1, "0123456789")];
}

void handles_fill_request(const struct capture_handles *handles,
			  const struct capture_options *options, struct capture_request *request)
{
	request->options = options;
	request->target = (struct target_spec){
		.pids = handles->pids.items,
		.pid_count = handles->pids.count,
		.children = !options->no_children,
		.command_lines = options->command_lines == COMMAND_LINES_ON,
		.by_cgroup = handles->cgroup_fd >= 0,
		.cgroup_fd = handles->cgroup_fd,
		.replica_name = handles->takes_replicas ? options->target_name : NULL,
		.replica_kind = options->target,
		.all = options->target == TARGET_ALL,
	};
	request->output_dir = handles->output_dir;
	request->output_dir_path = handles->output_dir_path;
	request->output_name = handles->output_name;
}

void handles_close(struct capture_handles *handles)
{
	vec_foreach(pid, &handles->pids)
		close(pid->pidfd);
	vec_free(&handles->pids);
	closep(&handles->cgroup_fd);
	closep(&handles->output_dir);
	free(handles->output_dir_path);
	free(handles->output_name);
	*handles = HANDLES_EMPTY;
}
