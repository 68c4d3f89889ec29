#include "target/members.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/idmap.h"
#include "base/text.h"
#include "target/command_reader.h"
#include "target/container_cache.h"
#include "target/moved_text.h"

#include <fcntl.h>
#include <sys/stat.h>

/* A process with more executable mappings than this gets no more: their frames are unknown code. */
#define SPACE_MAX_MAPPINGS 16384
/* Each change holds a whole space, so a burst of N mappings would take memory as N squared. */
#define LARGE_SPACE 128
#define REPORTED_MAX_MAPPINGS (1 << 20)
#define RENAME_ROUND_NS NS_PER_SEC

struct member {
	struct process *process;
	struct address_space *space;
	struct root *root;
	uint64_t cgroup_key;	 /* in the cache of containers */
	uint64_t container_hash; /* of what has been told of its container */
	char *command;		 /* NULL if it is not known */
	bool has_jit_home;
	uint64_t unreported_ns; /* of its last mapping that was held back; 0: there is none */
};

struct members {
	struct file_cache *files;
	struct idmap by_pid;
	struct container_cache containers;
	struct root *own_root;
	uint64_t last_serial;
	uint64_t last_version;
	change_list changes;
	VEC(struct address_space *) reported; /* the large ones that changes may still hold */
	bool has_unreported;
	bool reads_commands;
	uint64_t last_change_ns, next_rename_round_ns;
};

struct members *members_new(struct file_cache *files, bool command_lines)
{
	struct members *members = xcalloc(1, sizeof(*members));

	members->files = files;
	members->reads_commands = command_lines;
	members->own_root = root_of(getpid(), NULL);
	return members;
}

static void member_free(struct member *member)
{
	process_unref(member->process);
	address_space_unref(member->space);
	root_unref(member->root);
	free(member->command);
	free(member);
}

void members_free(struct members *members)
{
	if (!members)
		return;
	idmap_foreach(entry, &members->by_pid)
		member_free(entry->pointer);
	idmap_clear(&members->by_pid);
	container_cache_clear(&members->containers);
	vec_foreach(change, &members->changes)
		target_change_release(change);
	vec_free(&members->changes);
	vec_foreach(space, &members->reported)
		address_space_unref(*space);
	vec_free(&members->reported);
	root_unref(members->own_root);
	free(members);
}

static struct target_change *report(struct members *members, const struct member *member,
				    enum change_kind kind, uint64_t time_ns, pid_t tid,
				    const char *name)
{
	struct target_change change = { .kind = kind,
					.time_ns = time_ns,
					.process = process_ref(member->process),
					.space = address_space_ref(member->space),
					.tid = tid };

	memcpy(change.name, name, strnlen(name, TASK_NAME_SIZE - 1));
	vec_push(&members->changes, change);
	members->last_change_ns = time_ns;
	return &vec_last(&members->changes);
}

/* Takes `command`, which may be NULL. */
static void set_command(struct members *members, struct member *member, char *command,
			uint64_t time_ns)
{
	free(member->command);
	member->command = command;
	if (command)
		report(members, member, CHANGE_COMMAND, time_ns, member->process->pid, "")
			->command = xstrdup(command);
}

/* One process that stalls the reading costs us seconds, so no second one gets the chance. */
static void read_commands(struct members *members, const pid_t *pids, size_t count, char **commands)
{
	if (count && members->reads_commands && commands_read(pids, count, commands) == -ETIMEDOUT)
		members->reads_commands = false;
}

static char *read_command(struct members *members, pid_t pid)
{
	char *command = NULL;

	read_commands(members, &pid, 1, &command);
	return command;
}

static void leave(struct members *members, pid_t pid, uint64_t time_ns)
{
	struct member *member = idmap_get_pointer(&members->by_pid, pid);

	if (!member)
		return;
	report(members, member, CHANGE_EXIT, time_ns, pid, "");
	idmap_remove(&members->by_pid, pid);
	member_free(member);
}

static uint64_t hash_container(const struct container_info *container)
{
	return hash_bytes(0, container, sizeof(*container));
}

/* `parents` stands in if its own container is not known, and may be NULL. */
static struct member *join(struct members *members, pid_t pid, pid_t parent, uint64_t start_ns,
			   uint64_t cgroup_id, const struct container_info *parents)
{
	uint64_t key = container_cache_add_process(&members->containers, pid, cgroup_id);
	const struct container_info *own;
	struct member *member = xcalloc(1, sizeof(*member));
	struct process process = { .references = 1,
				   .serial = ++members->last_serial,
				   .pid = pid,
				   .parent = parent,
				   .start_ns = start_ns };

	if (parents && container_is_named(parents))
		container_cache_inherit(&members->containers, key, parents);
	own = container_cache_get(&members->containers, key);
	if (own || parents)
		process.container = *(own ?: parents);
	member->cgroup_key = key;
	member->container_hash = process.container.id[0] ? hash_container(&process.container) : 0;
	member->process = xmemdup(&process, sizeof(process));
	idmap_set_pointer(&members->by_pid, pid, member);
	return member;
}

