#include "probes/tracked_file.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "probes/attach_thread.h"
#include "probes/moved_code.h"

#include <sys/statvfs.h>

/* The kernel's work to tie probes to N processes grows faster than N squared. */
#define MAX_TIED 256
#define MAX_TIED_CHEAPLY 16
/* A program that runs a few commands is not taken for one that serves from its children. */
#define MAX_UNFORESEEN_CHILDREN 3
/* Tied probes stay through an exec, in case the new program maps the file too. */
#define EXEC_PATIENCE_NS NS_PER_SEC
/* Most writers are done within this time, and their file may be loaded right after. */
#define WRITER_PATIENCE_NS (200 * NS_PER_MS)
/* How long it holds that a file has no strangers. */
#define NO_STRANGERS_NS NS_PER_SEC
#define LEASE_RETRY_NS (100 * NS_PER_MS)

enum scope {
	SCOPE_NONE,
	SCOPE_UNDECIDED, /* until its strangers are known */
	SCOPE_TIED,
	SCOPE_WIDE,
};

enum warning {
	WARNING_DEBUGGER,
	WARNING_WRITER,
	WARNING_NO_LEASE,
	WARNING_STRANGERS,
	WARNING_TOO_MANY,
};

static bool is_first_warning(struct tracked_file *file, enum warning warning)
{
	bool first = !(file->told & 1u << warning);

	file->told |= 1u << warning;
	return first;
}

/* Gaps */

/* Ends the gap that is open, if its reason is another, and begins one unless it is TRACE_GAP_NONE.
 */
static void set_gap(struct file_user *user, enum trace_gap_reason reason, uint64_t time_ns)
{
	const struct tracked_file *file = user->file;
	struct probe_context *context = file->context;

	if (!user->maps || context->state != PROBING_ON || !file->probed.functions.count)
		reason = TRACE_GAP_NONE;
	if (reason == user->gap.reason)
		return;
	if (user->gap.reason)
		gap_log_write(context, user->target->process->pid, file->probed.path, user->gap,
			      time_ns);
	user->gap = (struct gap){ reason, time_ns, false };
}

void tracked_file_write_gaps(struct tracked_file *file)
{
	uint64_t now_ns = clock_now();

	idmap_foreach(entry, &file->users) {
		struct file_user *user = entry->pointer;
		enum trace_gap_reason reason = user->gap.reason;

		set_gap(user, TRACE_GAP_NONE, now_ns);
		set_gap(user, reason, now_ns);
		user->gap.is_continued = true;
	}
}

/* Placements */

static void unplace(struct tracked_file *file, struct placement *placement, enum unplacing why)
{
	if (placement)
		file->context->ops->unplace(file->context->mode, placement, why);
	free(placement);
}

/* File-wide, if there is no user. -EAGAIN if it has to be called again. */
static int place(struct tracked_file *file, struct file_user *user, struct placement **out,
		 struct error *error)
{
	struct probe_context *context = file->context;
	struct placement wanted = { .file = &file->probed,
				    .process = user ? user->target->process : NULL,
				    .is_late = context->state == PROBING_ON };
	AUTO_FREE struct placement *placement = NULL;
	int result;

	if (file->partial && file->partial->process != wanted.process)
		unplace(file, TAKE(file->partial), UNPLACE_UNUSED);
	placement = TAKE(file->partial) ?: xmemdup(&wanted, sizeof(wanted));
	result = context->ops->place(context->mode, placement, error);
	if (result == 0)
		*out = TAKE(placement);
	if (result != -EINPROGRESS)
		return result;
	file->partial = TAKE(placement);
	mode_wake(context->host);
	return -EAGAIN;
}

static void untie(struct file_user *user, enum unplacing why)
{
	if (user->file->partial && user->file->partial->process == user->target->process)
		unplace(user->file, TAKE(user->file->partial), why);
	user->file->tied_count -= user->tied != NULL;
	unplace(user->file, TAKE(user->tied), why);
}

static void unplace_all(struct tracked_file *file, enum unplacing why, enum trace_gap_reason reason)
{
	uint64_t now_ns = clock_now();

	unplace(file, TAKE(file->wide), why);
	unplace(file, TAKE(file->partial), why);
	idmap_foreach(entry, &file->users) {
		struct file_user *user = entry->pointer;

		untie(user, why);
		/* A process that waits for its first probes goes on waiting for the same reason. */
		if (reason != TRACE_GAP_NEW_FILE || !user->gap.reason)
			set_gap(user, reason, now_ns);
	}
}

