#include "probes/probe_tracker.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/idmap.h"
#include "binary/symbols/naming.h"
#include "probes/attach_thread.h"
#include "probes/file_examiner.h"
#include "probes/moved_code.h"

#define MAX_FAILURES_TOLD 20
/* Shedding may take one part in this many of the time. */
#define SHED_SHARE 50

enum stage {
	STAGE_NEW,
	STAGE_READING,
	STAGE_CHECKING,
	STAGE_PREPARED,
};

struct probe_tracker {
	const struct mode_host *host;
	const struct probe_tracker_ops *ops;
	void *mode;
	struct file_examiner examiner;
	struct idmap processes; /* by serial */
	struct idmap by_pid;	/* the same */
	struct idmap files;	/* probed files, by file id */
	struct idmap unsettled; /* the processes with files that are yet to be read or placed */
	size_t awaited;		/* how many of those prepare() or attach() waits for */
	enum stage stage;
	bool attached;
	int result; /* of the first failure in a process that is awaited */
	struct error error;
	unsigned int failures_told;
	uint64_t vdso_pages;
	uint64_t strays_shed, shed_after_ns;
};

static void on_examined(void *context, struct examination *job);

struct probe_tracker *probe_tracker_new(const struct mode_host *host, const string_list *patterns,
					const struct probe_tracker_ops *ops, void *mode)
{
	struct probe_tracker *tracker = xcalloc(1, sizeof(*tracker));

	*tracker = (struct probe_tracker){ .host = host, .ops = ops, .mode = mode };
	tracker->examiner = (struct file_examiner){
		.host = host,
		.ops = ops,
		.mode = mode,
		.selection = selection_new(patterns, &host->options->excludes, ops->unnamed),
		.done = on_examined,
		.context = tracker,
	};
	return tracker;
}

static void unplace_all(struct probe_tracker *tracker, struct probed_process *target)
{
	idmap_foreach(entry, &target->placements) {
		struct placement *placement = entry->pointer;

		if (placement->file)
			tracker->ops->unplace(tracker->mode, placement);
		free(placement);
	}
	idmap_clear(&target->placements);
}

static void free_file(struct probe_tracker *tracker, struct probed_file *file)
{
	if (tracker->ops->free_file)
		tracker->ops->free_file(tracker->mode, file);
	probed_file_free(file);
}

void probe_tracker_free(struct probe_tracker *tracker)
{
	if (!tracker)
		return;
	idmap_foreach(entry, &tracker->processes)
		probed_process_free(entry->pointer);
	idmap_foreach(entry, &tracker->files)
		free_file(tracker, entry->pointer);
	idmap_clear(&tracker->processes);
	idmap_clear(&tracker->by_pid);
	idmap_clear(&tracker->files);
	idmap_clear(&tracker->unsettled);
	file_examiner_clear(&tracker->examiner);
	free(tracker);
}

static void tell_failure(struct probe_tracker *tracker, const struct error *error)
{
	if (++tracker->failures_told <= MAX_FAILURES_TOLD)
		notify(tracker->host->notifier, "%s%s", error->text,
		       tracker->failures_told == MAX_FAILURES_TOLD
			       ? " (more like this are not shown)"
			       : "");
}

/* Fails the prepare() or attach() that is under way if `fatal`, and otherwise only warns. */
static void fail(struct probe_tracker *tracker, bool fatal, int result, const struct error *error)
{
	if (!fatal) {
		tell_failure(tracker, error);
	} else if (!tracker->result) {
		tracker->result = result;
		tracker->error = *error;
	}
}

static int refuse_moving_code(const struct probed_process *target, struct mapped_file *file,
			      struct error *error)
{
	const char *path = mapped_file_path(file);
	pid_t pid = target->process->pid;
	const char *request =
		moved_code_request(pid, path, file == probed_process_executable(target));

	if (!request)
		return 0;
	return error_set(error, EPERM,
			 "cannot probe %s in pid %d: with %s it runs a copy of its code, where "
			 "probes would see nothing or kill it; turn that off, or use sampling",
			 path, pid, request);
}

static void tell_of_moved_code(struct probe_tracker *tracker, const struct probed_process *target,
			       struct placement *placement, const char *outcome)
{
	struct error notice;

	if (!placement->file || placement->has_moved || !target->space || target->execs_to_go ||
	    !moved_code_in(target->space, placement->file->file))
		return;
	placement->has_moved = true;
	error_format(&notice,
		     "pid %d has put other memory in the place of code of %s, as programs do to "
		     "get huge pages, and %s; turn that off, or use sampling",
		     target->process->pid, mapped_file_path(placement->file->file), outcome);
	tell_failure(tracker, &notice);
}

