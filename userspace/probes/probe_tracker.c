#include "probes/probe_tracker.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "binary/symbols/naming.h"
#include "probes/attach_thread.h"
#include "probes/file_examiner.h"
#include "probes/file_table.h"
#include "probes/unread_files.h"

/* The longest that probes are tied to one process after another without a look at anything else. */
#define SLICE_NS (20 * NS_PER_MS)
#define CHECK_PERIOD_NS (10 * NS_PER_MS)
/* A gap that lasts is recorded in pieces, so that it is in every file that it touches. */
#define GAP_PERIOD_NS NS_PER_SEC
/* A file stays probed this long after its last process, for a program that runs again and again. */
#define LINGER_NS (2 * NS_PER_SEC)
/* After so many searches for libraries, a process is taken to find the same as the last of its
 * kind. */
#define MAX_SEPARATE_SEARCHES 16
/* Shedding may take one part in this many of the time. */
#define SHED_SHARE 50

enum stage {
	STAGE_NEW,
	STAGE_READING,
	STAGE_CHECKING,
	STAGE_PREPARED,
};

enum verdict {
	NOTHING_TO_PROBE = 1,
	CANNOT_BE_PROBED, /* so it is taken to have chosen functions, and whoever maps it has a gap
			   */
};

struct probe_tracker {
	struct probe_context context;
	struct file_examiner examiner;
	struct file_table files;
	struct debugger_watch *debuggers;
	enum stage stage;
	bool may_place; /* the files of the processes that were there at attach() have been read */

	struct idmap processes; /* by serial */
	struct idmap by_pid;	/* the same */
	struct idmap unsettled; /* those whose libraries or hazards are yet to be found */
	uint64_t process_count, search_count, last_searched;

	unread_list unread;
	struct unread_file *reading;
	unread_list unreadable; /* only while a target maps them */
	struct idmap ignored;	/* by file id, and whether as an executable: an enum verdict */
	struct idmap wanted;	/* by file id: those to probe even if no function is chosen */

	uint64_t checked_ns, gaps_written_ns;
	uint64_t vdso_pages;
	uint64_t strays_shed, shed_after_ns;
};

static struct probed_process *target_of(const struct probe_tracker *tracker,
					const struct process *process)
{
	return idmap_get_pointer(&tracker->processes, process->serial);
}

/* Files as processes map them */

/* An enum verdict, or 0 if the file is still to be read. */
static uint64_t verdict_on(struct probe_tracker *tracker, struct mapped_file *file,
			   bool is_executable)
{
	uint64_t key = idmap_pair(mapped_file_id(file), is_executable);

	if (!idmap_get(&tracker->ignored, key) &&
	    !idmap_get(&tracker->wanted, mapped_file_id(file)) &&
	    !selection_concerns(tracker->examiner.selection, mapped_file_path(file), is_executable))
		idmap_set(&tracker->ignored, key, NOTHING_TO_PROBE);
	return idmap_get(&tracker->ignored, key);
}

/* `parent` is the process that it was just forked from, or NULL. */
static void see_file(struct probe_tracker *tracker, struct probed_process *target,
		     const struct probed_process *parent, struct mapped_file *file,
		     uint64_t mapped_ns)
{
	struct tracked_file *tracked = file_table_find(&tracker->files, file);
	bool is_executable = file == probed_process_executable(target);
	struct file_user *user;

	if (!tracked) {
		uint64_t verdict = verdict_on(tracker, file, is_executable);

		if (verdict != NOTHING_TO_PROBE)
			unread_files_add(verdict ? &tracker->unreadable : &tracker->unread, file,
					 is_executable, target->process, mapped_ns);
		return;
	}
	user = tracked_file_use(tracked, target,
				parent ? idmap_get_pointer(&parent->uses, (uintptr_t)tracked)
				       : NULL);
	if (mapped_ns != NOT_MAPPED)
		file_user_map(user, TRACE_GAP_NEW_PROCESS, mapped_ns);
}

