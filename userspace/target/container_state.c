#include "target/container_state.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/json.h"
#include "base/procfs.h"
#include "base/text.h"
#include "binary/elf/regular_file.h"
#include "target/host.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <json-c/json.h>
#include <sys/stat.h>

#define STATE_FILE_MAX (16 << 20)
/* containerd's own, and those that k3s and RKE2, k0s, MicroK8s, Docker and its snap bring along. */
#define CONTAINERD_BUNDLES                                                       \
	"{/run{,/k3s,/k0s}/containerd,/var/snap/microk8s/common/run/containerd," \
	"/run/{,snap.}docker/containerd/daemon}/io.containerd.runtime.v2.task/*"
#define CRIO_BUNDLES "/run/containers/storage/*-containers"
#define STORAGE_LIST "containers.json"
#define DOCKER_USUAL_ROOT "/var/lib/docker"

#define SET_TEXT(field, text) snprintf(field, sizeof(field), "%s", text_or_empty(text))

static const char *text_or_empty(const char *text)
{
	return text ?: "";
}

/* A runtime's keys for what it knows of a container in a pod. */
struct pod_keys {
	const char *name, *pod, *namespace;
};

static const struct pod_keys containerd_keys = { "io.kubernetes.cri.container-name",
						 "io.kubernetes.cri.sandbox-name",
						 "io.kubernetes.cri.sandbox-namespace" };
/* The kubelet's labels, which CRI-O and cri-dockerd pass on. */
static const struct pod_keys kubelet_keys = { "io.kubernetes.container.name",
					      "io.kubernetes.pod.name",
					      "io.kubernetes.pod.namespace" };

/* A link on the way, as /var/lib/docker often is, leads where it does on the host. */
static int open_state(const char *path, struct container_record *version)
{
	AUTO_CLOSE int root = open(*host_root() ? host_root() : "/", O_PATH | O_CLOEXEC);
	AUTO_CLOSE int fd = root < 0 ? -1 : regular_file_open(root, path);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0)
		return -ENOENT;
	version->inode = status.st_ino;
	version->changed_ns = timespec_ns(status.st_ctim);
	return take_fd(&fd);
}

/* NULL if it cannot be read. Notes the file in `record`, unless that is NULL. */
static struct json_object *read_state(const char *path, struct container_record *record)
{
	struct container_record version = { 0 };
	AUTO_CLOSE int fd = open_state(path, &version);
	AUTO_FREE char *text = NULL;

	if (fd < 0 || read_fd(fd, STATE_FILE_MAX, &text, NULL) < 0)
		return NULL;
	if (record) {
		free(record->path);
		*record = version;
		record->path = xstrdup(path);
	}
	return json_tokener_parse(text);
}

bool container_record_changed(const struct container_record *record)
{
	struct container_record now = { 0 };
	AUTO_CLOSE int fd = record->path ? open_state(record->path, &now) : -1;

	return fd >= 0 && (now.inode != record->inode || now.changed_ns != record->changed_ns);
}

/* The OCI configuration of the container `id`, from one of the folders that match. */
static struct json_object *read_bundle(const char *folders, const char *id, const char *file)
{
	AUTO_FREE char *pattern = xasprintf("%s%s/%s/%s", host_root(), folders, id, file);
	CLEANUP(globfree) glob_t found = { 0 };

	return glob(pattern, GLOB_BRACE, NULL, &found) == 0
		       ? read_state(found.gl_pathv[0] + strlen(host_root()), NULL)
		       : NULL;
}

/* The value at a JSON pointer if it is of that type, or NULL. */
static struct json_object *value_at(struct json_object *state, const char *pointer, json_type type)
{
	struct json_object *value;

	return state && json_pointer_get(state, pointer, &value) == 0 &&
			       json_object_is_type(value, type)
		       ? value
		       : NULL;
}

static const char *string_at(struct json_object *state, const char *pointer)
{
	return json_object_get_string(value_at(state, pointer, json_type_string));
}

static const char *label(struct json_object *labels, const char *key)
{
	return string_at(json_object_object_get(labels, key), "");
}