/* A library may just have been unloaded, which we do not hear of. */
static void check_executable(struct probe_tracker *tracker, const struct probed_process *target)
{
	struct mapped_file *executable = probed_process_executable(target);
	struct placement *placement =
		executable ? idmap_get_pointer(&target->placements, mapped_file_id(executable))
			   : NULL;

	if (placement)
		tell_of_moved_code(tracker, target, placement,
				   "will die of SIGTRAP if it runs a probe that it has copied");
}

/* False if it has to be tried again. */
static bool place(struct probe_tracker *tracker, struct probed_process *target,
		  struct probed_file *file)
{
	struct placement *placement;
	struct error error;
	int result;

	if (idmap_get(&target->placements, mapped_file_id(file->file)))
		return true;
	if (!target->placements.count)
		target->attach_thread = attach_thread_of(target->process->pid);
	placement = xcalloc(1, sizeof(*placement));
	*placement = (struct placement){ .process = target->process,
					 .file = file,
					 .late_since_ns = target->late_since_ns };
	result = refuse_moving_code(target, file->file, &error)
			 ?: tracker->ops->place(tracker->mode, placement, &error);
	if (result == -EAGAIN) {
		free(placement);
		return false;
	}
	if (result < 0)
		placement->file = NULL;
	if (result < 0 && result != -ESRCH)
		fail(tracker, target->is_awaited, result, &error);
	tell_of_moved_code(tracker, target, placement, "probes do not see what runs there");
	idmap_set_pointer(&target->placements, mapped_file_id(file->file), placement);
	return true;
}

static struct probed_file *probed_file_of(struct probe_tracker *tracker, struct mapped_file *file)
{
	return idmap_get_pointer(&tracker->files, mapped_file_id(file));
}

/* Has its new files read, and places those that have been. True if nothing is left to do. */
static bool catch_up(struct probe_tracker *tracker, struct probed_process *target)
{
	CLEANUP(file_list_clear) file_list files = probed_process_files_to_probe(target);
	struct file_examiner *examiner = &tracker->examiner;
	bool reading = false, is_probed = false, settled = true;

	if (target->is_command && file_examiner_search(examiner, target))
		return false;
	vec_foreach(file, &files) {
		is_probed |= probed_file_of(tracker, *file) != NULL;
		reading |= !probed_file_of(tracker, *file) &&
			   file_examiner_choose(examiner, target, *file);
	}
	reading |= file_examiner_search(examiner, target);
	reading |= is_probed && file_examiner_find_hazards(examiner, target);
	/* A process that is running unseen gets its probes before its hazards are known. */
	if (!tracker->attached || (reading && target->is_awaited))
		return !reading;
	vec_foreach(file, &files)
		if (probed_file_of(tracker, *file))
			settled &= place(tracker, target, probed_file_of(tracker, *file));
	if (is_probed && !reading && tracker->ops->examined)
		tracker->ops->examined(tracker->mode, target->process);
	return settled && !reading;
}

static void settle(struct probe_tracker *tracker, struct probed_process *target)
{
	tracker->awaited -= target->is_awaited;
	target->is_awaited = false;
	target->late_since_ns = 0;
	idmap_remove(&tracker->unsettled, target->process->serial);
}

/* Without `all`, only as far as it takes to give the examiner its next job. */
static void advance(struct probe_tracker *tracker, bool all)
{
	AUTO_VEC VEC(struct probed_process *) unsettled = { 0 };

	idmap_foreach(entry, &tracker->unsettled) {
		struct probed_process *target = entry->pointer;
		struct mapped_file *executable = probed_process_executable(target);

		/* Executables first: a name that one of them has is not looked for in libraries. */
		if (executable && !target->is_command && !probed_file_of(tracker, executable))
			file_examiner_choose(&tracker->examiner, target, executable);
		vec_push(&unsettled, target);
	}
	vec_foreach(target, &unsettled)
		if (!tracker->result && (all || !tracker->examiner.is_busy) &&
		    catch_up(tracker, *target))
			settle(tracker, *target);
}

static void on_examined(void *context, struct examination *job)
{
	struct probe_tracker *tracker = context;
	struct probed_process *target =
		job->target ? idmap_get_pointer(&tracker->processes, job->target->process->serial)
			    : NULL;
	struct probed_file *file = job->is_wanted ? TAKE(job->file) : NULL;
	/* Among the members of a cgroup, one that cannot be read does not spoil it for the rest. */
	bool fatal = !job->target ||
		     (tracker->stage < STAGE_PREPARED && !tracker->host->target->by_cgroup);

	if (file)
		job->result = tracker->ops->add_file(tracker->mode, file, &job->error);
	if (file && job->result < 0)
		free_file(tracker, file);
	else if (file)
		idmap_set_pointer(&tracker->files, mapped_file_id(file->file), file);
	if (job->result < 0)
		fail(tracker, fatal, job->result, &job->error);
	if (!job->target)
		tracker->stage = STAGE_PREPARED;
	if (target && job->is_search) {
		if (target->is_command) {
			file_list_add_all(&target->expected, &job->target->expected);
			target->execs_to_go = job->target->execs_to_go;
		}
		file_list_add_all(&target->named, &job->target->named);
		target->is_searched = true;
		target->is_command = false;
	}
	if (tracker->stage < STAGE_PREPARED || tracker->attached)
		advance(tracker, file != NULL);
}