static void unsettle(struct probe_tracker *tracker, struct probed_process *target)
{
	idmap_set_pointer(&tracker->unsettled, target->process->serial, target);
}

static void see_files(struct probe_tracker *tracker, struct probed_process *target,
		      const struct probed_process *parent, uint64_t time_ns)
{
	CLEANUP(file_list_clear) file_list files = probed_process_files(target);

	vec_foreach(file, &files)
		see_file(tracker, target, parent, *file, time_ns);
	vec_foreach(file, &target->named)
		see_file(tracker, target, parent, *file, NOT_MAPPED);
	unsettle(tracker, target);
}

static void see_all(struct probe_tracker *tracker)
{
	idmap_foreach(entry, &tracker->processes)
		see_files(tracker, entry->pointer, NULL, clock_now());
}

/* Reading */

static bool is_reading_allowed(const struct probe_tracker *tracker)
{
	return !tracker->context.result &&
	       (tracker->stage == STAGE_READING || tracker->context.state != PROBING_OFF);
}

/* False if a search has been started instead. */
static bool knows_named(struct probe_tracker *tracker, struct probed_process *target)
{
	const struct probed_process *last =
		idmap_get_pointer(&tracker->processes, tracker->last_searched);

	if (target->is_searched ||
	    (!target->is_command &&
	     !probed_process_lacks_named(target, tracker->examiner.selection)))
		return target->is_searched = true;
	if (tracker->search_count >= MAX_SEPARATE_SEARCHES && last &&
	    probed_process_executable(last) == probed_process_executable(target)) {
		file_list_add_all(&target->named, &last->named);
		see_files(tracker, target, NULL, clock_now());
		return target->is_searched = true;
	}
	tracker->search_count++;
	tracker->last_searched = target->process->serial;
	file_examiner_search(&tracker->examiner, target);
	return false;
}

/* Starts the next job that the process needs, or else takes it off the list. */
static void settle(struct probe_tracker *tracker, struct probed_process *target)
{
	const struct probe_context *context = &tracker->context;
	uint32_t hazards;

	if (!knows_named(tracker, target) || tracker->unread.count)
		return;
	hazards = target->uses.count ? file_examiner_hazards(&tracker->examiner, target) : 0;
	if (hazards & HAZARD_PENDING) {
		file_examiner_find_hazards(&tracker->examiner, target);
		return;
	}
	idmap_remove(&tracker->unsettled, target->process->serial);
	idmap_foreach(entry, &target->uses) {
		struct tracked_file *file = ((struct file_user *)entry->pointer)->file;

		file->is_due |= (hazards & ~file->hazards) != 0;
		file->hazards |= hazards;
	}
	if (target->uses.count && context->state != PROBING_OFF && context->ops->examined)
		context->ops->examined(context->mode, target->process);
}

static void write_missed_runs(struct probe_tracker *tracker, const struct unread_file *unread,
			      enum trace_gap_reason reason)
{
	struct probe_context *context = &tracker->context;

	vec_foreach(run, &unread->missed)
		if (context->state == PROBING_ON && run->end_ns > context->on_since_ns)
			gap_log_write(context, run->pid, mapped_file_path(unread->file),
				      (struct gap){ reason,
						    MAX(run->start_ns, context->on_since_ns),
						    false },
				      run->end_ns);
}

static void add_waiting_users(struct probe_tracker *tracker, struct tracked_file *file,
			      const struct unread_file *unread)
{
	if (file->probed.functions.count)
		write_missed_runs(tracker, unread, TRACE_GAP_NEW_FILE);
	file->has_more_to_come |= unread->missed.count > 0 && tracker->context.has_family;
	file->hazards |= idmap_get(&tracker->examiner.hazards, mapped_file_id(unread->file));
	idmap_foreach(entry, &unread->waiting) {
		struct probed_process *target = idmap_get_pointer(&tracker->processes, entry->key);
		struct file_user *user = tracked_file_use(file, target, NULL);

		if (entry->value != NOT_MAPPED)
			file_user_map(user, TRACE_GAP_NEW_FILE, entry->value);
		unsettle(tracker, target);
	}
}