static void update_root(struct members *members, struct member *member, pid_t tid)
{
	struct root *root = root_of(tid, member->root ?: members->own_root);

	if (root) {
		root_unref(member->root);
		member->root = root;
	}
}

static enum mapping_kind classify(const struct map_report *map)
{
	if (streq(map->path, "[uprobes]"))
		return MAPPING_PROBES;
	if (streq(map->path, "[vdso]"))
		return MAPPING_FILE;
	return map_is_anonymous(map) ? MAPPING_ANONYMOUS : MAPPING_FILE;
}

/* Whether it would take the place of a file's own code. */
static bool covers_file(const struct address_space *space, const struct mapping *mapping)
{
	for (const struct mapping *old = space->mappings; old < space->mappings + space->count;
	     old++)
		if (old->file && !old->may_be_copy && old->start < mapping->end &&
		    mapping->start < old->end)
			return true;
	return false;
}

/* `known` is the file if the caller has it. A scan has no time. False if nothing has changed. */
static bool add_mapping(struct members *members, struct member *member, pid_t tid,
			const struct map_report *map, struct mapped_file *known, uint64_t time_ns)
{
	struct mapping mapping = { .start = map->start, .end = map->end, .kind = classify(map) };
	struct address_space *space;

	if (map->start >= UNWIND_NO_ADDRESS)
		return false;
	if (member->space->count >= SPACE_MAX_MAPPINGS) {
		/* What it replaces must still lose its names. */
		if (!address_space_widen(member->space, &mapping))
			return false;
		mapping.kind = MAPPING_ANONYMOUS;
	}
	if (mapping.kind == MAPPING_FILE && map->path[0] == '[') {
		mapping.file = map->start > UINT32_MAX ? file_cache_get_vdso(members->files)
						       : file_cache_get_compat_vdso(members->files);
	} else if (mapping.kind == MAPPING_FILE) {
		mapping.offset = map->offset;
		mapping.file =
			known ? mapped_file_ref(known)
			      : file_cache_get_mapped(members->files, tid, member->root, map);
	}
	mapping.is_shared = classify(map) == MAPPING_ANONYMOUS && map->inode;
	mapping.may_be_copy = mapping.file ? mapped_file_is_memory(mapping.file)
					   : mapping.kind == MAPPING_ANONYMOUS;
	if (mapping.may_be_copy &&
	    (covers_file(member->space, &mapping) ||
	     moved_text_has_read(member->space->moved, mapping.start, mapping.end)))
		mapping.replaced_ns = time_ns;
	space = address_space_with(member->space, &mapping, ++members->last_version, time_ns);
	mapped_file_unref(mapping.file);
	if (!space)
		return false;
	/* A scan does not show what was there before, so anything that it finds may have been
	 * moved. */
	if (mapping.replaced_ns || (mapping.may_be_copy && !time_ns && !space->moved)) {
		moved_text_unref(space->moved);
		space->moved = moved_text_new(members->files);
	}
	address_space_unref(member->space);
	member->space = space;
	return true;
}

struct scan {
	struct members *members;
	struct member *member;
	pid_t tid;
	const struct address_space *old;
	uint64_t only_inode; /* 0: all */
};

static void scan_mapping(void *context, const struct map_report *map)
{
	struct scan *scan = context;
	const struct mapping *old = scan->old ? address_space_find(scan->old, map->start) : NULL;
	bool unchanged = old && old->file && mapped_file_matches(old->file, map);

	if (!scan->only_inode || scan->only_inode == map->inode)
		add_mapping(scan->members, scan->member, scan->tid, map,
			    unchanged ? old->file : NULL, 0);
}

static void scan_space(struct members *members, struct member *member, pid_t tid)
{
	struct address_space *old = member->space;
	struct scan scan = { members, member, tid, old, 0 };
	struct statx executable;

	update_root(members, member, tid);
	member->space = address_space_new(++members->last_version);
	/* The executable has to come first. */
	if (statx(AT_FDCWD, proc_path(tid, "exe").text, AT_STATX_DONT_SYNC, STATX_INO,
		  &executable) == 0) {
		scan.only_inode = executable.stx_ino;
		proc_visit_maps(tid, scan_mapping, &scan);
		scan.only_inode = 0;
	}
	proc_visit_maps(tid, scan_mapping, &scan);
	address_space_unref(old);
}