static struct probed_process *add_process(struct probe_tracker *tracker,
					  const struct target_change *change)
{
	const struct probed_process *parent =
		change->parent ? idmap_get_pointer(&tracker->by_pid, change->parent) : NULL;
	struct probed_process *target = xcalloc(1, sizeof(*target));

	target->process = process_ref(change->process);
	idmap_set_pointer(&tracker->processes, change->process->serial, target);
	idmap_set_pointer(&tracker->by_pid, change->process->pid, target);
	if (parent) {
		file_list_add_all(&target->named, &parent->named);
		target->is_searched = parent->is_searched;
	}
	return target;
}

/* True if the probes were taken out, to be tied to another thread. */
static bool lose_attach_thread(struct probe_tracker *tracker, struct probed_process *target,
			       pid_t tid)
{
	if (tid != target->attach_thread || !target->placements.count ||
	    !attach_thread_of(target->process->pid))
		return false;
	unplace_all(tracker, target);
	return true;
}

/* True if probes may be due. */
static bool apply(struct probe_tracker *tracker, struct probed_process *target,
		  const struct target_change *change)
{
	if (change->space && change->space != target->space) {
		if (target->space)
			address_space_unref(target->space);
		target->space = address_space_ref(change->space);
	}
	switch (change->kind) {
	case CHANGE_EXEC:
		if (target->execs_to_go)
			target->execs_to_go--;
		else
			file_list_clear(&target->expected);
		return false;
	case CHANGE_THREAD_EXIT:
		return lose_attach_thread(tracker, target, change->tid);
	case CHANGE_MAP:
		return change->mapping->kind == MAPPING_FILE;
	default:
		return change->kind != CHANGE_THREAD;
	}
}

void probe_tracker_changed(struct probe_tracker *tracker, const struct target_change *change)
{
	struct probed_process *target =
		idmap_get_pointer(&tracker->processes, change->process->serial);

	if (change->kind == CHANGE_EXIT) {
		idmap_remove(&tracker->processes, change->process->serial);
		idmap_remove(&tracker->by_pid, change->process->pid);
		if (target) {
			settle(tracker, target);
			unplace_all(tracker, target);
			probed_process_free(target);
		}
		return;
	}
	target = target ?: add_process(tracker, change);
	if (apply(tracker, target, change) && tracker->attached) {
		if (!target->is_awaited)
			target->late_since_ns = target->late_since_ns ?: change->time_ns;
		idmap_set_pointer(&tracker->unsettled, change->process->serial, target);
		if (catch_up(tracker, target))
			settle(tracker, target);
	}
	if (change->kind == CHANGE_MAP && change->mapping->kind == MAPPING_ANONYMOUS &&
	    change->mapping->replaced_ns)
		check_executable(tracker, target);
}

/* Processes that come later are not waited for, or a busy cgroup could hold up the start for ever.
 */
static void await_all(struct probe_tracker *tracker)
{
	idmap_foreach(entry, &tracker->processes) {
		((struct probed_process *)entry->pointer)->is_awaited = true;
		idmap_set_pointer(&tracker->unsettled, entry->key, entry->pointer);
	}
	tracker->awaited = tracker->processes.count;
}

static int progress(struct probe_tracker *tracker, bool is_complete, struct error *error)
{
	if (tracker->result)
		*error = tracker->error;
	return tracker->result ?: is_complete ? 0 : -EINPROGRESS;
}

int probe_tracker_prepare(struct probe_tracker *tracker, struct error *error)
{
	const struct target_spec *spec = tracker->host->target;

	if (tracker->stage == STAGE_NEW) {
		struct probed_process *command =
			spec->command_path ? idmap_get_pointer(&tracker->by_pid, spec->pids[0].pid)
					   : NULL;

		if (spec->command_path && !command)
			return error_set(error, ESRCH,
					 "the command ended before it could be probed");
		if (command)
			command->is_command = true;
		tracker->stage = STAGE_READING;
		await_all(tracker);
		advance(tracker, false);
	}
	if (tracker->stage == STAGE_READING && !tracker->result && !tracker->awaited &&
	    !tracker->examiner.is_busy) {
		tracker->stage = STAGE_CHECKING;
		file_examiner_check(&tracker->examiner, &tracker->processes);
	}
	return progress(tracker, tracker->stage == STAGE_PREPARED, error);
}

