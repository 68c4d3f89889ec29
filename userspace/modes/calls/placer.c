#include "modes/calls/placer.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/idmap.h"
#include "base/text.h"
#include "modes/probes/anchor.h"

/* The data of a struct placement. */
struct placed {
	struct placer *placer;
	struct placement *placement;
	struct plan_terms terms;
	struct probe_set *sets[ROLE_COUNT];
	uint64_t cpu_ns;

	/* While it is being replaced. */
	bool due;
	struct probe_set *old_sets[ROLE_COUNT];

	/* A guard sees only the returns of calls that it has granted. Older calls need `standby`.
	 */
	uint64_t guarded_since_ns;
	struct probe_set *standby;
	size_t standby_count;
};

static const char *const programs[ROLE_COUNT] = {
	[ROLE_EXITS] = "calls_site",
	[ROLE_RETURNS] = "calls_return",
	[ROLE_GUARDS] = "calls_guarded",
	[ROLE_ENTRIES] = "calls_site",
};

static struct traced_file *file_of(const struct placed *placed)
{
	return placed->placement->file->data;
}

static void close_set(struct probe_set **set)
{
	if (*set)
		probe_set_close(TAKE(*set));
}

static void close_sets(struct probe_set **sets)
{
	for (int role = ROLE_COUNT - 1; role >= 0; role--)
		close_set(&sets[role]);
}

static void note_refusal(void *context, const struct probe *probe)
{
	struct function_table *functions = context;
	union call_site site = { .cookie = probe->cookie };

	function_refuse(functions, function_get(functions, site.function),
			"the kernel refused one of its probes");
}

/* The entry probe is refused too, and its cookie tells of which function. */
static void ignore_refusal(void *context UNUSED, const struct probe *probe UNUSED)
{
}

static int attach_set(struct placed *placed, enum probe_role role, const probe_list *probes,
		      struct probe_set **set, struct error *error)
{
	struct mapped_file *file = placed->placement->file->file;
	struct probe_request request = {
		.program = programs[role],
		.at_return = role == ROLE_RETURNS,
		.session = role == ROLE_GUARDS,
		.pid = placed->placement->process->pid,
		.file_fd = mapped_file_fd(file),
		.path = mapped_file_path(file),
		.probes = probes->items,
		.count = probes->count,
		.refused = role == ROLE_GUARDS ? ignore_refusal : note_refusal,
		.context = placed->placer->functions,
	};

	return probes->count ? probe_set_attach(placed->placer->prober, &request, set, error) : 0;
}

/* Attaches all or nothing. */
static int attach_sets(struct placed *placed, struct error *error)
{
	CLEANUP(plan_clear) struct plan plan = { 0 };
	int result = 0;

	plan_make(&plan, placed->placer->functions, placed->placement->file, &placed->terms);
	for (int role = 0; role < ROLE_COUNT && result == 0; role++)
		result = attach_set(placed, role, &plan.probes[role], &placed->sets[role], error);
	if (result < 0)
		close_sets(placed->sets);
	return result;
}

/* The call's function, if the call was opened by these probes. */
static struct traced_function *function_within(const struct placed *placed,
					       const struct open_call *call)
{
	struct traced_function *function =
		function_get(placed->placer->functions, call->frame.function);

	if ((pid_t)call->frame.pid != placed->placement->process->pid || !function ||
	    function->file != placed->placement->file)
		return NULL;
	return function;
}

/* Marks the open calls that closing the old probes may deprive of their exit. */
static void unwatch_calls(struct placed *placed, const open_call_list *calls)
{
	vec_foreach(call, calls) {
		const struct traced_function *function = function_within(placed, call);
		enum exit_method method;

		if (!function)
			continue;
		method = plan_method(function, &placed->terms);
		if (function->throttled || !placed->sets[ROLE_ENTRIES] ||
		    (call->frame.flags & CALL_SITE_RETURN_PROBE && method != EXIT_BY_RETURN_PROBE &&
		     call->frame.start_ns < placed->guarded_since_ns))
			frame_table_unwatch(placed->placer->frames, call);
	}
}

static void refresh_standby(struct placed *placed, const open_call_list *calls, bool shrink_only)
{
	AUTO_VEC probe_list probes = { 0 };
	struct probe_set *standby = NULL;

	vec_foreach(call, calls) {
		const struct traced_function *function = function_within(placed, call);

		if (function && !function->throttled &&
		    call->frame.start_ns < placed->guarded_since_ns &&
		    plan_method(function, &placed->terms) == EXIT_BY_GUARDED_PROBE)
			plan_standby(&probes, placed->placer->functions, call->frame.function);
	}
	if (shrink_only && probes.count == placed->standby_count)
		return;
	/* If this fails, those calls are counted as lost. */
	attach_set(placed, ROLE_EXITS, &probes, &standby, NULL);
	close_set(&placed->standby);
	placed->standby = standby;
	placed->standby_count = probes.count;
}