void tracked_file_unplace(struct tracked_file *file)
{
	unplace_all(file, UNPLACE_UNUSED, TRACE_GAP_NONE);
	file->knows_strangers = false;
	file->is_due = true;
}

/* Users */

struct file_user *tracked_file_use(struct tracked_file *file, struct probed_process *target,
				   const struct file_user *parent)
{
	struct file_user *user = idmap_get_pointer(&file->users, target->process->serial);

	if (user) {
		user->expires_ns = 0;
		return user;
	}
	user = xcalloc(1, sizeof(*user));
	*user = (struct file_user){ .file = file, .target = target };
	user->copies_code = parent ? parent->copies_code
				   : moved_code_request(target->process->pid, file->probed.path,
							file->is_executable) != NULL;
	file->copier_count += user->copies_code;
	file->child_count += parent != NULL;
	file->has_more_to_come |=
		parent ? file->child_count > MAX_UNFORESEEN_CHILDREN : file->context->has_family;
	file->unused_since_ns = 0;
	file->is_due |= !file->wide || user->copies_code;
	idmap_set_pointer(&file->users, target->process->serial, user);
	idmap_set_pointer(&target->uses, (uintptr_t)file, user);
	return user;
}

void file_user_remove(struct file_user *user, uint64_t time_ns)
{
	struct tracked_file *file = user->file;

	set_gap(user, TRACE_GAP_NONE, time_ns);
	untie(user, UNPLACE_UNUSED);
	file->copier_count -= user->copies_code;
	file->is_due |= !file->wide;
	idmap_remove(&file->users, user->target->process->serial);
	idmap_remove(&user->target->uses, (uintptr_t)file);
	if (!file->users.count)
		file->unused_since_ns = clock_now();
	free(user);
}

void file_user_map(struct file_user *user, enum trace_gap_reason reason, uint64_t time_ns)
{
	const struct tracked_file *file = user->file;

	if (user->maps)
		return;
	user->maps = true;
	time_ns = MAX(time_ns, file->context->on_since_ns);
	if (reason == TRACE_GAP_NEW_PROCESS && file->knows_strangers && file->strangers.count)
		reason = TRACE_GAP_SHARED_FILE;
	if (user->is_refused)
		reason = TRACE_GAP_REFUSED;
	/* We hear of a mapping a moment after it was made, and probes may have gone in since. */
	if (!user->tied && !file->wide) {
		set_gap(user, reason, time_ns);
	} else if (time_ns < (user->tied ?: file->wide)->since_ns) {
		set_gap(user, reason, time_ns);
		set_gap(user, TRACE_GAP_NONE, (user->tied ?: file->wide)->since_ns);
	}
}

void file_user_exec(struct file_user *user, uint64_t time_ns)
{
	set_gap(user, TRACE_GAP_NONE, time_ns);
	user->maps = false;
	user->expires_ns = time_ns + EXEC_PATIENCE_NS;
}

void file_user_retie(struct file_user *user, uint64_t time_ns)
{
	if (!user->tied)
		return;
	untie(user, UNPLACE_SUSPENDED);
	set_gap(user, TRACE_GAP_NEW_PROCESS, time_ns);
	user->file->is_due = true;
}

void file_user_check_code(struct file_user *user, const char *outcome)
{
	const struct probed_process *target = user->target;
	struct tracked_file *file = user->file;

	if (user->has_moved_code || (!user->tied && !file->wide) || !target->space ||
	    target->execs_to_go || !moved_code_in(target->space, file->probed.file))
		return;
	user->has_moved_code = true;
	probe_context_warn(file->context,
			   "pid %d has put other memory in the place of code of %s, as programs do "
			   "to get huge pages, and %s; turn that off, or use sampling",
			   target->process->pid, file->probed.path, outcome);
}

/* The lease */

struct leasing {
	struct tracked_file *file;
	pid_t pid; /* of a user, in whose view the path is opened again; or 0 */
	uint64_t patience_ns;
	struct file_lease lease;
	struct mapped_file *successor;
	bool is_read_only;
	int result;
};

