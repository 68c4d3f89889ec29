#include "target/container_state.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/json.h"
#include "base/procfs.h"
#include "base/text.h"

#include <fcntl.h>
#include <glob.h>
#include <json-c/json.h>
#include <sys/stat.h>

#define STATE_FILE_MAX (16 << 20)
#define CONTAINERD_TASKS "/run/containerd/io.containerd.runtime.v2.task"

static struct json_object *read_state(const char *path)
{
	AUTO_FREE char *text = NULL;

	return read_file_at(AT_FDCWD, path, STATE_FILE_MAX, &text, NULL) < 0
		       ? NULL
		       : json_tokener_parse(text);
}

/* The string at a JSON pointer, or NULL. */
static const char *string_at(struct json_object *state, const char *pointer)
{
	struct json_object *value;

	if (!state || json_pointer_get(state, pointer, &value) < 0 ||
	    !json_object_is_type(value, json_type_string))
		return NULL;
	return json_object_get_string(value);
}

static bool set_name(struct container_info *info, const char *name)
{
	if (name)
		snprintf(info->name, sizeof(info->name), "%s", name + (name[0] == '/'));
	return name;
}

static bool name_from_files(const char *root, struct container_info *info)
{
	static const struct {
		const char *folder, *file, *pointer;
	} places[] = {
		{ "/var/lib/docker/containers", "config.v2.json", "/Name" },
		{ CONTAINERD_TASKS "/*", "config.json",
		  "/annotations/io.kubernetes.cri.container-name" },
		{ CONTAINERD_TASKS "/*", "config.json", "/annotations/nerdctl~1name" },
		{ "/run/containers/storage/*-containers", "userdata/config.json",
		  "/annotations/io.kubernetes.container.name" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		AUTO_FREE char *pattern =
			xasprintf("%s%s/%s/%s", root, places[i].folder, info->id, places[i].file);
		CLEANUP(globfree) glob_t found = { 0 };
		AUTO_JSON struct json_object *state = NULL;

		if (glob(pattern, 0, NULL, &found) == 0)
			state = read_state(found.gl_pathv[0]);
		if (set_name(info, string_at(state, places[i].pointer)))
			return true;
	}
	return false;
}

static const char *argument_after(const char *arguments, size_t size, const char *flag)
{
	for (const char *word = arguments; word < arguments + size; word += strlen(word) + 1)
		if (streq(word, flag) && word + strlen(word) + 1 < arguments + size)
			return word + strlen(word) + 1;
	return NULL;
}

/*
 * podman keeps names in a database, but tells each container's monitor. Only root's are believed.
 */
static void name_from_conmon(struct container_info *info)
{
	AUTO_VEC pid_list pids = { 0 };

	proc_list_processes(&pids);
	vec_foreach(pid, &pids) {
		AUTO_FREE char *arguments = NULL;
		struct proc_stat process;
		struct stat status;
		const char *id;
		size_t size;

		if (proc_read_stat(*pid, &process) < 0 || !streq(process.name, "conmon") ||
		    stat(proc_path(*pid, "").text, &status) < 0 ||
		    (status.st_uid != 0 && status.st_uid != geteuid()) ||
		    read_file_at(AT_FDCWD, proc_path(*pid, "cmdline").text, STATE_FILE_MAX,
				 &arguments, &size) < 0)
			continue;
		id = argument_after(arguments, size, "-c");
		if (id && streq(id, info->id) &&
		    set_name(info, argument_after(arguments, size, "-n")))
			return;
	}
}

void container_state_find_name(const char *root, struct container_info *info)
{
	if (!name_from_files(root, info))
		name_from_conmon(info);
}

/* Whether `cgroup` is or lies in the cgroup whose folder, under its mount point, is `folder`. */
static bool lies_in(const char *cgroup, const char *folder)
{
	const char *path = text_after(folder, "/sys/fs/cgroup/unified")
				   ?: text_after(folder, "/sys/fs/cgroup");
	const char *rest = path && *path ? text_after(cgroup, path) : NULL;

	return rest && (!*rest || *rest == '/');
}

bool container_state_find_by_cgroup(const char *root, const char *cgroup,
				    struct container_info *info)
{
	AUTO_FREE char *pattern = xasprintf("%s/run/{runc,containerd/runc/*}/*", root);
	CLEANUP(globfree) glob_t found = { 0 };

	glob(pattern, GLOB_BRACE | GLOB_ONLYDIR, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		AUTO_FREE char *path = xasprintf("%s/state.json", found.gl_pathv[i]);
		const char *id = path_base(found.gl_pathv[i]), *folder;
		AUTO_JSON struct json_object *state = NULL;

		/* One with the usual kind of id would have been known by its cgroup's name. */
		if (strlen(id) == sizeof(info->id) - 1)
			continue;
		state = read_state(path);
		folder = string_at(state, "/cgroup_paths/");
		/* runc puts the first process in its cgroup before it writes the state. */
		if (folder ? lies_in(cgroup, folder) : streq(path_base(cgroup), id)) {
			snprintf(info->id, sizeof(info->id), "%s", id);
			return set_name(info, id);
		}
	}
	return false;
}
