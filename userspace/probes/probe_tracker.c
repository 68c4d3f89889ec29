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

struct follower {
	const struct mode_host *host;
	const struct follower_ops *ops;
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

struct follower *follower_new(const struct mode_host *host, const string_list *patterns,
			      const struct follower_ops *ops, void *mode)
{
	struct follower *follower = xcalloc(1, sizeof(*follower));

	*follower = (struct follower){ .host = host, .ops = ops, .mode = mode };
	follower->selection = selection_new(patterns, &host->options->excludes, ops->unnamed);
	return follower;
}

static void unplace_all(struct follower *follower, struct followed *followed)
{
	idmap_foreach(entry, &followed->placements) {
		struct placement *placement = entry->pointer;

		if (placement->file)
			follower->ops->unplace(follower->mode, placement);
		free(placement);
	}
	idmap_clear(&followed->placements);
}

static void followed_free(struct follower *follower, struct followed *followed)
{
	unplace_all(follower, followed);
	file_list_clear(&followed->expected);
	file_list_clear(&followed->named);
	if (followed->space)
		space_unref(followed->space);
	process_unref(followed->process);
	free(followed);
}

static void probed_file_free(struct probed_file *probed)
{
	vec_free(&probed->functions);
	mapped_file_unref(probed->file);
	free(probed);
}

void follower_free(struct follower *follower)
{
	if (!follower)
		return;
	idmap_foreach(entry, &follower->processes)
		followed_free(follower, entry->pointer);
	idmap_foreach(entry, &follower->files) {
		if (follower->ops->free_file)
			follower->ops->free_file(follower->mode, entry->pointer);
		probed_file_free(entry->pointer);
	}
	idmap_clear(&follower->processes);
	idmap_clear(&follower->by_pid);
	idmap_clear(&follower->files);
	idmap_clear(&follower->examined);
	selection_free(follower->selection);
	free(follower);
}

static void tell_failure(struct follower *follower, const struct error *error)
{
	if (++follower->failures_told <= MAX_FAILURES_TOLD)
		notify(follower->host->notifier, "%s%s", error->text,
		       follower->failures_told == MAX_FAILURES_TOLD
			       ? " (more like this are not shown)"
			       : "");
}

/* Chooses the file's functions when it is first seen, and hands it to the mode if there are any. */
static int examine(struct follower *follower, struct mapped_file *file, bool is_executable,
		   struct error *error)
{
	uint64_t key = idmap_pair(mapped_file_id(file), is_executable);
	struct probed_file *probed;
	int result;

	if (idmap_get(&follower->examined, key) ||
	    idmap_get(&follower->files, mapped_file_id(file)))
		return 0;
	idmap_set(&follower->examined, key, true);
	probed = xcalloc(1, sizeof(*probed));
	probed->file = mapped_file_ref(file);
	result = file_choose(file, is_executable, follower->selection, &probed->code,
			     &probed->functions, error);
	if (probed->functions.count)
		result = follower->ops->add_file(follower->mode, probed, error);
	if (result < 0 || !probed->functions.count)
		probed_file_free(probed);
	else
		idmap_set_pointer(&follower->files, mapped_file_id(file), probed);
	return result;
}

static int refuse_moving_code(const struct followed *followed, struct mapped_file *file,
			      struct error *error)
{
	const char *path = mapped_file_path(file);
	pid_t pid = followed->process->pid;
	const char *request = moved_code_request(pid, path, file == followed_executable(followed));

	if (!request)
		return 0;
	return error_set(error, EPERM,
			 "cannot probe %s in pid %d: with %s it runs a copy of its code, where "
			 "probes would see nothing or kill it; turn that off, or use sampling",
			 path, pid, request);
}

static void tell_of_moved_code(struct follower *follower, const struct followed *followed,
			       struct placement *placement, const char *outcome)
{
	struct error notice;