/* Goes on until the examiner has a job, or there is nothing left to read. */
static void read_on(struct probe_tracker *tracker)
{
	while (!tracker->examiner.is_busy && is_reading_allowed(tracker)) {
		struct unread_file *next = unread_files_next(&tracker->unread);
		struct tracked_file *known =
			next ? file_table_find(&tracker->files, next->file) : NULL;

		/* It may have been read meanwhile as an executable, or as a library. */
		if (known)
			add_waiting_users(tracker, known, next);
		if (known || (next && verdict_on(tracker, next->file, next->is_executable))) {
			unread_files_remove(&tracker->unread, next);
		} else if (next) {
			tracker->reading = next;
			file_examiner_choose(
				&tracker->examiner, next->file, next->is_executable,
				idmap_get(&tracker->wanted, mapped_file_id(next->file)));
		} else if (tracker->unsettled.count) {
			settle(tracker, idmap_next(&tracker->unsettled, NULL)->pointer);
		} else {
			return;
		}
	}
}

static bool has_read_all(const struct probe_tracker *tracker)
{
	return !tracker->examiner.is_busy && !tracker->unread.count && !tracker->unsettled.count;
}

static bool is_concerned(const struct probe_tracker *tracker, const struct unread_file *unread)
{
	return selection_concerns(tracker->examiner.selection, mapped_file_path(unread->file),
				  unread->is_executable);
}

static void on_chosen(struct probe_tracker *tracker, struct examination *job)
{
	struct unread_file *unread = TAKE(tracker->reading);
	struct tracked_file *file = NULL;
	bool has_failed;

	if (job->is_wanted)
		file = file_table_add(&tracker->files, TAKE(job->file), &job->result, &job->error);
	has_failed = !file &&
		     (job->result < 0 ||
		      mapped_file_part_state(unread->file, &symbols_part) == PART_FAILED) &&
		     is_concerned(tracker, unread);
	if (file)
		add_waiting_users(tracker, file, unread);
	else
		idmap_set(&tracker->ignored,
			  idmap_pair(mapped_file_id(unread->file), unread->is_executable),
			  has_failed ? CANNOT_BE_PROBED : NOTHING_TO_PROBE);
	if (has_failed)
		unread_files_move(&tracker->unread, &tracker->unreadable, unread);
	else
		unread_files_remove(&tracker->unread, unread);
}

static void on_searched(struct probe_tracker *tracker, const struct probed_process *found)
{
	struct probed_process *target = target_of(tracker, found->process);

	if (!target)
		return;
	if (target->is_command) {
		file_list_add_all(&target->expected, &found->expected);
		target->execs_to_go = found->execs_to_go;
	}
	file_list_add_all(&target->named, &found->named);
	target->is_searched = true;
	target->is_command = false;
	see_files(tracker, target, NULL, clock_now());
}

static void on_examined(void *owner, struct examination *job)
{
	struct probe_tracker *tracker = owner;
	/* Among the members of a cgroup, one that cannot be read does not spoil it for the rest. */
	bool fatal = job->kind == EXAMINE_CHECK ||
		     (tracker->stage < STAGE_PREPARED && !tracker->context.host->target->by_cgroup);

	if (tracker->context.host->is_closing)
		return;
	/* After a pause it is dropped, and done again if the capture resumes. */
	if (job->kind == EXAMINE_CHOOSE && !tracker->reading)
		job->result = 0;
	else if (job->kind == EXAMINE_CHOOSE)
		on_chosen(tracker, job);
	else if (job->kind == EXAMINE_SEARCH)
		on_searched(tracker, job->target);
	else if (job->kind == EXAMINE_CHECK)
		tracker->stage = STAGE_PREPARED;
	if (job->result < 0)
		probe_context_fail(&tracker->context, fatal, job->result, &job->error);
	read_on(tracker);
	mode_wake(tracker->context.host);
}