static void take_lease(void *context)
{
	struct leasing *job = context;
	const struct tracked_file *file = job->file;
	int fd = mapped_file_fd(file->probed.file);
	struct statvfs system;

	job->result = file_lease_take(&job->lease, fd, file->probed.code, file->checksum,
				      job->patience_ns);
	job->is_read_only =
		job->lease.refusal && fstatvfs(fd, &system) == 0 && system.f_flag & ST_RDONLY;
	if (job->result == -ESTALE && job->pid)
		job->successor = pipeline_open_file(file->context->host->pipeline, job->pid,
						    file->probed.path);
}

static void on_lease(void *context)
{
	AUTO_FREE struct leasing *job = context;
	struct tracked_file *file = job->file;

	file->lease = job->lease;
	file->successor = job->successor;
	file->lease_state = job->result == -ESTALE ? LEASE_STALE
			    : job->result == 0	   ? LEASE_HELD
						   : LEASE_NONE;
	file->lease_retry_ns = job->result < 0 ? clock_now() + LEASE_RETRY_NS : 0;
	file->was_written = job->result < 0;
	file->is_due = true;
	mode_wake(file->context->host);
	if (file->context->state == PROBING_OFF) {
		tracked_file_drop_lease(file);
		return;
	}
	errno = -(job->result ?: job->lease.refusal);
	if (job->result == -EAGAIN && is_first_warning(file, WARNING_WRITER))
		probe_context_warn(file->context,
				   "%s is open for writing, and has no probes until it is closed",
				   file->probed.path);
	else if (job->result < 0 && job->result != -ESTALE &&
		 is_first_warning(file, WARNING_WRITER))
		probe_context_warn(file->context, "cannot probe %s: %m", file->probed.path);
	else if (job->result == 0 && job->lease.refusal && !job->is_read_only &&
		 is_first_warning(file, WARNING_NO_LEASE))
		probe_context_warn(file->context,
				   "cannot hold back writers of %s: %m; while it is probed, "
				   "replace it only by renaming another file over it",
				   file->probed.path);
}

static void request_lease(struct tracked_file *file)
{
	const struct idmap_entry *first = idmap_next(&file->users, NULL);
	struct leasing job = { .file = file };

	if (file->lease_state != LEASE_NONE || clock_now() < file->lease_retry_ns)
		return;
	if (first)
		job.pid = ((const struct file_user *)first->pointer)->target->process->pid;
	if (!file->lease_retry_ns)
		job.patience_ns = WRITER_PATIENCE_NS;
	file->lease_state = LEASE_TAKING;
	mode_offload(file->context->host, take_lease, on_lease, xmemdup(&job, sizeof(job)));
}

void tracked_file_drop_lease(struct tracked_file *file)
{
	if (file->lease_state != LEASE_HELD)
		return;
	file_lease_drop(&file->lease);
	file->lease_state = LEASE_NONE;
}

void tracked_file_check(struct tracked_file *file)
{
	AUTO_VEC VEC(struct file_user *) expired = { 0 };
	uint64_t now_ns = clock_now();

	if (file->lease_state == LEASE_HELD && file_lease_is_broken(&file->lease)) {
		unplace_all(file, UNPLACE_SUSPENDED, TRACE_GAP_FILE_WRITTEN);
		file->context->ops->wait_removed(file->context->mode);
		tracked_file_drop_lease(file);
		file->was_written = true;
	}
	file->is_due |= file->lease_state == LEASE_NONE;
	idmap_foreach(entry, &file->users) {
		struct file_user *user = entry->pointer;

		if (user->expires_ns && user->expires_ns <= now_ns)
			vec_push(&expired, user);
		file->is_due |= user->gap.reason == TRACE_GAP_DEBUGGER;
	}
	vec_foreach(user, &expired)
		file_user_remove(*user, now_ns);
}

/* The scope */

bool tracked_file_wants_wide(const struct tracked_file *file)
{
	const struct probe_context *context = file->context;
	const struct target_spec *target = context->host->target;
	enum probe_scope scope = context->host->options->probe_scope;
	uint32_t ways = HAZARD_FORKS | (file->is_executable ? HAZARD_SPAWNS | HAZARD_SYSCALLS : 0);

	/* A user must not get breakpoints into a program of the system that root starts next. */
	if (target->restrict_to && target->restrict_to->uid != file->identity.owner)
		return false;
	if (scope == PROBE_SCOPE_PROCESS || file->wide_is_refused || file->has_twin ||
	    file->copier_count || moved_code_is_common(file->probed.path))
		return false;
	if (scope == PROBE_SCOPE_FILE || file->users.count > MAX_TIED_CHEAPLY)
		return true;
	if (file->probed.prefers_tied)
		return false;
	return target->by_cgroup ||
	       (target->children && (file->has_more_to_come || file->hazards & ways));
}