	if (!placement->file || placement->has_moved || !followed->space || followed->execs_to_go ||
	    !moved_code_in(followed->space, placement->file->file))
		return;
	placement->has_moved = true;
	error_format(&notice,
		     "pid %d has put other memory in the place of code of %s, as programs do to "
		     "get huge pages, and %s; turn that off, or use sampling",
		     followed->process->pid, mapped_file_path(placement->file->file), outcome);
	tell_failure(follower, &notice);
}

/* A library may just have been unloaded, which we do not hear of. */
static void check_executable(struct follower *follower, const struct followed *followed)
{
	struct mapped_file *executable = followed_executable(followed);
	struct placement *placement =
		executable ? idmap_get_pointer(&followed->placements, mapped_file_id(executable))
			   : NULL;

	if (placement)
		tell_of_moved_code(follower, followed, placement,
				   "will die of SIGTRAP if it runs a probe that it has copied");
}

static int place(struct follower *follower, struct followed *followed, struct mapped_file *file,
		 uint64_t late_since_ns, struct error *error)
{
	struct probed_file *probed = idmap_get_pointer(&follower->files, mapped_file_id(file));
	struct placement *placement;
	int result;

	if (!probed || idmap_get(&followed->placements, mapped_file_id(file)))
		return 0;
	if (!followed->placements.count)
		followed->anchor = anchor_thread(followed->process->pid);
	placement = xcalloc(1, sizeof(*placement));
	*placement = (struct placement){ .process = followed->process,
					 .file = probed,
					 .late_since_ns = late_since_ns };
	result = refuse_moving_code(followed, file, error)
			 ?: follower->ops->place(follower->mode, placement, error);
	if (result < 0)
		placement->file = NULL;
	tell_of_moved_code(follower, followed, placement, "probes do not see what runs there");
	idmap_set_pointer(&followed->placements, mapped_file_id(file), placement);
	return result == -ESRCH ? 0 : result;
}

/* With `error` the first failure ends it; without, each is a warning. */
static int catch_up(struct follower *follower, struct followed *followed, uint64_t late_since_ns,
		    struct error *error)
{
	CLEANUP(file_list_clear) file_list files = followed_files_to_probe(followed);
	struct error failure = { 0 };

	vec_foreach(file, &files) {
		int result =
			examine(follower, *file, *file == followed_executable(followed), &failure);

		if (result == 0 && follower->attached)
			result = place(follower, followed, *file, late_since_ns, &failure);
		if (result < 0 && error) {
			*error = failure;
			return result;
		}
		if (result < 0)
			tell_failure(follower, &failure);
	}
	return 0;
}

static struct mapped_file *open_file(void *pipeline, pid_t pid, const char *path)
{
	return pipeline_open_file(pipeline, pid, path);
}

static struct file_opener opener_of(const struct follower *follower)
{
	return (struct file_opener){ open_file, follower->host->pipeline };
}

static void foresee_named(struct follower *follower, struct followed *followed)
{
	followed_foresee_named(followed, follower->selection, opener_of(follower),
			       followed->process->pid);
}

static struct followed *add_process(struct follower *follower, const struct target_change *change)
{
	const struct followed *parent =
		change->parent ? idmap_get_pointer(&follower->by_pid, change->parent) : NULL;
	struct followed *followed = xcalloc(1, sizeof(*followed));