static void leave_unprobed_files(struct probe_tracker *tracker, const struct process *process,
				 uint64_t time_ns)
{
	unread_files_leave(&tracker->unread, process, time_ns);
	unread_files_leave(&tracker->unreadable, process, time_ns);
}

static void write_unreadable_runs(struct probe_tracker *tracker)
{
	for (size_t i = tracker->unreadable.count; i-- > 0;) {
		struct unread_file *unread = tracker->unreadable.items[i];

		write_missed_runs(tracker, unread, TRACE_GAP_REFUSED);
		unread->missed.count = 0;
		if (!unread->waiting.count)
			unread_files_remove(&tracker->unreadable, unread);
	}
}

/* Whether they have chosen functions will not be known now, so they are taken to. */
static void give_up_unread(struct probe_tracker *tracker)
{
	idmap_foreach(entry, &tracker->processes)
		leave_unprobed_files(tracker, ((struct probed_process *)entry->pointer)->process,
				     clock_now());
	write_unreadable_runs(tracker);
	while (tracker->unread.count) {
		struct unread_file *unread = tracker->unread.items[0];

		if (is_concerned(tracker, unread))
			write_missed_runs(tracker, unread, TRACE_GAP_NEW_FILE);
		unread_files_remove(&tracker->unread, unread);
	}
	tracker->reading = NULL;
}

/* Changes of the targets */

static struct probed_process *add_process(struct probe_tracker *tracker, struct process *process,
					  const struct probed_process *parent)
{
	struct probed_process *target = xcalloc(1, sizeof(*target));

	target->process = process_ref(process);
	idmap_set_pointer(&tracker->processes, process->serial, target);
	idmap_set_pointer(&tracker->by_pid, process->pid, target);
	if (parent) {
		file_list_add_all(&target->named, &parent->named);
		target->is_searched = parent->is_searched;
	}
	tracker->context.has_family = ++tracker->process_count > 1;
	return target;
}

static void remove_process(struct probe_tracker *tracker, struct probed_process *target,
			   uint64_t time_ns)
{
	leave_unprobed_files(tracker, target->process, time_ns);
	while (target->uses.count)
		file_user_remove(idmap_next(&target->uses, NULL)->pointer, time_ns);
	idmap_remove(&tracker->processes, target->process->serial);
	idmap_remove(&tracker->by_pid, target->process->pid);
	idmap_remove(&tracker->unsettled, target->process->serial);
	probed_process_free(target);
}

static void on_exec(struct probe_tracker *tracker, struct probed_process *target, uint64_t time_ns)
{
	target->attach_thread = target->attach_thread ? target->process->pid : 0;
	if (target->execs_to_go) {
		target->execs_to_go--;
		return;
	}
	file_list_clear(&target->expected);
	leave_unprobed_files(tracker, target->process, time_ns);
	idmap_foreach(entry, &target->uses)
		file_user_exec(entry->pointer, time_ns);
}

/* Tied probes work only as long as the thread that they are tied to. */
static void on_thread_exit(struct probed_process *target, pid_t tid, uint64_t time_ns)
{
	if (tid != target->attach_thread || !attach_thread_of(target->process->pid))
		return;
	target->attach_thread = 0;
	idmap_foreach(entry, &target->uses)
		file_user_retie(entry->pointer, time_ns);
}