static bool strangers_allow_wide(const struct tracked_file *file)
{
	const struct mode_host *host = file->context->host;

	if (!file->strangers.count)
		return true;
	/* Only root may slow the processes of others. */
	if (host->target->restrict_to || file->strangers.copies_code ||
	    !file->probed.functions.count)
		return false;
	return host->options->probe_scope == PROBE_SCOPE_FILE ||
	       file->users.count > MAX(MAX_TIED, file->strangers.count);
}

static bool is_debugged(const struct file_user *user)
{
	vec_foreach(process, &user->file->context->debugged)
		if (process->pid == user->target->process->pid)
			return true;
	return false;
}

/* The most that the debuggers on the host allow. */
static enum scope scope_for_debuggers(struct tracked_file *file)
{
	enum scope scope = SCOPE_WIDE;

	vec_foreach(process, &file->context->debugged) {
		if (!debugged_process_maps(process, &file->identity))
			continue;
		if (process->has_had_probes && is_first_warning(file, WARNING_DEBUGGER))
			probe_context_warn(
				file->context,
				"%s has no probes while a process that maps it is under a "
				"debugger, or another user of ptrace",
				file->probed.path);
		if (process->has_had_probes)
			return SCOPE_NONE;
		scope = SCOPE_TIED;
	}
	idmap_foreach(entry, &file->users)
		if (is_debugged(entry->pointer))
			scope = SCOPE_TIED;
	return scope;
}

/* For SCOPE_NONE it also gives the reason. */
static enum scope choose_scope(struct tracked_file *file, enum trace_gap_reason *reason)
{
	enum scope allowed = scope_for_debuggers(file);

	*reason = TRACE_GAP_DEBUGGER;
	if (file->lease_state != LEASE_HELD) {
		*reason = file->was_written ? TRACE_GAP_FILE_WRITTEN : TRACE_GAP_NEW_FILE;
		return SCOPE_NONE;
	}
	if (allowed != SCOPE_WIDE)
		return allowed;
	if (!tracked_file_wants_wide(file) && (!file->wide || file->has_twin || file->copier_count))
		return SCOPE_TIED;
	if (!file->wide && !file->strangers.count &&
	    clock_now() > file->strangers_ns + NO_STRANGERS_NS)
		file->knows_strangers = false;
	if (file->knows_strangers)
		return strangers_allow_wide(file) ? SCOPE_WIDE : SCOPE_TIED;
	return SCOPE_UNDECIDED;
}

/* False if it has to be tried again. */
static bool widen(struct tracked_file *file)
{
	struct error error;
	int result = file->wide ? 0 : place(file, NULL, &file->wide, &error);

	/* Tying meets the same failure, if it is not one of file-wide probes alone, and tells. */
	file->wide_is_refused = result < 0 && result != -EAGAIN;
	if (result < 0)
		return false;
	file->wide->since_ns = file->wide->since_ns ?: clock_now();
	idmap_foreach(entry, &file->users) {
		untie(entry->pointer, UNPLACE_REPLACED);
		set_gap(entry->pointer, TRACE_GAP_NONE, file->wide->since_ns);
		file_user_check_code(entry->pointer, "probes do not see what runs there");
	}
	if (file->strangers.count && is_first_warning(file, WARNING_STRANGERS))
		probe_context_warn(file->context,
				   "the probes in %s also slow the processes that map it and are "
				   "not traced, %zu at present",
				   file->probed.path, file->strangers.count);
	return true;
}

static int refuse_copier(const struct file_user *user, struct error *error)
{
	const struct tracked_file *file = user->file;
	pid_t pid = user->target->process->pid;
	const char *request =
		user->copies_code ? moved_code_request(pid, file->probed.path, file->is_executable)
				  : NULL;

	if (!request)
		return 0;
	return error_set(error, EPERM,
			 "cannot probe %s in pid %d: with %s it runs a copy of its code, where "
			 "probes would see nothing or kill it; turn that off, or use sampling",
			 file->probed.path, pid, request);
}

