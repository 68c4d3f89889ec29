#include "modes/calls/uretprobe_policy.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "probes/attach_thread.h"

#include <fcntl.h>

/* A process that has mapped no code for this long is taken to have all of its libraries. */
#define SETTLING_NS (500 * NS_PER_MS)
/* Most children end sooner than this, and a probe for each would slow their parent. */
#define YOUNG_NS (200 * NS_PER_MS)

static struct traced_file *file_of(const struct attached_probes *attached)
{
	return attached->placement->file->data;
}

static struct probe_tracker *tracker_of(const struct attached_probes *attached)
{
	return attached->tools->functions->tracker;
}

static uint32_t hazards_of(const struct attached_probes *attached)
{
	const struct placement *placement = attached->placement;

	return placement->process ? probe_tracker_hazards(tracker_of(attached), placement->process)
				  : probe_tracker_file_hazards(placement->file);
}

static uint64_t code_pages_of(const struct attached_probes *attached)
{
	if (!attached->placement->process)
		return CALL_GUARD_ANY_TARGET;
	return probe_tracker_code_pages(tracker_of(attached), attached->placement->process);
}

static bool covers(const struct attached_probes *attached, const struct process *process)
{
	const struct placement *placement = attached->placement;

	return placement->process
		       ? placement->process == process
		       : probe_tracker_maps_file(tracker_of(attached), process, placement->file);
}

static void lower_trust(struct attached_probes *attached, enum trust trust)
{
	if (trust >= attached->terms.trust)
		return;
	/* Its old return probes may stay on its stack for good. */
	attached->distrusted |= attached->terms.trust == TRUST_ALL;
	attached->terms.trust = trust;
	attached->due = true;
}

/* Makes the file safe to probe in any other target, or with TRUST_NONE in any process at all. */
static void share_file(struct uretprobe_policy *policy, struct traced_file *file, enum trust trust)
{
	vec_foreach(attached, &policy->placed)
		if (file_of(*attached) == file)
			lower_trust(*attached, trust);
	attached_probes_replace_due(&policy->tools, &policy->placed);
	prober_wait_removed(policy->tools.prober);
	uretprobe_lock_give_way(&file->uretprobe_lock);
}

/* Whether return probes on all of the file's functions can be confined to this process. */
static bool take_file(const struct attached_probes *attached)
{
	const struct placement *placement = attached->placement;
	struct traced_file *file = file_of(attached);
	pid_t pid = placement->process->pid;

	/* Another mode may probe the same files, and would have to wait for us to give way. */
	if (attached->tools->functions->host->options->modes & UPROBE_MODES & ~MODE_BIT(MODE_CALLS))
		return false;
	/* A guard needs the first thread, and the very loading of the file would set it off. */
	if (file->placements > 1 || file->was_trusted || attach_thread_of(pid) != pid ||
	    !probe_tracker_maps_file(tracker_of(attached), placement->process, placement->file))
		return false;
	file->was_trusted = uretprobe_lock_try_alone(&file->uretprobe_lock);
	return file->was_trusted;
}

/* `settled`: all the code that the process starts with is known. */
static void raise_trust(struct attached_probes *attached, bool settled)
{
	uint32_t hazards = hazards_of(attached);
	enum trust trust = exit_trust(attached->terms.rules, hazards);

	/* While tied probes overlap with file-wide ones, theirs would reach strangers. */
	if (!attached->placement->file->functions.count ||
	    (attached->placement->process && file_of(attached)->is_wide))
		return;
	if (trust == TRUST_ALL && !(settled && take_file(attached)))
		trust = TRUST_CLEAN;
	if (trust <= attached->terms.trust || hazards & HAZARD_PENDING)
		return;
	attached->terms.trust = trust;
	attached->terms.code_pages = code_pages_of(attached);
	attached->due = true;
}

static int join_file(struct uretprobe_policy *policy, const struct placement *placement,
		     struct error *error)
{
	struct traced_file *file = placement->file->data;

	uretprobe_lock_join(&file->uretprobe_lock, mapped_file_fd(placement->file->file));
	if (!placement->process && file->placements)
		share_file(policy, file, TRUST_NONE);
	else if (file->uretprobe_lock.alone)
		share_file(policy, file, TRUST_CLEAN);
	return uretprobe_lock_check(&file->uretprobe_lock, mapped_file_path(placement->file->file),
				    error);
}