/* Only the executable: a library may just have been unloaded, which we do not hear of. */
static void check_executable(struct probe_tracker *tracker, const struct probed_process *target)
{
	struct mapped_file *executable = probed_process_executable(target);
	struct tracked_file *file =
		executable ? file_table_find(&tracker->files, executable) : NULL;
	struct file_user *user = idmap_get_pointer(&target->uses, (uintptr_t)file);

	if (user)
		file_user_check_code(user,
				     "will die of SIGTRAP if it runs a probe that it has copied");
}

static void on_mapping(struct probe_tracker *tracker, struct probed_process *target,
		       const struct target_change *change)
{
	const struct mapping *mapping = change->mapping;

	if (!mapping || target->execs_to_go)
		return;
	if (mapping->kind == MAPPING_ANONYMOUS && mapping->replaced_ns)
		check_executable(tracker, target);
	if (mapping->kind != MAPPING_FILE || mapped_file_is_vdso(mapping->file))
		return;
	see_file(tracker, target, NULL, mapping->file, change->time_ns);
	unsettle(tracker, target);
}

static void release_unused(struct probe_tracker *tracker)
{
	for (size_t i = tracker->files.live.count; i-- > 0;) {
		struct tracked_file *file = tracker->files.live.items[i];

		if (!file->users.count && file->lease_state != LEASE_TAKING &&
		    clock_now() >= file->unused_since_ns + LINGER_NS)
			file_table_release(&tracker->files, file);
	}
}

void probe_tracker_changed(struct probe_tracker *tracker, const struct target_change *change)
{
	struct probed_process *target = target_of(tracker, change->process);
	const struct probed_process *parent =
		!target && change->parent ? idmap_get_pointer(&tracker->by_pid, change->parent)
					  : NULL;
	bool is_on = tracker->context.state != PROBING_OFF;

	if (change->kind == CHANGE_EXIT) {
		if (target)
			remove_process(tracker, target, change->time_ns);
		/* Nothing else is called during a pause. */
		if (!is_on && tracker->stage == STAGE_PREPARED)
			release_unused(tracker);
		return;
	}
	target = target ?: add_process(tracker, change->process, parent);
	if (change->space && change->space != target->space) {
		address_space_unref(target->space);
		target->space = address_space_ref(change->space);
	}
	if (change->kind == CHANGE_EXEC)
		on_exec(tracker, target, change->time_ns);
	else if (change->kind == CHANGE_THREAD_EXIT)
		on_thread_exit(target, change->tid, change->time_ns);
	if (!is_on || change->kind == CHANGE_THREAD)
		return;
	if (change->kind == CHANGE_MAP)
		on_mapping(tracker, target, change);
	else if (change->kind != CHANGE_THREAD_EXIT)
		see_files(tracker, target, parent, change->time_ns);
	read_on(tracker);
	vec_foreach(file, &tracker->files.live)
		if ((*file)->is_due)
			mode_wake(tracker->context.host);
}

/* Keeping the probes as they should be */

/* Its users may load the new build next, so that is probed ahead like a library that is named. */
static void replace_stale(struct probe_tracker *tracker, struct tracked_file *file)
{
	struct mapped_file *successor = TAKE(file->successor);
	AUTO_VEC VEC(struct probed_process *) targets = { 0 };

	idmap_foreach(entry, &tracker->files.by_id) {
		if (entry->pointer != file)
			continue;
		idmap_set(&tracker->ignored, idmap_pair(entry->key, false), NOTHING_TO_PROBE);
		idmap_set(&tracker->ignored, idmap_pair(entry->key, true), NOTHING_TO_PROBE);
	}
	while (file->users.count) {
		struct file_user *user = idmap_next(&file->users, NULL)->pointer;

		file_list_remove(&user->target->named, file->probed.file);
		vec_push(&targets, user->target);
		file_user_remove(user, clock_now());
	}
	file_table_release(&tracker->files, file);
	vec_foreach(target, &targets) {
		file_list_add(&(*target)->named, successor);
		if (successor)
			see_file(tracker, *target, NULL, successor, NOT_MAPPED);
	}
	mapped_file_unref(successor);
}

