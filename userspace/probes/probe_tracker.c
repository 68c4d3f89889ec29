#include "probes/probe_tracker.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/idmap.h"
#include "binary/symbols/naming.h"
#include "probes/attach_thread.h"
#include "probes/file_parts.h"
#include "probes/moved_code.h"
#include "probes/pattern_check.h"
#include "probes/probed_process.h"

#define MAX_FAILURES_TOLD 20
/* Shedding may take one part in this many of the time. */
#define SHED_SHARE 50

struct probe_tracker {
	const struct mode_host *host;
	const struct probe_tracker_ops *ops;
	void *mode;
	struct selection *selection;
	struct idmap processes; /* by serial */
	struct idmap by_pid;	/* the same */
	struct idmap files;	/* probed files, by file id */
	struct idmap examined;	/* by file id, and whether as an executable */
	bool prepared, attached;
	unsigned int failures_told;
	uint64_t vdso_pages;
	uint64_t strays_shed, shed_after_ns;
};

struct probe_tracker *probe_tracker_new(const struct mode_host *host, const string_list *patterns,
					const struct probe_tracker_ops *ops, void *mode)
{
	struct probe_tracker *tracker = xcalloc(1, sizeof(*tracker));

	*tracker = (struct probe_tracker){ .host = host, .ops = ops, .mode = mode };
	tracker->selection = selection_new(patterns, &host->options->excludes, ops->unnamed);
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

static void probed_process_free(struct probe_tracker *tracker, struct probed_process *target)
{
	unplace_all(tracker, target);
	file_list_clear(&target->expected);
	file_list_clear(&target->named);
	if (target->space)
		address_space_unref(target->space);
	process_unref(target->process);
	free(target);
}

static void probed_file_free(struct probed_file *probed)
{
	vec_free(&probed->functions);
	mapped_file_unref(probed->file);
	free(probed);
}

void probe_tracker_free(struct probe_tracker *tracker)
{
	if (!tracker)
		return;
	idmap_foreach(entry, &tracker->processes)
		probed_process_free(tracker, entry->pointer);
	idmap_foreach(entry, &tracker->files) {
		if (tracker->ops->free_file)
			tracker->ops->free_file(tracker->mode, entry->pointer);
		probed_file_free(entry->pointer);
	}
	idmap_clear(&tracker->processes);
	idmap_clear(&tracker->by_pid);
	idmap_clear(&tracker->files);
	idmap_clear(&tracker->examined);
	selection_free(tracker->selection);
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

/* Chooses the file's functions when it is first seen, and hands it to the mode if there are any. */
static int examine(struct probe_tracker *tracker, struct mapped_file *file, bool is_executable,
		   struct error *error)
{
	uint64_t key = idmap_pair(mapped_file_id(file), is_executable);
	struct probed_file *probed;
	int result;

	if (idmap_get(&tracker->examined, key) || idmap_get(&tracker->files, mapped_file_id(file)))
		return 0;
	idmap_set(&tracker->examined, key, true);
	probed = xcalloc(1, sizeof(*probed));
	probed->file = mapped_file_ref(file);
	result = file_choose(file, is_executable, tracker->selection, &probed->code,
			     &probed->functions, error);
	if (probed->functions.count)
		result = tracker->ops->add_file(tracker->mode, probed, error);
	if (result < 0 || !probed->functions.count)
		probed_file_free(probed);
	else
		idmap_set_pointer(&tracker->files, mapped_file_id(file), probed);
	return result;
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

static int place(struct probe_tracker *tracker, struct probed_process *target,
		 struct mapped_file *file, uint64_t late_since_ns, struct error *error)
{
	struct probed_file *probed = idmap_get_pointer(&tracker->files, mapped_file_id(file));
	struct placement *placement;
	int result;

	if (!probed || idmap_get(&target->placements, mapped_file_id(file)))
		return 0;
	if (!target->placements.count)
		target->attach_thread = attach_thread_of(target->process->pid);
	placement = xcalloc(1, sizeof(*placement));
	*placement = (struct placement){ .process = target->process,
					 .file = probed,
					 .late_since_ns = late_since_ns };
	result = refuse_moving_code(target, file, error)
			 ?: tracker->ops->place(tracker->mode, placement, error);
	if (result < 0)
		placement->file = NULL;
	tell_of_moved_code(tracker, target, placement, "probes do not see what runs there");
	idmap_set_pointer(&target->placements, mapped_file_id(file), placement);
	return result == -ESRCH ? 0 : result;
}

/* With `error` the first failure ends it; without, each is a warning. */
static int catch_up(struct probe_tracker *tracker, struct probed_process *target,
		    uint64_t late_since_ns, struct error *error)
{
	CLEANUP(file_list_clear) file_list files = probed_process_files_to_probe(target);
	struct error failure = { 0 };

	vec_foreach(file, &files) {
		int result = examine(tracker, *file, *file == probed_process_executable(target),
				     &failure);

		if (result == 0 && tracker->attached)
			result = place(tracker, target, *file, late_since_ns, &failure);
		if (result < 0 && error) {
			*error = failure;
			return result;
		}
		if (result < 0)
			tell_failure(tracker, &failure);
	}
	return 0;
}

static struct mapped_file *open_file(void *pipeline, pid_t pid, const char *path)
{
	return pipeline_open_file(pipeline, pid, path);
}

static struct file_opener opener_of(const struct probe_tracker *tracker)
{
	return (struct file_opener){ open_file, tracker->host->pipeline };
}

static void find_named(struct probe_tracker *tracker, struct probed_process *target)
{
	probed_process_find_named(target, tracker->selection, opener_of(tracker),
				  target->process->pid);
}

static struct probed_process *add_process(struct probe_tracker *tracker,
					  const struct target_change *change)
{
	const struct probed_process *parent =
		change->parent ? idmap_get_pointer(&tracker->by_pid, change->parent) : NULL;
	struct probed_process *target = xcalloc(1, sizeof(*target));

	target->process = process_ref(change->process);
	target->space = change->space ? address_space_ref(change->space) : NULL;
	idmap_set_pointer(&tracker->processes, change->process->serial, target);
	idmap_set_pointer(&tracker->by_pid, change->process->pid, target);
	if (parent) {
		vec_foreach(file, &parent->named)
			file_list_add(&target->named, *file);
	} else if (tracker->prepared) {
		find_named(tracker, target);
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
		if (target)
			probed_process_free(tracker, target);
		return;
	}
	target = target ?: add_process(tracker, change);
	if (apply(tracker, target, change) && tracker->attached)
		catch_up(tracker, target, change->time_ns, NULL);
	if (change->kind == CHANGE_MAP && change->mapping->kind == MAPPING_ANONYMOUS &&
	    change->mapping->replaced_ns)
		check_executable(tracker, target);
}

static int find_the_command(struct probe_tracker *tracker, struct error *error)
{
	const struct target_spec *target = tracker->host->target;
	struct probed_process *target = idmap_get_pointer(&tracker->by_pid, target->pids[0].pid);
	CLEANUP(library_search_freep) struct library_search *search = NULL;
	int execs;

	if (!target)
		return error_set(error, ESRCH, "the command ended before it could be probed");
	search = library_search_new(opener_of(tracker), target->process->pid);
	execs = library_search_add_command(search, target->command_path, &target->expected, error);
	target->execs_to_go = MAX(execs, 0);
	return MIN(execs, 0);
}

int probe_tracker_prepare(struct probe_tracker *tracker, struct error *error)
{
	int result = tracker->host->target->command_path ? find_the_command(tracker, error) : 0;
	/* Among the members of a cgroup, one that cannot be read does not spoil it for the rest. */
	struct error *strict = tracker->host->target->by_cgroup ? NULL : error;
	struct error failure = { 0 };

	if (result < 0)
		return result;
	tracker->prepared = true;
	/* Executables first: a name that one of them has is not looked for in libraries. */
	idmap_foreach(entry, &tracker->processes) {
		struct mapped_file *executable = probed_process_executable(entry->pointer);

		result = executable ? examine(tracker, executable, true, &failure) : 0;
		if (result < 0 && strict)
			return error_set(error, result, "%s", failure.text);
		if (result < 0)
			tell_failure(tracker, &failure);
	}
	idmap_foreach(entry, &tracker->processes) {
		find_named(tracker, entry->pointer);
		result = catch_up(tracker, entry->pointer, 0, strict);
		if (result < 0)
			return result;
	}
	return pattern_check(tracker->host, tracker->selection, &tracker->processes,
			     tracker->files.count, error);
}

int probe_tracker_attach(struct probe_tracker *tracker, struct error *error)
{
	tracker->attached = true;
	idmap_foreach(entry, &tracker->processes) {
		int result = catch_up(tracker, entry->pointer, 0, error);

		if (result < 0) {
			probe_tracker_detach(tracker);
			return result;
		}
	}
	return 0;
}

void probe_tracker_detach(struct probe_tracker *tracker)
{
	tracker->attached = false;
	idmap_foreach(entry, &tracker->processes)
		unplace_all(tracker, entry->pointer);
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

struct hazards probe_tracker_hazards(struct probe_tracker *tracker, const struct process *process)
{
	const struct probed_process *target =
		idmap_get_pointer(&tracker->processes, process->serial);

	return target ? probed_process_hazards(target)
		      : (struct hazards){ HAZARD_UNKNOWN, "it is no longer a target" };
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
