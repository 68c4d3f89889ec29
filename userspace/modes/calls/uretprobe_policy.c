#include "modes/calls/uretprobe_policy.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "probes/attach_thread.h"

#include <fcntl.h>

/* A process that has mapped no code for this long is taken to have all of its libraries. */
#define SETTLING_NS (500 * NS_PER_MS)

static struct traced_file *file_of(const struct attached_probes *placed)
{
	return placed->placement->file->data;
}

static struct probe_tracker *probe_tracker_of(const struct attached_probes *placed)
{
	return placed->tools->functions->tracker;
}

static uint32_t hazards_of(const struct attached_probes *placed)
{
	return probe_tracker_hazards(probe_tracker_of(placed), placed->placement->process).found;
}

static uint64_t code_pages_of(const struct attached_probes *placed)
{
	return probe_tracker_code_pages(probe_tracker_of(placed), placed->placement->process);
}

static void lower_trust(struct attached_probes *placed, enum trust trust)
{
	if (trust >= placed->terms.trust)
		return;
	/* Its old return probes may stay on its stack for good. */
	placed->distrusted |= placed->terms.trust == TRUST_ALL;
	placed->terms.trust = trust;
	placed->due = true;
}

/* Makes the file safe to probe in any other process. */
static void share_file(struct uretprobe_policy *policy, struct traced_file *file)
{
	vec_foreach(placed, &policy->placed)
		if (file_of(*placed) == file)
			lower_trust(*placed, TRUST_CLEAN);
	attached_probes_replace_due(&policy->tools, &policy->placed);
	prober_wait_removed(policy->tools.prober);
	uretprobe_lock_give_way(&file->uretprobe_lock);
}

/* Whether return probes on all of the file's functions can be confined to this process. */
static bool take_file(const struct attached_probes *placed)
{
	const struct placement *placement = placed->placement;
	struct traced_file *file = file_of(placed);
	pid_t pid = placement->process->pid;

	/* Coverage probes the same files, and would wait on this thread for us to give way. */
	if (placed->tools->functions->host->options->modes & PROBE_MODES & ~MODE_BIT(MODE_CALLS))
		return false;
	/* A guard needs the first thread, and the very loading of the file would set it off. */
	if (file->placements > 1 || file->was_trusted || attach_thread_of(pid) != pid ||
	    !probe_tracker_maps_file(probe_tracker_of(placed), placement->process, placement->file))
		return false;
	file->was_trusted = uretprobe_lock_try_alone(&file->uretprobe_lock);
	return file->was_trusted;
}

/* `settled`: all the code that the process starts with is known. */
static void raise_trust(struct attached_probes *placed, bool settled)
{
	enum trust trust = exit_trust(placed->terms.rules, hazards_of(placed));

	if (trust == TRUST_ALL && !(settled && take_file(placed)))
		trust = TRUST_CLEAN;
	if (trust <= placed->terms.trust)
		return;
	placed->terms.trust = trust;
	placed->terms.code_pages = code_pages_of(placed);
	placed->due = true;
}

static int join_file(struct uretprobe_policy *policy, const struct placement *placement,
		     struct error *error)
{
	struct traced_file *file = placement->file->data;

	uretprobe_lock_join(&file->uretprobe_lock, mapped_file_fd(placement->file->file));
	if (file->uretprobe_lock.alone)
		share_file(policy, file);
	if (uretprobe_lock_wait(&file->uretprobe_lock))
		return 0;
	return error_set(error, EBUSY,
			 "cannot probe %s in pid %d: another capture has return probes in "
			 "it and does not answer; continue or end that capture",
			 mapped_file_path(placement->file->file), placement->process->pid);
}

