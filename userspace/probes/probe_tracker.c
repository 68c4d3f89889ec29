#include "probes/probe_tracker.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "binary/symbols/naming.h"
#include "probes/attach_thread.h"
#include "probes/tracker_private.h"

/* The longest that probes are tied to one process after another without a look at anything else. */
#define SLICE_NS (20 * NS_PER_MS)
#define CHECK_PERIOD_NS (10 * NS_PER_MS)
/* A gap that lasts is recorded in pieces, so that it is in every file that it touches. */
#define GAP_PERIOD_NS NS_PER_SEC
/* A file stays probed this long after its last process, for a program that runs again and again. */
#define LINGER_NS (2 * NS_PER_SEC)
/* Shedding may take one part in this many of the time. */
#define SHED_SHARE 50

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
	intake_leave(tracker, target->process, time_ns);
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
	intake_leave(tracker, target->process, time_ns);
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
	intake_see_file(tracker, target, NULL, mapping->file, change->time_ns);
	intake_unsettle(tracker, target);
}

/* The patterns are about to be checked against this file too, so it has to be read first. */
static void on_early_mapping(struct probe_tracker *tracker, struct probed_process *target,
			     const struct target_change *change)
{
	const struct mapping *mapping = change->mapping;

	if (mapping && mapping->kind == MAPPING_FILE && !mapped_file_is_vdso(mapping->file) &&
	    !tracker->context.host->target->command_path && !tracker->context.ops->is_implicit)
		intake_see_file(tracker, target, NULL, mapping->file, change->time_ns);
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
	if (tracker->stage == STAGE_READING && change->kind == CHANGE_MAP)
		on_early_mapping(tracker, target, change);
	if (!is_on || change->kind == CHANGE_THREAD)
		return;
	if (change->kind == CHANGE_MAP)
		on_mapping(tracker, target, change);
	else if (change->kind != CHANGE_THREAD_EXIT)
		intake_see_files(tracker, target, parent, change->time_ns);
	intake_read_on(tracker);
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

	idmap_foreach(entry, &tracker->files.by_id)
		if (entry->pointer == file)
			intake_ignore(tracker, entry->key);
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
			intake_see_file(tracker, *target, NULL, successor, NOT_MAPPED);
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
	intake_read_on(tracker);
	tracker->may_place |= intake_has_read_all(tracker);
	if (tracker->may_place)
		update_files(tracker);
	if (now_ns >= tracker->gaps_written_ns + GAP_PERIOD_NS)
		probe_tracker_catch_up(tracker);
}

void probe_tracker_catch_up(struct probe_tracker *tracker)
{
	tracker->gaps_written_ns = clock_now();
	intake_write_gaps(tracker);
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
		.selection = selection_new(
			patterns, ops->is_implicit ? &(string_list){ 0 } : &host->options->excludes,
			ops->unnamed),
		.done = intake_on_examined,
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
	intake_give_up(tracker);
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
		intake_unsettle(tracker, command);
	} else if (tracker->stage == STAGE_NEW) {
		intake_see_all(tracker);
	}
	if (tracker->stage == STAGE_NEW) {
		tracker->began_with_process = tracker->processes.count;
		tracker->began_at_ns = clock_read(CLOCK_REALTIME_COARSE);
	}
	tracker->stage = MAX(tracker->stage, STAGE_READING);
	intake_read_on(tracker);
	if (tracker->stage == STAGE_READING && !tracker->context.result &&
	    intake_has_read_all(tracker)) {
		tracker->stage =
			tracker->context.ops->is_implicit ? STAGE_PREPARED : STAGE_CHECKING;
		if (tracker->stage == STAGE_CHECKING)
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
		intake_see_all(tracker);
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

	intake_give_up(tracker);
	vec_foreach(file, &tracker->files.live)
		tracked_file_unplace(*file);
	context->state = PROBING_OFF;
	tracker->may_place = false;
	context->ops->wait_removed(context->mode);
	vec_foreach(file, &tracker->files.live)
		tracked_file_drop_lease(*file);
}

/* Questions */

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

bool probe_tracker_awaits_files(const struct probe_tracker *tracker)
{
	size_t count;
	const struct selection_pattern *wanted =
		selection_patterns(tracker->examiner.selection, &count);

	for (size_t i = 0; i < count; i++)
		if (!wanted[i].matched)
			return true;
	return false;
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
