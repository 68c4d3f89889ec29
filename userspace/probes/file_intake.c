/* How a file that a target maps comes to be read, and then tracked or ignored. */
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "probes/tracker_private.h"

#include <sys/stat.h>

/* After so many searches for libraries, a process is taken to find what its last twin did. */
#define MAX_SEPARATE_SEARCHES 16

enum verdict {
	NOTHING_TO_PROBE = 1,
	CANNOT_BE_PROBED, /* it may have chosen functions, so whoever maps it has a gap */
};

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

void intake_see_file(struct probe_tracker *tracker, struct probed_process *target,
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

void intake_unsettle(struct probe_tracker *tracker, struct probed_process *target)
{
	idmap_set_pointer(&tracker->unsettled, target->process->serial, target);
}

void intake_see_files(struct probe_tracker *tracker, struct probed_process *target,
		      const struct probed_process *parent, uint64_t time_ns)
{
	CLEANUP(file_list_clear) file_list files = probed_process_files(target);

	vec_foreach(file, &files)
		intake_see_file(tracker, target, parent, *file, time_ns);
	vec_foreach(file, &target->named)
		intake_see_file(tracker, target, parent, *file, NOT_MAPPED);
	intake_unsettle(tracker, target);
}

void intake_see_all(struct probe_tracker *tracker)
{
	idmap_foreach(entry, &tracker->processes)
		intake_see_files(tracker, entry->pointer, NULL, clock_now());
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
		intake_see_files(tracker, target, NULL, clock_now());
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
						    run->start_ns == unread->told_ns },
				      run->end_ns);
}

/* Only a file that is there at the start can be probed ahead, and only for a process that is. */
static bool would_naming_help(const struct probe_tracker *tracker, const struct probed_file *file)
{
	size_t count;
	const struct selection_pattern *wanted =
		selection_patterns(tracker->examiner.selection, &count);
	struct stat status;

	for (size_t i = 0; i < count; i++)
		if (streq(wanted[i].pattern.object ?: "", file->path))
			return false;
	return tracker->began_with_process && fstat(mapped_file_fd(file->file), &status) == 0 &&
	       status.st_nlink && timespec_ns(status.st_ctim) <= tracker->began_at_ns;
}

static void advise_naming(struct probe_tracker *tracker, const struct probed_file *file,
			  const struct unread_file *unread)
{
	bool is_late = unread->missed.count;

	idmap_foreach(entry, &unread->waiting)
		is_late |= entry->value != NOT_MAPPED;
	if (!is_late || tracker->has_advised_naming || !file->functions.count ||
	    tracker->context.ops->is_implicit || tracker->context.state != PROBING_ON ||
	    !would_naming_help(tracker, file))
		return;
	tracker->has_advised_naming = true;
	probe_context_warn(&tracker->context,
			   "%s was in use before it could be probed; to have it probed ahead, put "
			   "that path before the colon of a pattern",
			   file->path);
}

static void add_waiting_users(struct probe_tracker *tracker, struct tracked_file *file,
			      const struct unread_file *unread)
{
	if (file->probed.functions.count)
		write_missed_runs(tracker, unread, TRACE_GAP_NEW_FILE);
	advise_naming(tracker, &file->probed, unread);
	file->has_more_to_come |= unread->missed.count > 0 && tracker->context.has_family;
	file->hazards |= idmap_get(&tracker->examiner.hazards, mapped_file_id(unread->file));
	idmap_foreach(entry, &unread->waiting) {
		struct probed_process *target = idmap_get_pointer(&tracker->processes, entry->key);
		struct file_user *user = tracked_file_use(file, target, NULL);

		if (entry->value != NOT_MAPPED)
			file_user_map(user, TRACE_GAP_NEW_FILE, entry->value);
		intake_unsettle(tracker, target);
	}
}

void intake_read_on(struct probe_tracker *tracker)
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

bool intake_has_read_all(const struct probe_tracker *tracker)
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
	intake_see_files(tracker, target, NULL, clock_now());
}

void intake_on_examined(void *owner, struct examination *job)
{
	struct probe_tracker *tracker = owner;
	/* Among the members of a cgroup, one that cannot be read does not spoil it for the rest. */
	bool fatal = job->kind == EXAMINE_CHECK || (tracker->stage < STAGE_PREPARED &&
						    !tracker->context.host->target->by_cgroup &&
						    !tracker->context.ops->is_implicit);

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
	intake_read_on(tracker);
	mode_wake(tracker->context.host);
}

void intake_leave(struct probe_tracker *tracker, const struct process *process, uint64_t time_ns)
{
	unread_files_leave(&tracker->unread, process, time_ns);
	unread_files_leave(&tracker->unreadable, process, time_ns);
}

void intake_write_gaps(struct probe_tracker *tracker)
{
	uint64_t now_ns = clock_now();

	for (size_t i = tracker->unreadable.count; i-- > 0;) {
		struct unread_file *unread = tracker->unreadable.items[i];

		idmap_foreach(entry, &unread->waiting) {
			const struct probed_process *target =
				idmap_get_pointer(&tracker->processes, entry->key);

			if (entry->value == NOT_MAPPED)
				continue;
			vec_push(&unread->missed, { target->process->pid, entry->value, now_ns });
			entry->value = now_ns;
		}
		write_missed_runs(tracker, unread, TRACE_GAP_REFUSED);
		unread->told_ns = now_ns;
		unread->missed.count = 0;
		if (!unread->waiting.count)
			unread_files_remove(&tracker->unreadable, unread);
	}
}

void intake_give_up(struct probe_tracker *tracker)
{
	idmap_foreach(entry, &tracker->processes)
		intake_leave(tracker, ((struct probed_process *)entry->pointer)->process,
			     clock_now());
	intake_write_gaps(tracker);
	while (tracker->unread.count) {
		struct unread_file *unread = tracker->unread.items[0];

		if (is_concerned(tracker, unread))
			write_missed_runs(tracker, unread, TRACE_GAP_NEW_FILE);
		unread_files_remove(&tracker->unread, unread);
	}
	tracker->reading = NULL;
}

void intake_ignore(struct probe_tracker *tracker, uint32_t id)
{
	idmap_set(&tracker->ignored, idmap_pair(id, false), NOTHING_TO_PROBE);
	idmap_set(&tracker->ignored, idmap_pair(id, true), NOTHING_TO_PROBE);
}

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
	intake_see_all(tracker);
	intake_read_on(tracker);
	return NULL;
}
