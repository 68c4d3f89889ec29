#include "probes/uprobe_event.h"

#include "base/alloc.h"
#include "base/intern.h"
#include "base/io.h"
#include "base/text.h"
#include "bpf/abi/events_probe.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/random.h>
#include <sys/syscall.h>

#define MOUNT_POINT "/sys/kernel/tracing"
#define GROUP_PREFIX "tracectl_"
#define MAX_DEFINITIONS_SIZE (1 << 30)

/*
 * Removing an event of several probes while it is enabled makes the kernel use freed memory. So a
 * group's name has its owner's pid and a token, the owner locks the byte of uprobe_events that the
 * token numbers, and a group is stale only when both the lock and the process are gone.
 */
struct tracefs {
	int root, definitions;
	char group[48];
	atomic_uint_fast64_t events_made;
};

struct uprobe_event {
	struct tracefs *tracefs;
	char name[80]; /* GROUP/EVENT */
	int perf_fd, cookie_map_fd;
	VEC(struct probe_key) keys;
};

static int mount_privately(void)
{
	AUTO_CLOSE int context = fsopen("tracefs", FSOPEN_CLOEXEC);

	if (context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
		return -1;
	return fsmount(context, FSMOUNT_CLOEXEC, 0);
}

int tracefs_open_to_lock(void)
{
	int fd = open(MOUNT_POINT "/uprobe_events", O_RDONLY | O_CLOEXEC);
	AUTO_CLOSE int root = fd < 0 ? mount_privately() : -1;

	if (root >= 0)
		fd = openat(root, "uprobe_events", O_RDONLY | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

static int open_definitions(struct tracefs *tracefs, int root)
{
	if (root < 0)
		return -errno;
	tracefs->definitions = openat(root, "uprobe_events", O_WRONLY | O_APPEND | O_CLOEXEC);
	if (tracefs->definitions < 0) {
		int failure = -errno;

		close(root);
		return failure;
	}
	tracefs->root = root;
	return 0;
}

static void remove_event(const struct tracefs *tracefs, const char *name)
{
	AUTO_FREE char *line = xasprintf("-:%s\n", name);

	/* It fails only if the event is not there. */
	write_all(tracefs->definitions, line, strlen(line));
}

static struct flock token_lock(uint32_t token)
{
	return (struct flock){ .l_type = F_WRLCK, .l_start = token, .l_len = 1 };
}

static bool is_stale(const struct tracefs *tracefs, const char *name)
{
	const char *rest = text_after(name, GROUP_PREFIX);
	struct flock lock;
	char *end;
	long pid;

	if (!rest)
		return false;
	pid = strtol(rest, &end, 10);
	if (pid <= 0 || pid > INT32_MAX || *end != '_')
		return false;
	lock = token_lock(strtoul(end + 1, &end, 16));
	return *end == '/' && fcntl(tracefs->definitions, F_OFD_GETLK, &lock) == 0 &&
	       lock.l_type == F_UNLCK && kill(pid, 0) < 0 && errno == ESRCH;
}

static void remove_stale_events(const struct tracefs *tracefs)
{
	CLEANUP(intern_clear) struct intern names = { 0 };
	AUTO_FREE char *text = NULL;
	char *rest, *line;

	if (read_file_at(tracefs->root, "uprobe_events", MAX_DEFINITIONS_SIZE, &text, NULL) < 0)
		return;
	/* A line for each probe: "p:GROUP/EVENT PATH:OFFSET". */
	for (rest = text; (line = strsep(&rest, "\n"));)
		if (line[0] && line[1] == ':')
			intern_add(&names, line + 2, strcspn(line + 2, " "));
	for (uint32_t id = 1; id <= intern_count(&names); id++)
		if (is_stale(tracefs, intern_data(&names, id)))
			remove_event(tracefs, intern_data(&names, id));
}

int tracefs_open(struct tracefs **out, struct error *error)
{
	CLEANUP(tracefs_freep) struct tracefs *tracefs = xcalloc(1, sizeof(*tracefs));
	struct flock lock;
	uint32_t token;
	int result;

	tracefs->root = tracefs->definitions = -1;
	result = open_definitions(tracefs, mount_privately());
	if (result < 0 && open_definitions(tracefs, open(MOUNT_POINT, O_PATH | O_CLOEXEC)) < 0)
		return error_set(
			error, result,
			"cannot define uprobes in tracefs: %m; that needs root and a kernel "
			"with CONFIG_UPROBE_EVENTS that is not locked down");
	remove_stale_events(tracefs);
	if (getrandom(&token, sizeof(token), GRND_INSECURE) < 0)
		return error_set(error, errno, "cannot name a tracefs event: %m");
	lock = token_lock(token);
	if (fcntl(tracefs->definitions, F_OFD_SETLK, &lock) < 0)
		return error_set(error, errno, "cannot lock uprobe_events in tracefs: %m");
	snprintf(tracefs->group, sizeof(tracefs->group), GROUP_PREFIX "%d_%" PRIx32, getpid(),
		 token);
	*out = TAKE(tracefs);
	return 0;
}

void tracefs_free(struct tracefs *tracefs)
{
	if (!tracefs)
		return;
	closep(&tracefs->definitions);
	closep(&tracefs->root);
	free(tracefs);
}

static int define_probes(const struct uprobe_event *event, const struct probe_request *request)
{
	char line[192];

	for (size_t i = 0; i < request->count; i++) {
		int length = snprintf(line, sizeof(line),
				      "%c:%s /proc/self/fd/%d:0x%" PRIx64 "(0x%" PRIx64 ")\n",
				      request->at_return ? 'r' : 'p', event->name, request->file_fd,
				      request->probes[i].offset, request->probes[i].semaphore);
		int result = write_all(event->tracefs->definitions, line, length);

		if (result < 0)
			return result;
	}
	return 0;
}

static int read_event_id(const struct uprobe_event *event)
{
	AUTO_FREE char *path = xasprintf("events/%s/id", event->name);
	AUTO_FREE char *text = NULL;
	int result = read_file_at(event->tracefs->root, path, 64, &text, NULL);

	return result < 0 ? result : (int)strtol(text, NULL, 10);
}

static int store_cookies(struct uprobe_event *event, const struct probe_request *request, int id)
{
	AUTO_FREE uint64_t *cookies = xcalloc(request->count, sizeof(*cookies));
	uint32_t count = request->count;
	int result;

	for (size_t i = 0; i < request->count; i++) {
		vec_push(&event->keys, (struct probe_key){ id, request->probes[i].offset });
		cookies[i] = request->probes[i].cookie;
	}
	result = bpf_map_update_batch(event->cookie_map_fd, event->keys.items, cookies, &count,
				      NULL);
	event->keys.count = MIN(count, event->keys.count);
	return result;
}

/* No BPF link: anyone who lists links could keep the event enabled past our close. */
static int enable(struct uprobe_event *event, int id, int program_fd, pid_t tid)
{
	struct perf_event_attr attributes = {
		.type = PERF_TYPE_TRACEPOINT,
		.size = sizeof(attributes),
		.config = id,
		.sample_period = 1,
	};

	/* An event of all processes needs a CPU, but its program runs on every one. */
	event->perf_fd = syscall(SYS_perf_event_open, &attributes, tid,
				 tid < 0 ? sched_getcpu() : -1, -1, PERF_FLAG_FD_CLOEXEC);
	if (event->perf_fd < 0 || ioctl(event->perf_fd, PERF_EVENT_IOC_SET_BPF, program_fd) < 0)
		return -errno;
	return 0;
}

int uprobe_event_attach(struct tracefs *tracefs, int program_fd, int cookie_map_fd,
			const struct probe_request *request, pid_t tid, struct uprobe_event **out)
{
	struct uprobe_event *event = xcalloc(1, sizeof(*event));
	int id, result;

	*event = (struct uprobe_event){ .tracefs = tracefs,
					.perf_fd = -1,
					.cookie_map_fd = cookie_map_fd };
	snprintf(event->name, sizeof(event->name), "%s/set_%" PRIuFAST64, tracefs->group,
		 atomic_fetch_add(&tracefs->events_made, 1));
	id = define_probes(event, request) ?: read_event_id(event);
	result = id < 0 ? id
			: store_cookies(event, request, id) ?: enable(event, id, program_fd, tid);
	if (result < 0) {
		uprobe_event_close(event);
		return result;
	}
	*out = event;
	return 0;
}

void uprobe_event_close(struct uprobe_event *event)
{
	uint32_t count = event->keys.count;

	closep(&event->perf_fd);
	/* Before the event goes, since the next one may get its id. */
	if (count)
		bpf_map_delete_batch(event->cookie_map_fd, event->keys.items, &count, NULL);
	remove_event(event->tracefs, event->name);
	vec_free(&event->keys);
	free(event);
}
