#include "modes/gpu/rocm/completions.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"

#include <bpf/bpf.h>

/* How far a stamp may seem to lie outside the time in which it must have been made. */
#define CLOCK_SLACK_NS NS_PER_MS

enum progress {
	RUNNING,
	STAMPED,
	UNSTAMPED, /* it has ended, on a queue that makes no stamps */
	GONE,	   /* its signal stands for something else by now */
};

struct completion {
	struct rocm_place place;
	uint64_t signal, launch_ns;
	uint32_t flags;
	enum progress progress;
	uint64_t start_ticks, end_ticks;
};

struct poll {
	struct read_job job;
	struct completions *completions;
	struct process *process;
	uint64_t instance;
	VEC(struct completion) found; /* for the first of those that are awaited */
	struct kfd clocks;
};

static uint64_t key_of(struct rocm_place place)
{
	return trace_gpu_key(place.queue, place.index);
}

void completions_await(struct completions *completions, const struct rocm_packet_event *packet)
{
	struct completion added = { .place = packet->place,
				    .signal = packet->signal,
				    .launch_ns = packet->header.time_ns,
				    .flags = packet->flags };

	/* More than the kernel's table holds would never be stamped. */
	if (completions->awaited.count >= (size_t)8 * ROCM_MAX_SIGNALS ||
	    idmap_get(&completions->by_packet, key_of(added.place)))
		return;
	vec_push(&completions->awaited, xmemdup(&added, sizeof(added)));
	idmap_set_pointer(&completions->by_packet, key_of(added.place),
			  vec_last(&completions->awaited));
}

void completions_stamp(struct completions *completions, const struct rocm_stamps_event *stamps)
{
	struct completion *found =
		idmap_get_pointer(&completions->by_packet, key_of(stamps->place));

	if (!found)
		return;
	found->progress = STAMPED;
	found->start_ticks = stamps->start_ticks;
	found->end_ticks = stamps->end_ticks;
}

/* Reading */

static bool find_use(const struct poll *poll, const struct completion *packet,
		     struct rocm_signal *use)
{
	struct rocm_key key = { poll->instance, packet->signal };

	return bpf_map_lookup_elem(poll->job.table, &key, use) == 0 &&
	       key_of(use->packet) == key_of(packet->place);
}

static bool read_signal(int memory, const struct completion *packet, struct hsa_signal *signal)
{
	return pread_all(memory, signal, sizeof(*signal), packet->signal) == sizeof(*signal);
}

/* The probe changes the table before the signal's next use, so that is looked at last. */
static enum progress look_at(const struct poll *poll, int memory, struct completion *packet)
{
	struct hsa_signal signal;
	struct rocm_signal use;
	bool has_ended;

	if (!read_signal(memory, packet, &signal))
		return GONE;
	/* The stamps are written before the value, and may have been read before it too. */
	has_ended = signal.value <= 0;
	if ((has_ended && !read_signal(memory, packet, &signal)) || !find_use(poll, packet, &use))
		return GONE;
	packet->start_ticks = signal.start_ticks;
	packet->end_ticks = signal.end_ticks;
	if (hsa_signal_has_stamps(&signal, use.old_end_ticks))
		return STAMPED;
	return has_ended ? UNSTAMPED : RUNNING;
}

/* The newest first, so that none is found to have ended before an older one that it waited for. */
static void read_signals(struct read_job *job)
{
	struct poll *poll = (struct poll *)job;
	AUTO_CLOSE int memory = read_job_open_memory(job, poll->process);

	for (size_t i = poll->found.count; i-- > 0;)
		if (poll->found.items[i].progress == RUNNING)
			poll->found.items[i].progress =
				look_at(poll, memory, &poll->found.items[i]);
}

static void read_clocks(struct read_job *job)
{
	struct poll *poll = (struct poll *)job;

	kfd_read_clocks(poll->completions->kfd);
	poll->clocks = *poll->completions->kfd;
}

/* The sequencer's side */

static void warn_of_no_times(struct completions *completions, const char *reason)
{
	if (!completions->has_warned)
		notify(completions->reader->host->notifier,
		       "process %d has GPU work that cannot be timed: %s",
		       completions->process->pid, reason);
	completions->has_warned = true;
}

static bool fits(const struct kfd_gpu *gpu, const struct completion *packet, uint64_t *start_ns,
		 uint64_t *end_ns)
{
	return kfd_time_of(gpu, packet->start_ticks, start_ns) &&
	       kfd_time_of(gpu, packet->end_ticks, end_ns) &&
	       *start_ns + CLOCK_SLACK_NS >= packet->launch_ns &&
	       *end_ns <= gpu->latest.ns + CLOCK_SLACK_NS;
}