/* Where two placements overlap, the BPF program tells the older by its lower generation. */
static void outdate(const struct attached_probes *attached)
{
	struct traced_file *file = file_of(attached);

	if ((int8_t)(attached->terms.generation - file->generation) >= 0)
		file->generation = attached->terms.generation + 1;
}

/* Returns whether this placement will replace any. */
static bool outdate_replaced(struct uretprobe_policy *policy, const struct placement *placement)
{
	bool any = false;

	vec_foreach(other, &policy->placed) {
		if ((*other)->placement->file != placement->file ||
		    ((*other)->placement->process && placement->process))
			continue;
		outdate(*other);
		any = true;
	}
	return any;
}

int uretprobe_policy_place(struct uretprobe_policy *policy, struct placement *placement,
			   struct error *error)
{
	AUTO_FREE struct attached_probes *attached = xcalloc(1, sizeof(*attached));
	struct traced_file *file = placement->file->data;
	int result = join_file(policy, placement, error);
	bool inherits_calls;

	if (result < 0)
		return result;
	inherits_calls = outdate_replaced(policy, placement);
	*attached = (struct attached_probes){
		.tools = &policy->tools,
		.placement = placement,
		.terms = { .rules = placement->process ? &policy->rules : &policy->wide_rules,
			   .generation = file->generation },
	};
	attached->terms.roams = hazards_of(attached) & HAZARD_SWITCHES;
	file->placements++;
	raise_trust(attached, !placement->is_late);
	attached->review_ns = placement->is_late ? clock_now() + SETTLING_NS : 0;
	attached->due = false;
	result = attached_probes_attach(attached, error);
	if (result < 0) {
		file->placements--;
		return result;
	}
	if (!placement->process)
		file->is_wide = file->was_trusted = true;
	if (inherits_calls)
		attached_probes_take_over(attached);
	vec_push(&policy->placed, attached);
	placement->data = TAKE(attached);
	return 0;
}

void uretprobe_policy_unplace(struct uretprobe_policy *policy, struct placement *placement,
			      enum unplacing why)
{
	struct attached_probes *gone = placement->data;
	pid_t pid = placement_pid(placement);

	attached_probes_close(gone);
	/* A process may live on outside the targets, and come back. */
	if (why == UNPLACE_SUSPENDED ||
	    (why == UNPLACE_UNUSED && !policy->detaching && pid && attach_thread_of(pid))) {
		vec_push(&policy->suspended, { placement->file, pid });
		outdate(gone);
	}
	/* No return probe may go in while strangers still have these breakpoints. */
	if (!pid && !policy->detaching)
		prober_wait_removed(policy->tools.prober);
	if (!pid)
		file_of(gone)->is_wide = false;
	file_of(gone)->placements--;
	vec_foreach(attached, &policy->placed) {
		if (*attached == gone) {
			*attached = policy->placed.items[--policy->placed.count];
			break;
		}
	}
	free(gone);
}

/* Their ends may go unseen, which must not be taken for an exception or a long call. */
static void mark_suspended_calls(struct uretprobe_policy *policy)
{
	AUTO_VEC open_call_list calls = { 0 };

	prober_wait_removed(policy->tools.prober);
	frame_table_list(policy->tools.frames, UINT64_MAX, &calls);
	vec_foreach(call, &calls) {
		const struct traced_function *function =
			function_get(policy->tools.functions, call->frame.function);

		vec_foreach(suspension, &policy->suspended)
			if (function && function->file == suspension->file &&
			    (!suspension->pid || suspension->pid == (pid_t)call->frame.pid))
				frame_table_lapse(policy->tools.frames, call);
	}
	policy->suspended.count = 0;
}

static void reconsider(struct attached_probes *attached)
{
	uint32_t hazards = hazards_of(attached);

	/* Its old return probes are still on its stack, and an unwinder may switch stacks too. */
	if (attached->terms.trust == TRUST_ALL && hazards & (HAZARD_UNWINDS | HAZARD_PENDING))
		lower_trust(attached, TRUST_NONE);
	lower_trust(attached, exit_trust(attached->terms.rules, hazards));
	if (attached->sets[ROLE_GUARDS] && attached->terms.code_pages != code_pages_of(attached))
		lower_trust(attached, TRUST_CLEAN);
	if (hazards & HAZARD_SWITCHES && !attached->terms.roams)
		attached->terms.roams = attached->due = true;
	if (attached->placement->process)
		attached->review_ns = clock_now() + SETTLING_NS;
}