static void scan_threads(struct members *members, const struct member *member, uint64_t time_ns)
{
	AUTO_VEC pid_list tids = { 0 };
	struct proc_stat stat;

	proc_list_threads(member->process->pid, &tids);
	vec_foreach(tid, &tids)
		if (proc_read_stat(*tid, &stat) == 0 && !proc_is_dead(&stat))
			report(members, member, CHANGE_THREAD, time_ns, *tid, stat.name);
}

/* For a process that was not seen from its fork on. Takes `command`, which may be NULL. */
static void scan_process(struct members *members, pid_t pid, uint64_t cgroup_id, char *command,
			 uint64_t time_ns)
{
	AUTO_FREE char *owned = command;
	struct member *member = idmap_get_pointer(&members->by_pid, pid);
	pid_t tid = proc_live_thread(pid);
	struct proc_stat stat;
	bool known;

	/* If it has ended, its own last reports may still be to come. */
	if (!tid || proc_read_stat(pid, &stat) < 0)
		return;
	known = member && !process_was_succeeded(member->process, &stat);
	if (!known) {
		leave(members, pid, time_ns);
		member = join(members, pid, stat.parent, stat.start_ns, cgroup_id, NULL);
	}
	scan_space(members, member, tid);
	report(members, member, known ? CHANGE_RESCAN : CHANGE_PROCESS, time_ns, pid, stat.name);
	scan_threads(members, member, time_ns);
	set_command(members, member, TAKE(owned), time_ns);
}

void members_scan(struct members *members, const pid_list *pids, uint64_t time_ns)
{
	CLEANUP(idmap_clear) struct idmap wanted = { 0 };
	AUTO_FREE char **commands = xcalloc(pids->count + 1, sizeof(*commands));
	AUTO_VEC pid_list gone = { 0 };

	read_commands(members, pids->items, pids->count, commands);
	for (size_t i = 0; i < pids->count; i++) {
		idmap_set(&wanted, pids->items[i], true);
		scan_process(members, pids->items[i], 0, commands[i], time_ns);
	}
	idmap_foreach(entry, &members->by_pid)
		if (!idmap_get(&wanted, entry->key))
			vec_push(&gone, entry->key);
	vec_foreach(pid, &gone)
		leave(members, *pid, time_ns);
}

static pid_t parent_of(pid_t pid)
{
	struct proc_stat stat;

	return proc_read_stat(pid, &stat) == 0 ? stat.parent : 0;
}

/* `origin` is the member whose memory it starts with, if any. */
static void on_new_process(struct members *members, const struct lifecycle_event *event,
			   const struct member *origin)
{
	struct container_info container = { 0 };
	struct address_space *space = origin ? address_space_ref(origin->space) : NULL;
	struct root *root = origin ? root_ref(origin->root) : NULL;
	char *command = origin && origin->command ? xstrdup(origin->command) : NULL;
	struct proc_stat stat = { .parent = event->parent, .start_ns = event->time_ns };
	struct member *member;

	if (origin)
		container = origin->process->container;
	if (origin && event->kind == LIFECYCLE_MOVE)
		stat = (struct proc_stat){ .parent = origin->process->parent,
					   .start_ns = origin->process->start_ns };
	else if (event->kind == LIFECYCLE_MOVE)
		stat.parent = parent_of(event->pid);
	leave(members, event->pid, event->time_ns);
	member =
		join(members, event->pid, stat.parent, stat.start_ns, event->cgroup_id, &container);
	member->space = space;
	member->root = root;
	if (!space) {
		scan_space(members, member, event->pid);
		command = command ?: read_command(members, event->pid);
	}
	report(members, member, CHANGE_PROCESS, event->time_ns, event->pid, event->name)->parent =
		event->parent;
	report(members, member, CHANGE_THREAD, event->time_ns, event->pid, event->name);
	if (event->kind == LIFECYCLE_MOVE)
		scan_threads(members, member, event->time_ns);
	set_command(members, member, command, event->time_ns);
}

/* A process that enters a container is told as a new one, since a process never changes. */
static void on_move(struct members *members, const struct member *member,
		    const struct lifecycle_event *event)
{
	uint64_t key =
		container_cache_add_process(&members->containers, event->pid, event->cgroup_id);
	const struct container_info *to = container_cache_get(&members->containers, key);
	const struct container_info *from = &member->process->container;

	if (to && (!streq(to->id, from->id) || !streq(to->unit, from->unit)))
		on_new_process(members, event, member);
}