static void update_files(struct probe_tracker *tracker)
{
	const struct mode_host *host = tracker->context.host;
	uint64_t deadline_ns = clock_now() + SLICE_NS;
	/* Another mode may have work for a new child even if this one has none. */
	bool covers_children = host->options->modes == MODE_BIT(tracker->context.ops->mode);

	/* Of two twins, the one with file-wide probes has to give them up first. */
	vec_foreach(file, &tracker->files.live)
		if ((*file)->wide)
			tracked_file_update(*file, deadline_ns);
	vec_foreach(file, &tracker->files.live)
		tracked_file_update(*file, deadline_ns);
	file_table_watch_strangers(&tracker->files);
	vec_foreach(file, &tracker->files.live)
		covers_children &= (*file)->wide != NULL;
	pipeline_let_forks_wait(host->pipeline, covers_children);
}

void probe_tracker_maintain(struct probe_tracker *tracker)
{
	struct probe_context *context = &tracker->context;
	uint64_t now_ns = clock_now();

	if (debugger_watch_take(tracker->debuggers, &context->debugged)) {
		vec_foreach(file, &tracker->files.live)
			(*file)->is_due = true;
		if (context->ops->debuggers_changed)
			context->ops->debuggers_changed(context->mode);
	}
	if (now_ns >= tracker->checked_ns + CHECK_PERIOD_NS) {
		tracker->checked_ns = now_ns;
		vec_foreach(file, &tracker->files.live)
			tracked_file_check(*file);
		release_unused(tracker);
	}
	for (size_t i = tracker->files.live.count; i-- > 0;)
		if (tracker->files.live.items[i]->lease_state == LEASE_STALE)
			replace_stale(tracker, tracker->files.live.items[i]);
	read_on(tracker);
	tracker->may_place |= has_read_all(tracker);
	if (tracker->may_place)
		update_files(tracker);
	if (now_ns >= tracker->gaps_written_ns + GAP_PERIOD_NS)
		probe_tracker_catch_up(tracker);
}

void probe_tracker_catch_up(struct probe_tracker *tracker)
{
	tracker->gaps_written_ns = clock_now();
	write_unreadable_runs(tracker);
	vec_foreach(file, &tracker->files.live)
		tracked_file_write_gaps(*file);
}

void probe_tracker_shed_strays(struct probe_tracker *tracker)
{
	const struct probe_context *context = &tracker->context;
	uint64_t strays = pipeline_strays(context->host->pipeline), start_ns = clock_now();

	if (strays == tracker->strays_shed || start_ns < tracker->shed_after_ns ||
	    prober_is_backed_up(context->prober))
		return;
	tracker->strays_shed = strays;
	vec_foreach(file, &tracker->files.live) {
		idmap_foreach(entry, &(*file)->users) {
			struct file_user *user = entry->pointer;

			if (user->tied)
				context->ops->shed(context->mode, user->tied);
		}
	}
	tracker->shed_after_ns = start_ns + MAX((clock_now() - start_ns) * SHED_SHARE, NS_PER_SEC);
}

/* The capture's states */

int probe_tracker_new(const struct mode_host *host, const string_list *patterns,
		      struct prober *prober, const struct probe_tracker_ops *ops, void *mode,
		      struct probe_tracker **out, struct error *error)
{
	struct probe_tracker *tracker;
	struct debugger_watch *debuggers;
	int result = debugger_watch_new(host, &debuggers, error);

	if (result < 0)
		return result;
	*out = tracker = xcalloc(1, sizeof(*tracker));
	tracker->debuggers = debuggers;
	tracker->context = (struct probe_context){ .host = host,
						   .ops = ops,
						   .mode = mode,
						   .prober = prober,
						   .pins_gaps = ops->is_cumulative ||
								!capture_rotates(host->options) };
	tracker->examiner = (struct file_examiner){
		.context = &tracker->context,
		.selection = selection_new(patterns, &host->options->excludes, ops->unnamed),
		.done = on_examined,
		.owner = tracker,
	};
	tracker->files = (struct file_table){ .context = &tracker->context,
					      .targets_fd = debugger_watch_targets_fd(debuggers) };
	return 0;
}