int probe_tracker_attach(struct probe_tracker *tracker, struct error *error)
{
	if (!tracker->attached)
		await_all(tracker);
	tracker->attached = true;
	advance(tracker, false);
	return progress(tracker, !tracker->awaited, error);
}

const struct probed_file *probe_tracker_want_file(struct probe_tracker *tracker,
						  struct mapped_file *file)
{
	uint32_t id = mapped_file_id(file);

	if (probed_file_of(tracker, file) || idmap_get(&tracker->examiner.wanted, id))
		return probed_file_of(tracker, file);
	idmap_set(&tracker->examiner.wanted, id, true);
	idmap_remove(&tracker->examiner.examined, idmap_pair(id, false));
	idmap_remove(&tracker->examiner.examined, idmap_pair(id, true));
	idmap_foreach(entry, &tracker->processes)
		idmap_set_pointer(&tracker->unsettled, entry->key, entry->pointer);
	advance(tracker, false);
	return NULL;
}

void probe_tracker_maintain(struct probe_tracker *tracker)
{
	advance(tracker, false);
}

void probe_tracker_detach(struct probe_tracker *tracker)
{
	tracker->attached = false;
	idmap_foreach(entry, &tracker->processes) {
		settle(tracker, entry->pointer);
		unplace_all(tracker, entry->pointer);
	}
}

void probe_tracker_shed_strays(struct probe_tracker *tracker, struct prober *prober)
{
	uint64_t strays = pipeline_strays(tracker->host->pipeline), start_ns = clock_now();

	if (strays == tracker->strays_shed || start_ns < tracker->shed_after_ns ||
	    prober_is_backed_up(prober))
		return;
	tracker->strays_shed = strays;
	idmap_foreach(process, &tracker->processes)
		idmap_foreach(entry, &((struct probed_process *)process->pointer)->placements)
			if (((struct placement *)entry->pointer)->file)
				tracker->ops->shed(tracker->mode, entry->pointer);
	tracker->shed_after_ns = start_ns + MAX((clock_now() - start_ns) * SHED_SHARE, NS_PER_SEC);
}

uint32_t probe_tracker_hazards(struct probe_tracker *tracker, const struct process *process)
{
	const struct probed_process *target =
		idmap_get_pointer(&tracker->processes, process->serial);
	CLEANUP(file_list_clear) file_list files = probe_tracker_files(tracker, process);
	uint32_t hazards = !target || probed_process_generates_code(target) ? HAZARD_UNKNOWN : 0;

	vec_foreach(file, &files)
		hazards |= idmap_get(&tracker->examiner.hazards, mapped_file_id(*file))
				   ?: HAZARD_PENDING;
	return hazards;
}

uint64_t probe_tracker_note(struct probe_tracker *tracker, const struct mapped_file *file)
{
	return idmap_get(&tracker->examiner.notes, mapped_file_id(file));
}

file_list probe_tracker_files(struct probe_tracker *tracker, const struct process *process)
{
	const struct probed_process *target =
		idmap_get_pointer(&tracker->processes, process->serial);

	return target ? probed_process_files(target) : (file_list){ 0 };
}

bool probe_tracker_maps_file(struct probe_tracker *tracker, const struct process *process,
			     const struct probed_file *file)
{
	CLEANUP(file_list_clear) file_list files = probe_tracker_files(tracker, process);

	return file_list_has(&files, file->file);
}

uint64_t probe_tracker_code_pages(struct probe_tracker *tracker, const struct process *process)
{
	const struct probed_process *target =
		idmap_get_pointer(&tracker->processes, process->serial);

	return target ? probed_process_code_pages(target, &tracker->vdso_pages) : 0;
}

uint32_t probe_tracker_function_id(struct probe_tracker *tracker, const struct probed_file *file,
				   const struct chosen_function *function)
{
	const struct symbol *symbol = function->symbol;
	struct trace_writer *writer = tracker->host->writer;
	struct trace_object object = { .path = mapped_file_path(file->file) };

	if (!(symbol->flags & SYMBOL_ALIAS) || !symbol->name)
		return pipeline_function(tracker->host->pipeline, file->file, symbol->offset);
	/* It goes by the name that it was asked for. */
	object.build_id = mapped_file_build_id(file->file);
	return naming_define_function(
		writer,
		(struct trace_function){ .object = trace_define_object(writer, &object),
					 .offset = symbol->offset },
		symbol->name);
}
