#include "modes/calls/uretprobe_policy.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "probes/attach_thread.h"

#include <fcntl.h>

/* A process that has mapped no code for this long is taken to have all of its libraries. */
#define SETTLING_NS (500 * NS_PER_MS)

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
	return probe_tracker_hazards(tracker_of(attached), attached->placement->process);
}

static uint64_t code_pages_of(const struct attached_probes *attached)
{
	return probe_tracker_code_pages(tracker_of(attached), attached->placement->process);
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

/* Makes the file safe to probe in any other process. */
static void share_file(struct uretprobe_policy *policy, struct traced_file *file)
{
	vec_foreach(attached, &policy->placed)
		if (file_of(*attached) == file)
			lower_trust(*attached, TRUST_CLEAN);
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

	/* Coverage probes the same files, and would have to wait for us to give way. */
	if (attached->tools->functions->host->options->modes & PROBE_MODES & ~MODE_BIT(MODE_CALLS))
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

	if (!attached->placement->file->functions.count)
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
	if (file->uretprobe_lock.alone)
		share_file(policy, file);
	return uretprobe_lock_check(&file->uretprobe_lock, mapped_file_path(placement->file->file),
				    error);
}

/* One of a process's placements holds the probe. They all go together. */
static void watch_catches(struct uretprobe_policy *policy, const struct process *process)
{
	struct attached_probes *holder = NULL;

	vec_foreach(attached, &policy->placed)
		if ((*attached)->placement->process == process &&
		    (!holder || (*attached)->catches.set))
			holder = *attached;
	if (holder && hazards_of(holder) & HAZARD_UNWINDS)
		catch_probe_update(&holder->catches, tracker_of(holder), policy->tools.prober,
				   process);
}

struct gap {
	const struct mode_host *host;
	uint64_t start_ns, end_ns;
	char *what;
};

static void write_gap(void *context)
{
	AUTO_FREE struct gap *gap = context;
	struct trace_event event = { .kind = TRACE_PROBE_NOTE,
				     .time_ns = gap->end_ns,
				     .probe_note = { .what = TRACE_PROBE_LATE,
						     .gap_ns = gap->end_ns - gap->start_ns,
						     .reason = gap->what } };

	trace_write(gap->host->writer, &event, TRACE_QUEUED);
	free(gap->what);
}

static void note_gap(const struct mode_host *host, const struct placement *placement)
{
	struct gap gap = { host, placement->late_since_ns, clock_now(),
			   xasprintf("%s in pid %d",
				     path_base(mapped_file_path(placement->file->file)),
				     placement->process->pid) };

	mode_post(host, write_gap, xmemdup(&gap, sizeof(gap)));
}

int uretprobe_policy_place(struct uretprobe_policy *policy, struct placement *placement,
			   struct error *error)
{
	AUTO_FREE struct attached_probes *attached = xcalloc(1, sizeof(*attached));
	int result = join_file(policy, placement, error);

	if (result < 0)
		return result;
	*attached = (struct attached_probes){ .tools = &policy->tools,
					      .placement = placement,
					      .terms.rules = &policy->rules,
					      .review_ns = placement->late_since_ns
								   ? clock_now() + SETTLING_NS
								   : 0 };
	attached->terms.roams = hazards_of(attached) & HAZARD_SWITCHES;
	file_of(attached)->placements++;
	raise_trust(attached, !placement->late_since_ns);
	attached->due = false;
	result = attached_probes_attach(attached, error);
	if (placement->late_since_ns && placement->file->functions.count)
		note_gap(policy->tools.functions->host, placement);
	if (result < 0) {
		file_of(attached)->placements--;
		return result;
	}
	vec_push(&policy->placed, attached);
	placement->data = TAKE(attached);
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
	vec_foreach(attached, &policy->placed) {
		if (*attached == gone) {
			*attached = policy->placed.items[--policy->placed.count];
			break;
		}
	}
	free(gone);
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
	attached->review_ns = clock_now() + SETTLING_NS;
}

void uretprobe_policy_reconsider(struct uretprobe_policy *policy, const struct process *process)
{
	vec_foreach(attached, &policy->placed)
		if ((*attached)->placement->process == process)
			reconsider(*attached);
	watch_catches(policy, process);
	attached_probes_replace_due(&policy->tools, &policy->placed);
}

void uretprobe_policy_distrust(struct uretprobe_policy *policy, const struct process *process,
			       enum trust trust)
{
	vec_foreach(attached, &policy->placed) {
		if ((*attached)->placement->process == process) {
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

	vec_foreach(file, &policy->tools.functions->files)
		if (uretprobe_lock_is_contested(&(*file)->uretprobe_lock))
			share_file(policy, *file);
	vec_foreach(each, &policy->placed) {
		struct attached_probes *attached = *each;

		if (!attached->review_ns || now < attached->review_ns)
			continue;
		attached->review_ns = 0;
		if (!attached->distrusted && attached->terms.trust != TRUST_ALL)
			raise_trust(attached, code_is_as_known(attached));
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