/* A queue does not say which GPU it is on, but each GPU's clock has a start of its own. */
static bool convert(struct completions *completions, const struct kfd *clocks,
		    const struct completion *packet, struct trace_event *event)
{
	uint64_t unfit = idmap_get(&completions->unfit_gpus, packet->place.queue);
	size_t fitting = 0;

	for (size_t i = 0; i < clocks->count; i++) {
		uint64_t start_ns, end_ns;

		if (unfit >> i & 1 || !fits(&clocks->gpus[i], packet, &start_ns, &end_ns)) {
			unfit |= UINT64_C(1) << i;
			continue;
		}
		event->gpu_completion.device = fitting++ ? "" : clocks->gpus[i].name;
		event->gpu_completion.duration_ns = end_ns - start_ns;
		event->time_ns = MAX(start_ns, packet->launch_ns) + (end_ns - start_ns);
	}
	if (fitting)
		idmap_set(&completions->unfit_gpus, packet->place.queue, unfit);
	return fitting;
}

static void write_completion(struct completions *completions, const struct kfd *clocks,
			     const struct completion *packet)
{
	const struct mode_host *host = completions->reader->host;
	uint64_t slow_ns = host->options->trigger.slow_ns;
	struct trace_event event = {
		.kind = TRACE_GPU_COMPLETION,
		.thread = pipeline_thread(host->pipeline, completions->process->pid,
					  packet->launch_ns),
		.gpu_completion = { .queue = packet->place.queue,
				    .packet = packet->place.index,
				    .flags =
					    (packet->flags & ROCM_ORDERED ? TRACE_GPU_ORDERED : 0) |
					    (packet->flags & ROCM_DISPATCH ? 0
									   : TRACE_GPU_BARRIER) },
	};

	if (!convert(completions, clocks, packet, &event)) {
		warn_of_no_times(completions, clocks->count ? "its stamps fit no GPU's clock"
							    : "the GPU's clock needs " KFD_DEVICE
							      "; see 'tracectl doctor'");
		return;
	}
	if (completions->unwatched_ns &&
	    event.time_ns - event.gpu_completion.duration_ns >= completions->unwatched_ns)
		return;
	trace_write(host->writer, &event, TRACE_QUEUED);
	if (slow_ns && event.time_ns - packet->launch_ns >= slow_ns)
		host->trigger(host->context, "a slow GPU job");
}

static void finish_poll(struct read_job *job, bool has_stalled)
{
	struct poll *poll = (struct poll *)job;
	struct completions *completions = poll->completions;
	size_t kept = 0, known = poll->found.count;

	for (size_t i = 0; i < completions->awaited.count; i++) {
		struct completion *awaited = completions->awaited.items[i];
		const struct completion *packet = awaited;

		/* The probe's event with its stamps may be yet to come. */
		if (job->is_early && !has_stalled && i < known &&
		    poll->found.items[i].progress == GONE && awaited->progress != STAMPED)
			known = i;
		if (i >= known || (!has_stalled && poll->found.items[i].progress == RUNNING)) {
			completions->awaited.items[kept++] = awaited;
			continue;
		}
		if (!has_stalled && packet->progress != STAMPED)
			packet = &poll->found.items[i];
		if (has_stalled)
			warn_of_no_times(completions, "its memory does not answer");
		else if (packet->progress == STAMPED)
			write_completion(completions, &poll->clocks, packet);
		else if (packet->progress == UNSTAMPED)
			warn_of_no_times(completions,
					 "its queue makes no stamps; the program must "
					 "call hsa_amd_profiling_set_profiler_enabled()");
		idmap_remove(&completions->by_packet, key_of(awaited->place));
		free(awaited);
	}
	completions->awaited.count = kept;
	completions->is_polling = false;
}

static void free_poll(struct read_job *job)
{
	struct poll *poll = (struct poll *)job;

	process_unref(poll->process);
	vec_free(&poll->found);
	free(poll);
}

void completions_poll(struct completions *completions, int signals)
{
	struct poll *poll;

	if (completions->is_polling || !completions->awaited.count)
		return;
	poll = xcalloc(1, sizeof(*poll));
	poll->job = (struct read_job){ .read = read_signals,
				       .follow = read_clocks,
				       .finish = finish_poll,
				       .free = free_poll };
	poll->completions = completions;
	poll->process = process_ref(completions->process);
	poll->instance = completions->instance;
	vec_foreach(packet, &completions->awaited)
		vec_push(&poll->found, **packet);
	completions->is_polling = true;
	reader_start(completions->reader, &poll->job, signals);
}

void completions_clear(struct completions *completions)
{
	vec_foreach(packet, &completions->awaited)
		free(*packet);
	vec_free(&completions->awaited);
	idmap_clear(&completions->by_packet);
	idmap_clear(&completions->unfit_gpus);
}