static size_t length_of(struct json_object *list)
{
	return json_object_is_type(list, json_type_array) ? json_object_array_length(list) : 0;
}

static bool read_pod(struct json_object *labels, const struct pod_keys *keys,
		     struct container_info *info)
{
	SET_TEXT(info->name, label(labels, keys->name));
	SET_TEXT(info->pod, label(labels, keys->pod));
	SET_TEXT(info->namespace, label(labels, keys->namespace));
	return container_is_named(info);
}

static bool from_containerd(struct json_object *bundle, struct container_info *info)
{
	struct json_object *notes = value_at(bundle, "/annotations", json_type_object);

	SET_TEXT(info->image, label(notes, "io.kubernetes.cri.image-name")
				      ?: label(notes, "io.kubernetes.cri.podsandbox.image-name"));
	if (!read_pod(notes, &containerd_keys, info))
		SET_TEXT(info->name, label(notes, "nerdctl/name"));
	return container_is_named(info);
}

static bool from_crio(struct container_info *info)
{
	AUTO_JSON struct json_object *bundle =
		read_bundle(CRIO_BUNDLES, info->id, "userdata/config.json");
	struct json_object *notes = value_at(bundle, "/annotations", json_type_object);

	SET_TEXT(info->image, label(notes, "io.kubernetes.cri-o.ImageName"));
	return read_pod(notes, &kubelet_keys, info);
}

/*
 * However it was told of its data root, Docker mounts ROOT/containers/ID/hostname and the like in
 * each container. The id is another's if they share a network.
 */
static char *docker_data_root(struct json_object *bundle)
{
	struct json_object *mounts = value_at(bundle, "/mounts", json_type_array);

	for (size_t i = 0; i < length_of(mounts); i++) {
		struct json_object *mount = json_object_array_get_idx(mounts, i);
		const char *source = string_at(mount, "/source") ?: "";
		const char *file = text_after(string_at(mount, "/destination") ?: "", "/etc/");

		for (const char *at = source; file && (at = strstr(at, "/containers/")); at++) {
			const char *id = at + strlen("/containers/");
			size_t length = strspn(id, HEX_DIGITS);

			if (length == ID_LENGTH && id[length] == '/' &&
			    streq(id + length + 1, file))
				return xstrndup(source, at - source);
		}
	}
	return xstrdup(DOCKER_USUAL_ROOT);
}

static bool from_docker(struct json_object *bundle, struct container_info *info,
			struct container_record *record)
{
	AUTO_FREE char *root = docker_data_root(bundle);
	AUTO_FREE char *path = xasprintf("%s/containers/%s/config.v2.json", root, info->id);
	AUTO_JSON struct json_object *state = read_state(path, record);
	struct json_object *labels = value_at(state, "/Config/Labels", json_type_object);
	const char *project = label(labels, "com.docker.compose.project");
	const char *service = label(labels, "com.docker.compose.service");

	SET_TEXT(info->image, string_at(state, "/Config/Image"));
	/* A container inherits its image's labels, so each kind is believed only with its mark. */
	if (info->pod_uid[0] && read_pod(labels, &kubelet_keys, info))
		return true;
	if (project && service && label(labels, "com.docker.compose.container-number"))
		snprintf(info->replica_of, sizeof(info->replica_of), "%s/%s", project, service);
	else
		SET_TEXT(info->replica_of, label(labels, "com.docker.swarm.service.name"));
	SET_TEXT(info->name, text_after(string_at(state, "/Name") ?: "", "/"));
	return container_is_named(info);
}

/* podman's storage lists its containers, under their present names, beside their bundles. */
static bool from_storage(const char *folder, int length, struct container_info *info,
			 struct container_record *record)
{
	static const char *const lists[] = { STORAGE_LIST, "volatile-" STORAGE_LIST };

	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		AUTO_FREE char *path = xasprintf("%.*s%s", length, folder, lists[i]);
		AUTO_JSON struct json_object *list = read_state(path, record);