	followed->process = process_ref(change->process);
	followed->space = change->space ? space_ref(change->space) : NULL;
	idmap_set_pointer(&follower->processes, change->process->serial, followed);
	idmap_set_pointer(&follower->by_pid, change->process->pid, followed);
	if (parent) {
		vec_foreach(file, &parent->named)
			file_list_add(&followed->named, *file);
	} else if (follower->prepared) {
		foresee_named(follower, followed);
	}
	return followed;
}

/* True if the probes were taken out, to be tied to another thread. */
static bool lose_anchor(struct follower *follower, struct followed *followed, pid_t tid)
{
	if (tid != followed->anchor || !followed->placements.count ||
	    !anchor_thread(followed->process->pid))
		return false;
	unplace_all(follower, followed);
	return true;
}

/* True if probes may be due. */
static bool apply(struct follower *follower, struct followed *followed,
		  const struct target_change *change)
{
	if (change->space && change->space != followed->space) {
		if (followed->space)
			space_unref(followed->space);
		followed->space = space_ref(change->space);
	}
	switch (change->kind) {
	case CHANGE_EXEC:
		if (followed->execs_to_go)
			followed->execs_to_go--;
		else
			file_list_clear(&followed->expected);
		return false;
	case CHANGE_THREAD_EXIT:
		return lose_anchor(follower, followed, change->tid);
	case CHANGE_MAP:
		return change->mapping->kind == MAPPING_FILE;
	default:
		return change->kind != CHANGE_THREAD;
	}
}

void follower_changed(struct follower *follower, const struct target_change *change)
{
	struct followed *followed =
		idmap_get_pointer(&follower->processes, change->process->serial);

	if (change->kind == CHANGE_EXIT) {
		idmap_remove(&follower->processes, change->process->serial);
		idmap_remove(&follower->by_pid, change->process->pid);
		if (followed)
			followed_free(follower, followed);
		return;
	}
	followed = followed ?: add_process(follower, change);
	if (apply(follower, followed, change) && follower->attached)
		catch_up(follower, followed, change->time_ns, NULL);
	if (change->kind == CHANGE_MAP && change->mapping->kind == MAPPING_ANONYMOUS &&
	    change->mapping->replaced_ns)
		check_executable(follower, followed);
}

static int foresee_the_command(struct follower *follower, struct error *error)
{
	const struct target_spec *target = follower->host->target;
	struct followed *followed = idmap_get_pointer(&follower->by_pid, target->pids[0].pid);
	CLEANUP(foresight_freep) struct foresight *foresight = NULL;
	int execs;

	if (!followed)
		return error_set(error, ESRCH, "the command ended before it could be probed");
	foresight = foresight_new(opener_of(follower), followed->process->pid);
	execs = foresee_command(foresight, target->command_path, &followed->expected, error);
	followed->execs_to_go = MAX(execs, 0);
	return MIN(execs, 0);
}

int follower_prepare(struct follower *follower, struct error *error)
{
	int result =
		follower->host->target->command_path ? foresee_the_command(follower, error) : 0;
	/* Among the members of a cgroup, one that cannot be read does not spoil it for the rest. */
	struct error *strict = follower->host->target->by_cgroup ? NULL : error;
	struct error failure = { 0 };

	if (result < 0)
		return result;
	follower->prepared = true;
	/* Executables first: a name that one of them has is not looked for in libraries. */
	idmap_foreach(entry, &follower->processes) {
		struct mapped_file *executable = followed_executable(entry->pointer);

		result = executable ? examine(follower, executable, true, &failure) : 0;
		if (result < 0 && strict)
			return error_set(error, result, "%s", failure.text);
		if (result < 0)
			tell_failure(follower, &failure);
	}
	idmap_foreach(entry, &follower->processes) {
		foresee_named(follower, entry->pointer);
		result = catch_up(follower, entry->pointer, 0, strict);
		if (result < 0)
			return result;
	}
	return pattern_check(follower->host, follower->selection, &follower->processes,
			     follower->files.count, error);
}

int follower_attach(struct follower *follower, struct error *error)
{
	follower->attached = true;
	idmap_foreach(entry, &follower->processes) {
		int result = catch_up(follower, entry->pointer, 0, error);

		if (result < 0) {
			follower_detach(follower);
			return result;
		}
	}
	return 0;
}

void follower_detach(struct follower *follower)
{
	follower->attached = false;
	idmap_foreach(entry, &follower->processes)
		unplace_all(follower, entry->pointer);
}

void follower_shed_strays(struct follower *follower, struct prober *prober)
{
	uint64_t strays = pipeline_strays(follower->host->pipeline), start_ns = clock_now();

	if (strays == follower->strays_shed || start_ns < follower->shed_after_ns ||
	    prober_is_backed_up(prober))
		return;
	follower->strays_shed = strays;
	idmap_foreach(process, &follower->processes)
		idmap_foreach(entry, &((struct followed *)process->pointer)->placements)
			if (((struct placement *)entry->pointer)->file)
				follower->ops->shed(follower->mode, entry->pointer);
	follower->shed_after_ns = start_ns + MAX((clock_now() - start_ns) * SHED_SHARE, NS_PER_SEC);
}

struct hazards follower_hazards(struct follower *follower, const struct process *process)
{
	const struct followed *followed = idmap_get_pointer(&follower->processes, process->serial);

	return followed ? followed_hazards(followed)
			: (struct hazards){ HAZARD_UNKNOWN, "it is no longer a target" };
}

file_list follower_files(struct follower *follower, const struct process *process)
{
	const struct followed *followed = idmap_get_pointer(&follower->processes, process->serial);

	return followed ? followed_files(followed) : (file_list){ 0 };
}

bool follower_maps_file(struct follower *follower, const struct process *process,
			const struct probed_file *file)
{
	CLEANUP(file_list_clear) file_list files = follower_files(follower, process);

	return file_list_has(&files, file->file);
}

uint64_t follower_code_pages(struct follower *follower, const struct process *process)
{
	const struct followed *followed = idmap_get_pointer(&follower->processes, process->serial);

	return followed ? followed_code_pages(followed, &follower->vdso_pages) : 0;
}

uint32_t follower_function_id(struct follower *follower, const struct probed_file *file,
			      const struct chosen_function *function)
{
	const struct symbol *symbol = function->symbol;
	struct trace_writer *writer = follower->host->writer;
	struct trace_object object = { .path = mapped_file_path(file->file) };

	if (!(symbol->flags & SYMBOL_ALIAS) || !symbol->name)
		return pipeline_function(follower->host->pipeline, file->file, symbol->offset);
	/* It goes by the name that it was asked for. */
	object.build_id = mapped_file_build_id(file->file);
	return naming_define_function(
		writer,
		(struct trace_function){ .object = trace_define_object(writer, &object),
					 .offset = symbol->offset },
		symbol->name);
}