void members_notice_renames(struct members *members, uint64_t time_ns)
{
	if (time_ns < members->next_rename_round_ns)
		return;
	members->next_rename_round_ns = time_ns + RENAME_ROUND_NS;
	idmap_foreach(entry, &members->by_pid) {
		struct member *member = entry->pointer;
		const struct container_info *container =
			member->container_hash
				? container_cache_get(&members->containers, member->cgroup_key)
				: NULL;

		if (!container || hash_container(container) == member->container_hash)
			continue;
		member->container_hash = hash_container(container);
		report(members, member, CHANGE_CONTAINER, time_ns, entry->key, "")->container =
			xmemdup(container, sizeof(*container));
	}
}

void members_on_lifecycle(struct members *members, const struct lifecycle_event *event)
{
	struct member *member = idmap_get_pointer(&members->by_pid, event->pid);

	if (event->kind == LIFECYCLE_FORK)
		on_new_process(members, event, idmap_get_pointer(&members->by_pid, event->parent));
	else if (event->kind == LIFECYCLE_MOVE && !member)
		on_new_process(members, event, NULL);
	else if (event->kind == LIFECYCLE_MOVE)
		on_move(members, member, event);
	else if (event->kind == LIFECYCLE_EXIT)
		leave(members, event->pid, event->time_ns);
	else if (member && event->kind != LIFECYCLE_EXEC)
		report(members, member,
		       event->kind == LIFECYCLE_THREAD ? CHANGE_THREAD : CHANGE_THREAD_EXIT,
		       event->time_ns, event->tid, event->name);
}

void members_on_command(struct members *members, pid_t pid, const char *command, uint64_t time_ns)
{
	struct member *member = idmap_get_pointer(&members->by_pid, pid);

	if (member)
		set_command(members, member, xstrdup(command), time_ns);
}

/* Found at once, since the process may be gone by the time its first sample is decoded. */
static void offer_jit_home(struct member *member, const struct sideband_record *record,
			   struct target_change *change)
{
	if (member->has_jit_home || (classify(&record->map) != MAPPING_ANONYMOUS &&
				     !text_after(record->map.path, "/memfd:")))
		return;
	change->jit_home = jit_home_find(record->tid, member->root, true);
	member->has_jit_home = true;
}

/* Lets go of those that nobody else holds, and returns how many mappings the rest have. */
static size_t prune_reported(struct members *members)
{
	size_t kept = 0, mappings = 0;

	vec_foreach(space, &members->reported) {
		if ((*space)->references == 1) {
			address_space_unref(*space);
			continue;
		}
		mappings += (*space)->count;
		members->reported.items[kept++] = *space;
	}
	members->reported.count = kept;
	return mappings;
}

/* Whether the mapping that has just been added is left for one CHANGE_RESCAN to tell of. */
static bool hold_back(struct members *members, struct member *member, uint64_t time_ns)
{
	if (member->space->count < LARGE_SPACE)
		return false;
	if (!member->unreported_ns && prune_reported(members) < REPORTED_MAX_MAPPINGS) {
		vec_push(&members->reported, address_space_ref(member->space));
		return false;
	}
	member->unreported_ns = time_ns;
	members->has_unreported = true;
	return true;
}

static void report_held_back(struct members *members)
{
	idmap_foreach(entry, &members->by_pid) {
		struct member *member = entry->pointer;

		if (member->unreported_ns)
			report(members, member, CHANGE_RESCAN,
			       MAX(member->unreported_ns, members->last_change_ns), entry->key, "");
		member->unreported_ns = 0;
	}
	members->has_unreported = false;
}

bool members_on_sideband(struct members *members, const struct sideband_record *record)
{
	struct member *member = idmap_get_pointer(&members->by_pid, record->pid);
	struct target_change *change;

	if (!member)
		return false;
	if (record->kind == SIDEBAND_NAME) {
		report(members, member, CHANGE_THREAD, record->time_ns, record->tid,
		       record->map.path);
	} else if (record->kind == SIDEBAND_EXEC) {
		address_space_unref(member->space);
		member->space = address_space_new(++members->last_version);
		member->has_jit_home = false;
		free(TAKE(member->command));
		update_root(members, member, record->tid);
		report(members, member, CHANGE_EXEC, record->time_ns, record->tid,
		       record->map.path);
	} else if (add_mapping(members, member, record->tid, &record->map, NULL, record->time_ns) &&
		   !hold_back(members, member, record->time_ns)) {
		change = report(members, member, CHANGE_MAP, record->time_ns, record->tid, "");
		change->mapping = address_space_find(change->space, record->map.start);
		offer_jit_home(member, record, change);
	}
	return true;
}

bool members_tell_changes(struct members *members, bool with_held_back,
			  void (*visit)(void *context, const struct target_change *change),
			  void *context)
{
	if (with_held_back && members->has_unreported)
		report_held_back(members);
	vec_foreach(change, &members->changes) {
		visit(context, change);
		target_change_release(change);
	}
	vec_free(&members->changes);
	prune_reported(members);
	return members->has_unreported;
}