void probe_tracker_free(struct probe_tracker *tracker)
{
	if (!tracker)
		return;
	give_up_unread(tracker);
	while (tracker->processes.count)
		remove_process(tracker, idmap_next(&tracker->processes, NULL)->pointer, 0);
	debugger_watch_free(tracker->debuggers);
	debugged_list_clear(&tracker->context.debugged);
	file_table_clear(&tracker->files);
	file_examiner_clear(&tracker->examiner);
	vec_free(&tracker->unread);
	vec_free(&tracker->unreadable);
	idmap_clear(&tracker->processes);
	idmap_clear(&tracker->by_pid);
	idmap_clear(&tracker->unsettled);
	idmap_clear(&tracker->ignored);
	idmap_clear(&tracker->wanted);
	free(tracker);
}

static int progress(const struct probe_tracker *tracker, bool is_complete, struct error *error)
{
	if (tracker->context.result)
		*error = tracker->context.error;
	return tracker->context.result ?: is_complete ? 0 : -EINPROGRESS;
}

int probe_tracker_prepare(struct probe_tracker *tracker, struct error *error)
{
	const struct target_spec *spec = tracker->context.host->target;

	if (tracker->stage == STAGE_NEW && spec->command_path) {
		struct probed_process *command =
			idmap_get_pointer(&tracker->by_pid, spec->pids[0].pid);

		if (!command)
			return error_set(error, ESRCH,
					 "the command ended before it could be probed");
		/* What it maps now is still our own program. */
		command->is_command = true;
		unsettle(tracker, command);
	} else if (tracker->stage == STAGE_NEW) {
		see_all(tracker);
	}
	tracker->stage = MAX(tracker->stage, STAGE_READING);
	read_on(tracker);
	if (tracker->stage == STAGE_READING && !tracker->context.result && has_read_all(tracker)) {
		tracker->stage = STAGE_CHECKING;
		file_examiner_check(&tracker->examiner, &tracker->processes);
	}
	return progress(tracker, tracker->stage == STAGE_PREPARED, error);
}

int probe_tracker_attach(struct probe_tracker *tracker, struct error *error)
{
	struct probe_context *context = &tracker->context;
	bool is_complete;

	if (context->state == PROBING_OFF) {
		context->state = PROBING_STARTING;
		see_all(tracker);
	}
	probe_tracker_maintain(tracker);
	is_complete = tracker->may_place && !context->result;
	vec_foreach(file, &tracker->files.live)
		is_complete &= !(*file)->is_due;
	if (is_complete) {
		context->state = PROBING_ON;
		context->on_since_ns = clock_now();
		/* From now on, whoever has no probes has a gap. */
		vec_foreach(file, &tracker->files.live)
			(*file)->is_due = !(*file)->wide;
		update_files(tracker);
	}
	return progress(tracker, is_complete, error);
}

void probe_tracker_detach(struct probe_tracker *tracker)
{
	struct probe_context *context = &tracker->context;

	give_up_unread(tracker);
	vec_foreach(file, &tracker->files.live)
		tracked_file_unplace(*file);
	context->state = PROBING_OFF;
	tracker->may_place = false;
	context->ops->wait_removed(context->mode);
	vec_foreach(file, &tracker->files.live)
		tracked_file_drop_lease(*file);
}

/* Questions */

const struct probed_file *probe_tracker_want_file(struct probe_tracker *tracker,
						  struct mapped_file *file)
{
	const struct tracked_file *tracked = file_table_find(&tracker->files, file);
	uint32_t id = mapped_file_id(file);