		for (size_t k = 0; k < length_of(list); k++) {
			struct json_object *entry = json_object_array_get_idx(list, k);
			AUTO_JSON struct json_object *metadata = NULL;

			if (!streq(string_at(entry, "/id") ?: "", info->id))
				continue;
			metadata = json_tokener_parse(string_at(entry, "/metadata") ?: "");
			SET_TEXT(info->image, string_at(metadata, "/image-name"));
			SET_TEXT(info->name, string_at(entry, "/names/0"));
			return container_is_named(info);
		}
	}
	return false;
}

static const char *argument_after(const char *arguments, size_t size, const char *flag)
{
	for (const char *word = arguments; word < arguments + size; word += strlen(word) + 1)
		if (streq(word, flag) && word + strlen(word) + 1 < arguments + size)
			return word + strlen(word) + 1;
	return "";
}

/* podman tells each container's monitor of its name and its bundle. Only root's are believed. */
static void from_podman(struct container_info *info, struct container_record *record)
{
	AUTO_VEC pid_list pids = { 0 };

	proc_list_processes(&pids);
	vec_foreach(pid, &pids) {
		AUTO_FREE char *arguments = NULL;
		const char *bundle, *own;
		struct proc_stat process;
		struct stat status;
		size_t size;

		if (proc_read_stat(*pid, &process) < 0 || !streq(process.name, "conmon") ||
		    stat(proc_path(*pid, "").text, &status) < 0 ||
		    (status.st_uid != 0 && status.st_uid != geteuid()) ||
		    read_file_at(AT_FDCWD, proc_path(*pid, "cmdline").text, STATE_FILE_MAX,
				 &arguments, &size) < 0 ||
		    !streq(argument_after(arguments, size, "-c"), info->id))
			continue;
		bundle = argument_after(arguments, size, "-b");
		own = strstr(bundle, info->id);
		if (!own || !from_storage(bundle, own - bundle, info, record))
			SET_TEXT(info->name, argument_after(arguments, size, "-n"));
		return;
	}
}

void container_state_find_names(struct container_info *info, struct container_record *record)
{
	AUTO_FREE char *last = TAKE(record->path);
	AUTO_JSON struct json_object *bundle = NULL;

	/* podman's list changes with any of its containers, and each would search for its monitor.
	 */
	if (last && text_ends_with(last, STORAGE_LIST) &&
	    from_storage(last, path_base(last) - last, info, record))
		return;
	bundle = read_bundle(CONTAINERD_BUNDLES, info->id, "config.json");
	if (!from_containerd(bundle, info) && !from_docker(bundle, info, record) &&
	    !from_crio(info))
		from_podman(info, record);
}

/* Whether `cgroup` is or lies in the cgroup whose folder, under its mount point, is `folder`. */
static bool lies_in(const char *cgroup, const char *folder)
{
	const char *path = text_after(folder, "/sys/fs/cgroup/unified")
				   ?: text_after(folder, "/sys/fs/cgroup");
	const char *rest = path && *path ? text_after(cgroup, path) : NULL;

	return rest && (!*rest || *rest == '/');
}

void container_state_find_by_cgroup(const char *cgroup, struct container_info *info)
{
	AUTO_FREE char *pattern = xasprintf("%s/run/{runc,containerd/runc/*}/*", host_root());
	CLEANUP(globfree) glob_t found = { 0 };

	glob(pattern, GLOB_BRACE | GLOB_ONLYDIR, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		AUTO_FREE char *path = xasprintf("%s/state.json", found.gl_pathv[i]);
		const char *id = path_base(found.gl_pathv[i]), *folder;
		AUTO_JSON struct json_object *state = NULL;

		/* One with the usual kind of id would have been known by its cgroup's name. */
		if (strlen(id) == sizeof(info->id) - 1)
			continue;
		state = read_state(path + strlen(host_root()), NULL);
		folder = string_at(state, "/cgroup_paths/");
		/* runc puts the first process in its cgroup before it writes the state. */
		if (folder ? lies_in(cgroup, folder) : streq(path_base(cgroup), id)) {
			SET_TEXT(info->id, id);
			SET_TEXT(info->name, id);
			return;
		}
	}
}