/* False if it has to be tried again. */
static bool tie(struct file_user *user)
{
	struct tracked_file *file = user->file;
	struct probe_context *context = file->context;
	struct probed_process *target = user->target;
	struct error error;
	int result;

	if (process_is_debugged(target->process->pid)) {
		set_gap(user, TRACE_GAP_DEBUGGER, clock_now());
		return true;
	}
	target->attach_thread = target->attach_thread ?: attach_thread_of(target->process->pid);
	result = refuse_copier(user, &error) ?: place(file, user, &user->tied, &error);
	if (result == -EAGAIN)
		return false;
	if (result == 0) {
		file->tied_count++;
		user->tied->since_ns = file->wide ? file->wide->since_ns : clock_now();
		set_gap(user, TRACE_GAP_NONE, clock_now());
		file_user_check_code(user, "probes do not see what runs there");
		return true;
	}
	user->is_refused = true;
	if (result != -ESRCH) {
		probe_context_fail(context, context->state == PROBING_STARTING, result, &error);
		set_gap(user, TRACE_GAP_REFUSED, clock_now());
	}
	return true;
}

/* False if it has to go on later. File-wide probes go only when all their users have their own. */
static bool tie_all(struct tracked_file *file, uint64_t deadline_ns)
{
	size_t most = file->probed.functions.count ? MAX_TIED : MAX_TIED_CHEAPLY;
	bool is_complete = true;

	idmap_foreach(entry, &file->users) {
		struct file_user *user = entry->pointer;

		if (is_debugged(user)) {
			untie(user, UNPLACE_SUSPENDED);
			set_gap(user, TRACE_GAP_DEBUGGER, clock_now());
		} else if (user->is_refused) {
			set_gap(user, user->gap.reason ?: TRACE_GAP_REFUSED, clock_now());
		} else if (user->tied || user->expires_ns) {
			continue;
		} else if (file->tied_count >= most) {
			set_gap(user, TRACE_GAP_TOO_MANY_PROCESSES, clock_now());
			if (most == MAX_TIED && is_first_warning(file, WARNING_TOO_MANY))
				probe_context_warn(
					file->context,
					"%s is probed in only %d of its processes, since "
					"it cannot be probed in all at once",
					file->probed.path, MAX_TIED);
		} else if (clock_now() >= deadline_ns || file->context->result ||
			   (file->partial && !is_complete)) {
			mode_wake(file->context->host);
			is_complete = false;
		} else {
			is_complete &= tie(user);
		}
	}
	if (is_complete) {
		unplace(file, TAKE(file->wide), UNPLACE_REPLACED);
		unplace(file, TAKE(file->partial), UNPLACE_UNUSED);
	}
	return is_complete;
}

static void unplace_lost(struct tracked_file *file)
{
	if (file->wide && file->wide->is_lost) {
		unplace_all(file, UNPLACE_SUSPENDED, TRACE_GAP_REFUSED);
		file->wide_is_refused = true;
	}
	idmap_foreach(entry, &file->users) {
		struct file_user *user = entry->pointer;

		if (user->tied && user->tied->is_lost) {
			untie(user, UNPLACE_SUSPENDED);
			user->is_refused = true;
		}
	}
}

void tracked_file_update(struct tracked_file *file, uint64_t deadline_ns)
{
	enum trace_gap_reason reason;

	if (!file->is_due)
		return;
	unplace_lost(file);
	request_lease(file);
	switch (choose_scope(file, &reason)) {
	case SCOPE_NONE:
		unplace_all(file, UNPLACE_SUSPENDED, reason);
		file->is_due = file->lease_state == LEASE_TAKING;
		break;
	case SCOPE_UNDECIDED:
		/* A few processes that run unseen do not wait for the search. */
		if (file->context->state == PROBING_ON && file->users.count <= MAX_TIED_CHEAPLY &&
		    file->probed.functions.count <= MAX_TIED)
			tie_all(file, deadline_ns);
		break;
	case SCOPE_WIDE:
		file->is_due = !widen(file);
		if (!file->wide_is_refused)
			break;
		/* fallthrough */
	case SCOPE_TIED:
		file->is_due = !tie_all(file, deadline_ns);
		break;
	}
}