	if (tracked || idmap_get(&tracker->wanted, id))
		return tracked ? &tracked->probed : NULL;
	idmap_set(&tracker->wanted, id, true);
	idmap_remove(&tracker->ignored, idmap_pair(id, false));
	idmap_remove(&tracker->ignored, idmap_pair(id, true));
	see_all(tracker);
	read_on(tracker);
	return NULL;
}

void probe_tracker_lose(struct placement *placement, const struct error *error)
{
	struct tracked_file *file = tracked_file_of(placement->file);

	placement->is_lost = file->is_due = true;
	probe_context_warn(file->context, "%s", error->text);
	mode_wake(file->context->host);
}

void probe_tracker_list_processes(const struct probe_tracker *tracker, process_list *processes)
{
	idmap_foreach(entry, &tracker->processes) {
		const struct probed_process *target = entry->pointer;

		if (target->uses.count)
			vec_push(processes, target->process);
	}
}

bool probe_tracker_is_active(const struct probe_tracker *tracker)
{
	return tracker->context.state == PROBING_ON;
}

bool probe_tracker_disturbs_debugger(const struct probe_tracker *tracker,
				     const struct process *process, struct mapped_file *file)
{
	struct file_identity identity;

	if (!tracker->context.debugged.count)
		return false;
	identity = file_identity_of(mapped_file_fd(file), mapped_file_path(file));
	vec_foreach(debugged, &tracker->context.debugged)
		if (debugged->pid == process->pid ||
		    (debugged->has_had_probes && debugged_process_maps(debugged, &identity)))
			return true;
	return false;
}

uint32_t probe_tracker_hazards(struct probe_tracker *tracker, const struct process *process)
{
	const struct probed_process *target = target_of(tracker, process);

	return target ? file_examiner_hazards(&tracker->examiner, target) : HAZARD_UNKNOWN;
}

uint32_t probe_tracker_file_hazards(const struct probed_file *file)
{
	return tracked_file_of(file)->hazards;
}

uint64_t probe_tracker_note(struct probe_tracker *tracker, const struct mapped_file *file)
{
	return idmap_get(&tracker->examiner.notes, mapped_file_id(file));
}

file_list probe_tracker_files(struct probe_tracker *tracker, const struct process *process)
{
	const struct probed_process *target = target_of(tracker, process);

	return target ? probed_process_files(target) : (file_list){ 0 };
}

bool probe_tracker_maps_file(struct probe_tracker *tracker, const struct process *process,
			     const struct probed_file *file)
{
	const struct probed_process *target = target_of(tracker, process);
	const struct file_user *user =
		target ? idmap_get_pointer(&target->uses, (uintptr_t)tracked_file_of(file)) : NULL;

	return user && user->maps;
}

uint64_t probe_tracker_code_pages(struct probe_tracker *tracker, const struct process *process)
{
	const struct probed_process *target = target_of(tracker, process);

	return target ? probed_process_code_pages(target, &tracker->vdso_pages) : 0;
}

bool probed_file_has_code(const struct probed_file *file)
{
	return tracked_file_of(file)->named_by != NULL;
}

uint32_t probe_tracker_function_id(struct probe_tracker *tracker, const struct probed_file *file,
				   const struct chosen_function *function)
{
	const struct tracked_file *tracked = tracked_file_of(file);
	const struct mode_host *host = tracker->context.host;
	const struct symbol *symbol = function->symbol;
	struct trace_object object = { .path = file->path, .build_id = tracked->build_id };

	/* An alias goes by the name that it was asked for. */
	if (tracked->named_by && (!(symbol->flags & SYMBOL_ALIAS) || !symbol->name))
		return pipeline_function(host->pipeline, tracked->named_by, symbol);
	return naming_define_function(
		host->writer,
		(struct trace_function){ .object = trace_define_object(host->writer, &object),
					 .offset = symbol->offset },
		symbol->name);
}