static void reconsider_process(struct uretprobe_policy *policy, const struct process *process)
{
	vec_foreach(attached, &policy->placed)
		if (!(*attached)->placement->process || covers(*attached, process))
			reconsider(*attached);
	attached_probes_replace_due(&policy->tools, &policy->placed);
}

void uretprobe_policy_changed(struct uretprobe_policy *policy, const struct target_change *change)
{
	if (change->kind == CHANGE_MAP || change->kind == CHANGE_RESCAN)
		reconsider_process(policy, change->process);
	else if (change->kind == CHANGE_EXIT ||
		 (change->kind == CHANGE_EXEC &&
		  !(probe_tracker_hazards(policy->tools.functions->tracker, change->process) &
		    HAZARD_UNWINDS)))
		catch_probes_remove(&policy->catches, change->process);
}

void uretprobe_policy_examined(struct uretprobe_policy *policy, struct process *process)
{
	struct probe_tracker *tracker = policy->tools.functions->tracker;

	reconsider_process(policy, process);
	if (!(probe_tracker_hazards(tracker, process) & HAZARD_UNWINDS))
		return;
	catch_probes_add(&policy->catches, process,
			 probe_tracker_is_active(tracker) ? process->start_ns + YOUNG_NS : 1);
	catch_probes_update(&policy->catches, tracker, policy->tools.prober, false);
}

void uretprobe_policy_distrust(struct uretprobe_policy *policy, const struct process *process,
			       enum trust trust)
{
	vec_foreach(attached, &policy->placed) {
		if (covers(*attached, process)) {
			lower_trust(*attached, trust);
			(*attached)->distrusted = true;
		}
	}
	attached_probes_replace_due(&policy->tools, &policy->placed);
}

void uretprobe_policy_throttle(struct uretprobe_policy *policy,
			       const struct probed_file *const *files, size_t count)
{
	vec_foreach(attached, &policy->placed)
		for (size_t i = 0; i < count; i++)
			(*attached)->due |= (*attached)->placement->file == files[i];
	attached_probes_replace_due(&policy->tools, &policy->placed);
}

static uint64_t status_number(const char *status, const char *name)
{
	const char *line = strstr(status, name);

	return line ? strtoull(line + strlen(name), NULL, 10) : 0;
}

/* We hear of no unmapping, so after one the guard would go off at the first call. */
static bool code_is_as_known(const struct attached_probes *attached)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/status", attached->placement->process->pid);
	AUTO_FREE char *status = NULL;
	uint64_t pages;

	if (read_file_at(AT_FDCWD, path, 1 << 20, &status, NULL) < 0)
		return false;
	pages = (status_number(status, "\nVmExe:") + status_number(status, "\nVmLib:")) /
		(getpagesize() / 1024);
	/* One more is the kernel's page of probe code. */
	return pages - code_pages_of(attached) <= 1;
}

void uretprobe_policy_tick(struct uretprobe_policy *policy)
{
	uint64_t now = clock_now();

	if (policy->suspended.count)
		mark_suspended_calls(policy);
	catch_probes_update(&policy->catches, policy->tools.functions->tracker,
			    policy->tools.prober, false);
	vec_foreach(file, &policy->tools.functions->files)
		if (uretprobe_lock_is_contested(&(*file)->uretprobe_lock))
			share_file(policy, *file, TRUST_CLEAN);
	vec_foreach(each, &policy->placed) {
		struct attached_probes *attached = *each;

		if (!attached->review_ns || now < attached->review_ns)
			continue;
		attached->review_ns = 0;
		if (!attached->distrusted && attached->terms.trust != TRUST_ALL)
			raise_trust(attached,
				    attached->placement->process && code_is_as_known(attached));
	}
	attached_probes_replace_due(&policy->tools, &policy->placed);
}

void uretprobe_policy_detach(struct uretprobe_policy *policy)
{
	policy->detaching = true;
	catch_probes_clear(&policy->catches);
	probe_tracker_detach(policy->tools.functions->tracker);
	policy->detaching = false;
	prober_wait(policy->tools.prober);
	vec_foreach(file, &policy->tools.functions->files) {
		uretprobe_lock_leave(&(*file)->uretprobe_lock);
		(*file)->was_trusted = false;
	}
	vec_free(&policy->placed);
	vec_free(&policy->suspended);
}