/* One of a process's placements holds the probe. They all go together. */
static void watch_catches(struct uretprobe_policy *policy, const struct process *process)
{
	struct attached_probes *holder = NULL;

	vec_foreach(placed, &policy->placed)
		if ((*placed)->placement->process == process && (!holder || (*placed)->catches.set))
			holder = *placed;
	if (holder && hazards_of(holder) & HAZARD_UNWINDS)
		catch_probe_update(&holder->catches, probe_tracker_of(holder), policy->tools.prober,
				   process);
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

int uretprobe_policy_place(struct uretprobe_policy *policy, struct placement *placement,
			   struct error *error)
{
	AUTO_FREE struct attached_probes *placed = xcalloc(1, sizeof(*placed));
	int result = join_file(policy, placement, error);

	if (result < 0)
		return result;
	*placed = (struct attached_probes){ .tools = &policy->tools,
					    .placement = placement,
					    .terms.rules = &policy->rules,
					    .review_ns = placement->late_since_ns
								 ? clock_now() + SETTLING_NS
								 : 0 };
	placed->terms.roams = hazards_of(placed) & HAZARD_SWITCHES;
	file_of(placed)->placements++;
	raise_trust(placed, !placement->late_since_ns);
	placed->due = false;
	result = attached_probes_attach(placed, error);
	if (placement->late_since_ns)
		note_gap(policy->tools.functions->host, placement);
	if (result < 0) {
		file_of(placed)->placements--;
		return result;
	}
	vec_push(&policy->placed, placed);
	placement->data = TAKE(placed);
	watch_catches(policy, placement->process);
	return 0;
}

void uretprobe_policy_unplace(struct uretprobe_policy *policy, struct placement *placement)
{
	struct attached_probes *gone = placement->data;

	/* A process that lives on may be probed anew at once. */
	attached_probes_close(gone,
			      !policy->detaching && attach_thread_of(placement->process->pid));
	file_of(gone)->placements--;
	vec_foreach(placed, &policy->placed) {
		if (*placed == gone) {
			*placed = policy->placed.items[--policy->placed.count];
			break;
		}
	}
	free(gone);
}

static void reconsider(struct attached_probes *placed)
{
	uint32_t hazards = hazards_of(placed);

	/* Its old return probes are still on its stack, and an unwinder may switch stacks too. */
	if (placed->terms.trust == TRUST_ALL && hazards & HAZARD_UNWINDS)
		lower_trust(placed, TRUST_NONE);
	lower_trust(placed, exit_trust(placed->terms.rules, hazards));
	if (placed->sets[ROLE_GUARDS] && placed->terms.code_pages != code_pages_of(placed))
		lower_trust(placed, TRUST_CLEAN);
	if (hazards & HAZARD_SWITCHES && !placed->terms.roams)
		placed->terms.roams = placed->due = true;
	placed->review_ns = clock_now() + SETTLING_NS;
}

void uretprobe_policy_reconsider(struct uretprobe_policy *policy, const struct process *process)
{
	vec_foreach(placed, &policy->placed)
		if ((*placed)->placement->process == process)
			reconsider(*placed);
	watch_catches(policy, process);
	attached_probes_replace_due(&policy->tools, &policy->placed);
}

void uretprobe_policy_distrust(struct uretprobe_policy *policy, const struct process *process,
			       enum trust trust)
{
	vec_foreach(placed, &policy->placed) {
		if ((*placed)->placement->process == process) {
			lower_trust(*placed, trust);
			(*placed)->distrusted = true;
		}
	}
	attached_probes_replace_due(&policy->tools, &policy->placed);
}

void uretprobe_policy_throttle(struct uretprobe_policy *policy,
			       const struct probed_file *const *files, size_t count)
{
	vec_foreach(placed, &policy->placed)
		for (size_t i = 0; i < count; i++)
			(*placed)->due |= (*placed)->placement->file == files[i];
	attached_probes_replace_due(&policy->tools, &policy->placed);
}

static uint64_t status_number(const char *status, const char *name)
{
	const char *line = strstr(status, name);

	return line ? strtoull(line + strlen(name), NULL, 10) : 0;
}

/* We hear of no unmapping, so after one the guard would go off at the first call. */
static bool code_is_as_known(const struct attached_probes *placed)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/status", placed->placement->process->pid);
	AUTO_FREE char *status = NULL;
	uint64_t pages;

	if (read_file_at(AT_FDCWD, path, 1 << 20, &status, NULL) < 0)
		return false;
	pages = (status_number(status, "\nVmExe:") + status_number(status, "\nVmLib:")) /
		(getpagesize() / 1024);
	/* One more is the kernel's page of probe code. */
	return pages - code_pages_of(placed) <= 1;
}

void uretprobe_policy_tick(struct uretprobe_policy *policy)
{
	uint64_t now = clock_now();

	vec_foreach(file, &policy->tools.functions->files)
		if (uretprobe_lock_is_contested(&(*file)->uretprobe_lock))
			share_file(policy, *file);
	vec_foreach(each, &policy->placed) {
		struct attached_probes *placed = *each;

		if (!placed->review_ns || now < placed->review_ns)
			continue;
		placed->review_ns = 0;
		if (!placed->distrusted && placed->terms.trust != TRUST_ALL)
			raise_trust(placed, code_is_as_known(placed));
	}
	attached_probes_replace_due(&policy->tools, &policy->placed);
}

void uretprobe_policy_detach(struct uretprobe_policy *policy)
{
	policy->detaching = true;
	probe_tracker_detach(policy->tools.functions->tracker);
	policy->detaching = false;
	prober_wait(policy->tools.prober);
	vec_foreach(file, &policy->tools.functions->files) {
		uretprobe_lock_leave(&(*file)->uretprobe_lock);
		(*file)->was_trusted = false;
	}
	vec_free(&policy->placed);
}