static void attach_replacement(struct placed *placed)
{
	struct error error;
	int result;

	memcpy(placed->old_sets, placed->sets, sizeof(placed->sets));
	memset(placed->sets, 0, sizeof(placed->sets));
	placed->terms.generation++;
	result = attach_sets(placed, &error);
	if (result < 0 && result != -ESRCH)
		notify(placed->placer->functions->host->notifier,
		       "%s; pid %d is no longer traced in that file", error.text,
		       placed->placement->process->pid);
	placed->guarded_since_ns = clock_now();
	close_set(&placed->old_sets[ROLE_ENTRIES]);
}

/* Old exits stay until the old entries are gone, so that the calls which those open still end. */
static void replace_due(struct placer *placer)
{
	AUTO_VEC open_call_list calls = { 0 };
	bool any = false;

	vec_foreach(placed, &placer->placed) {
		if ((*placed)->due)
			attach_replacement(*placed);
		any |= (*placed)->due;
	}
	if (!any)
		return;
	prober_wait(placer->prober);
	frame_table_list(placer->frames, UINT64_MAX, &calls);
	vec_foreach(placed, &placer->placed) {
		if (!(*placed)->due)
			continue;
		(*placed)->due = false;
		unwatch_calls(*placed, &calls);
		refresh_standby(*placed, &calls, false);
		close_sets((*placed)->old_sets);
	}
}

static void lower_trust(struct placed *placed, enum trust trust)
{
	if (trust >= placed->terms.trust)
		return;
	placed->terms.trust = trust;
	placed->due = true;
}

/* Makes the file safe to probe in any other process. */
static void share_file(struct placer *placer, struct traced_file *file)
{
	vec_foreach(placed, &placer->placed)
		if (file_of(*placed) == file)
			lower_trust(*placed, TRUST_CLEAN);
	replace_due(placer);
	prober_wait(placer->prober);
	claim_give_way(&file->claim);
}

/* Whether return probes on all of the file's functions can be confined to this process. */
static bool take_file(struct placer *placer, const struct placement *placement)
{
	struct traced_file *file = placement->file->data;
	pid_t pid = placement->process->pid;

	/* A guard needs the first thread, and the very loading of the file would set it off. */
	if (anchor_thread(pid) != pid ||
	    !follower_maps_file(placer->functions->follower, placement->process, placement->file))
		return false;
	return !file->placements && !file->was_trusted && claim_try_alone(&file->claim);
}

static int choose_terms(struct placer *placer, const struct placement *placement,
			struct plan_terms *terms, struct error *error)
{
	struct follower *follower = placer->functions->follower;
	struct hazards hazards = follower_hazards(follower, placement->process);
	struct traced_file *file = placement->file->data;

	*terms = (struct plan_terms){
		.rules = &placer->rules,
		.trust = exit_trust(&placer->rules, hazards.found),
		.roams = hazards.found & HAZARD_SWITCHES,
		.code_pages = follower_code_pages(follower, placement->process),
	};
	claim_join(&file->claim, mapped_file_fd(placement->file->file));
	if (file->claim.alone)
		share_file(placer, file);
	if (!claim_wait(&file->claim))
		return error_set(error, EBUSY,
				 "cannot probe %s in pid %d: another capture has return probes in "
				 "it and does not answer; continue or end that capture",
				 mapped_file_path(placement->file->file), placement->process->pid);
	if (terms->trust == TRUST_ALL && !take_file(placer, placement))
		terms->trust = TRUST_CLEAN;
	file->was_trusted |= terms->trust == TRUST_ALL;
	return 0;
}

static void note_gap(const struct mode_host *host, const struct placement *placement)
{
	AUTO_FREE char *what =
		xasprintf("%s in pid %d", path_base(mapped_file_path(placement->file->file)),
			  placement->process->pid);
	uint64_t now = clock_now();
	struct trace_event event = { .kind = TRACE_PROBE_NOTE,
				     .time_ns = now,
				     .probe_note = { .what = TRACE_PROBE_LATE,
						     .gap_ns = now - placement->late_since_ns,
						     .reason = what } };

	trace_write(host->writer, &event, TRACE_QUEUED);
}

/* 0 if the process is gone. */
static uint64_t cpu_time_of(const struct placed *placed)
{
	struct timespec time;
	clockid_t clock;

	if (clock_getcpuclockid(placed->placement->process->pid, &clock) != 0 ||
	    clock_gettime(clock, &time) < 0)
		return 0;
	return time.tv_sec * NS_PER_SEC + time.tv_nsec;
}

int placer_place(struct placer *placer, struct placement *placement, struct error *error)
{
	AUTO_FREE struct placed *placed = xcalloc(1, sizeof(*placed));
	int result;

	placed->placer = placer;
	placed->placement = placement;
	result = choose_terms(placer, placement, &placed->terms, error);
	if (result == 0)
		result = attach_sets(placed, error);
	if (placement->late_since_ns)
		note_gap(placer->functions->host, placement);
	if (result < 0)
		return result;
	placed->cpu_ns = cpu_time_of(placed);
	file_of(placed)->placements++;
	vec_push(&placer->placed, placed);
	placement->data = TAKE(placed);
	return 0;
}

void placer_unplace(struct placer *placer, struct placement *placement)
{
	struct placed *gone = placement->data;

	close_sets(gone->sets);
	close_set(&gone->standby);
	/* The process lives on, and may be probed anew at once. */
	if (!placer->detaching && anchor_thread(placement->process->pid)) {
		AUTO_VEC open_call_list calls = { 0 };

		prober_wait(placer->prober);
		frame_table_list(placer->frames, UINT64_MAX, &calls);
		unwatch_calls(gone, &calls);
	}
	file_of(gone)->placements--;
	vec_foreach(placed, &placer->placed) {
		if (*placed == gone) {
			*placed = placer->placed.items[--placer->placed.count];
			break;
		}
	}
	free(gone);
}

static void reconsider(struct placed *placed)
{
	struct follower *follower = placed->placer->functions->follower;
	const struct process *process = placed->placement->process;
	uint32_t hazards = follower_hazards(follower, process).found;

	/* Return probes from before are still on its stack, and an unwinder may switch stacks too.
	 */
	if (placed->terms.trust == TRUST_ALL && hazards & HAZARD_UNWINDS)
		lower_trust(placed, TRUST_NONE);
	lower_trust(placed, exit_trust(placed->terms.rules, hazards));
	if (placed->sets[ROLE_GUARDS] &&
	    placed->terms.code_pages != follower_code_pages(follower, process))
		lower_trust(placed, TRUST_CLEAN);
	if (hazards & HAZARD_SWITCHES && !placed->terms.roams)
		placed->terms.roams = placed->due = true;
}

void placer_reconsider(struct placer *placer, const struct process *process)
{
	vec_foreach(placed, &placer->placed)
		if ((*placed)->placement->process == process)
			reconsider(*placed);
	replace_due(placer);
}

void placer_distrust(struct placer *placer, const struct process *process, enum trust trust)
{
	vec_foreach(placed, &placer->placed)
		if ((*placed)->placement->process == process)
			lower_trust(*placed, trust);
	replace_due(placer);
}

void placer_throttle(struct placer *placer, const struct probed_file *const *files, size_t count)
{
	vec_foreach(placed, &placer->placed)
		for (size_t i = 0; i < count; i++)
			(*placed)->due |= (*placed)->placement->file == files[i];
	replace_due(placer);
}

void placer_give_way(struct placer *placer)
{
	vec_foreach(file, &placer->functions->files)
		if (claim_is_contested(&(*file)->claim))
			share_file(placer, *file);
}

void placer_tidy(struct placer *placer)
{
	AUTO_VEC open_call_list calls = { 0 };
	bool listed = false;

	vec_foreach(placed, &placer->placed) {
		if (!(*placed)->standby)
			continue;
		if (!listed)
			frame_table_list(placer->frames, UINT64_MAX, &calls);
		listed = true;
		refresh_standby(*placed, &calls, true);
	}
}

void placer_detach(struct placer *placer)
{
	placer->detaching = true;
	follower_detach(placer->functions->follower);
	placer->detaching = false;
	prober_wait(placer->prober);
	vec_foreach(file, &placer->functions->files) {
		claim_leave(&(*file)->claim);
		(*file)->was_trusted = false;
	}
	vec_free(&placer->placed);
}

uint64_t placer_cpu_time(struct placer *placer)
{
	struct idmap counted = { 0 };
	uint64_t total = 0;

	vec_foreach(each, &placer->placed) {
		struct placed *placed = *each;
		uint64_t serial = placed->placement->process->serial;
		uint64_t cpu_ns = idmap_get(&counted, serial);

		if (!cpu_ns) {
			cpu_ns = cpu_time_of(placed);
			total += cpu_ns > placed->cpu_ns ? cpu_ns - placed->cpu_ns : 0;
			idmap_set(&counted, serial, cpu_ns);
		}
		placed->cpu_ns = cpu_ns;
	}
	idmap_clear(&counted);
	return total;
}
