#include "modes/coverage/coverage.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/units.h"
#include "bpf/abi/events_coverage.h"
#include "modes/coverage/sweeper.h"
#include "probes/uretprobe_lock.h"

#include "coverage.skel.h"

#include <bpf/bpf.h>
#include <sys/mman.h>

#define MAX_GAP_NOTICES 1000

struct file {
	struct covered_file covered;
	struct uretprobe_lock uretprobe_lock;
};

struct coverage {
	const struct mode_host *host;
	struct coverage_bpf *skeleton;
	struct coverage_bpf__bss *shared; /* the program's variables */
	struct prober *prober;
	struct sweeper *sweeper;
	struct probe_tracker *tracker;
	VEC(struct file *) files; /* in the order of their sites' numbers */
	uint32_t site_end;	  /* the next number */
	VEC(uint64_t) written;	  /* a bit for each site of which all has been said */
	uint64_t unsent_taken;
	uint64_t gap_count, gaps_told, longest_gap_ns;
};

static const struct covered_file *file_of_site(const struct coverage *coverage, uint32_t site)
{
	size_t low = 0, high = coverage->files.count;

	while (high - low > 1) {
		size_t middle = low + (high - low) / 2;

		if (coverage->files.items[middle]->covered.first_site <= site)
			low = middle;
		else
			high = middle;
	}
	return &coverage->files.items[low]->covered;
}

/* The site, and in `function` its function's id; NULL if it has been written already. */
static const struct site *take_site(struct coverage *coverage, uint64_t number, uint32_t *function)
{
	uint64_t bit = UINT64_C(1) << number % 64;
	const struct covered_file *file;
	const struct site *site;

	if (!number || number >= coverage->site_end || coverage->written.items[number / 64] & bit)
		return NULL;
	coverage->written.items[number / 64] |= bit;
	file = file_of_site(coverage, number);
	site = &file->sites.items[number - file->first_site];
	*function = probe_tracker_function_id(coverage->tracker, file->probed,
					      &file->probed->functions.items[site->function]);
	return site;
}

static void write_hit(struct coverage *coverage, uint64_t number, uint32_t tid, uint64_t time_ns)
{
	struct trace_event event = { .kind = TRACE_COVERAGE_HIT, .time_ns = time_ns };
	const struct site *site = take_site(coverage, number, &event.coverage_hit.function);

	if (!site)
		return;
	event.thread = tid ? pipeline_thread(coverage->host->pipeline, tid, time_ns) : 0;
	event.coverage_hit.offset = site->offset;
	trace_write(coverage->host->writer, &event, TRACE_PINNED);
}

static void write_refusal(void *context, uint32_t number)
{
	struct coverage *coverage = context;
	uint32_t function;
	const struct site *site = take_site(coverage, number, &function);

	if (site)
		site_write_unprobed(coverage->host, function, site);
}

static int add_file(void *mode, struct probed_file *probed, struct error *error)
{
	struct coverage *coverage = mode;
	site_list sites = sites_find(coverage->host, coverage->tracker, probed);
	struct file *file;

	if (sites.count > COVERAGE_MAX_SITES - coverage->site_end) {
		vec_free(&sites);
		return error_set(
			error, E2BIG,
			"%s takes the capture past %s places to probe; choose fewer functions",
			mapped_file_path(probed->file), count_text(COVERAGE_MAX_SITES).text);
	}
	file = probed->data = xcalloc(1, sizeof(*file));
	file->covered = (struct covered_file){ .probed = probed,
					       .sites = sites,
					       .first_site = coverage->site_end,
					       .fd = mapped_file_fd(probed->file),
					       .path = mapped_file_path(probed->file) };
	coverage->site_end += sites.count;
	vec_extend(&coverage->written, coverage->site_end / 64 + 1);
	vec_push(&coverage->files, file);
	return 0;
}

static void free_file(UNUSED void *mode, struct probed_file *probed)
{
	struct file *file = probed->data;

	uretprobe_lock_leave(&file->uretprobe_lock);
	vec_free(&file->covered.sites);
	free(file);
}

static void note_gap(struct coverage *coverage, const struct placement *placement)
{
	uint64_t now_ns = clock_now(), gap_ns = now_ns - MIN(placement->late_since_ns, now_ns);
	AUTO_FREE char *text = NULL;

	coverage->longest_gap_ns = MAX(coverage->longest_gap_ns, gap_ns);
	if (++coverage->gap_count > MAX_GAP_NOTICES)
		return;
	text = xasprintf("coverage of %s in pid %d began %s late",
			 mapped_file_path(placement->file->file), placement->process->pid,
			 duration_text(gap_ns).text);
	trace_write(coverage->host->writer,
		    &(struct trace_event){
			    .kind = TRACE_NOTICE, .time_ns = now_ns, .notice = { text } },
		    TRACE_QUEUED);
}

static int place(void *mode, struct placement *placement, struct error *error)
{
	struct coverage *coverage = mode;
	struct file *file = placement->file->data;
	struct watch *watch = NULL;
	int result;

	uretprobe_lock_join(&file->uretprobe_lock, file->covered.fd);
	if (!uretprobe_lock_wait(&file->uretprobe_lock))
		return error_set(
			error, EBUSY,
			"cannot probe %s: another capture has return probes in it and does "
			"not give way; stop that one, or give it --exits safe",
			file->covered.path);
	result = sweeper_watch(coverage->sweeper, &file->covered, placement->process->pid,
			       write_refusal, coverage, &watch, error);
	placement->data = watch;
	/* Also for a process that has come and gone unseen. */
	if (placement->late_since_ns && (result == 0 || result == -ESRCH))
		note_gap(coverage, placement);
	return result;
}

static void unplace(void *mode, struct placement *placement)
{
	sweeper_unwatch(((struct coverage *)mode)->sweeper, placement->data);
}

static void shed(void *mode, struct placement *placement)
{
	sweeper_shed(((struct coverage *)mode)->sweeper, placement->data);
}

static void coverage_destroy(void *mode)
{
	struct coverage *coverage = mode;

	if (coverage->tracker) {
		probe_tracker_detach(coverage->tracker);
		sweeper_wait(coverage->sweeper);
	}
	sweeper_free(coverage->sweeper);
	probe_tracker_free(coverage->tracker);
	prober_free(coverage->prober);
	if (coverage->shared)
		munmap(coverage->shared, sizeof(*coverage->shared));
	coverage_bpf__destroy(coverage->skeleton);
	vec_free(&coverage->files);
	vec_free(&coverage->written);
	free(coverage);
}

static int load(struct coverage *coverage, struct error *error)
{
	struct coverage_bpf *skeleton = coverage->skeleton = coverage_bpf__open();
	void *shared;
	int result;

	if (!skeleton)
		return error_set(error, errno, "cannot open the coverage program: %m");
	result = prober_new(skeleton->obj, &coverage->prober, error)
			 ?: pipeline_load(coverage->host->pipeline, skeleton->obj,
					  "the coverage program", error);
	if (result < 0)
		return result;
	/* The skeleton's own pointer follows the kernel's copy only if the skeleton loads it. */
	shared = mmap(NULL, sizeof(*coverage->shared), PROT_READ | PROT_WRITE, MAP_SHARED,
		      bpf_map__fd(skeleton->maps.bss), 0);
	if (shared == MAP_FAILED)
		return error_set(error, errno, "cannot map the coverage program's variables: %m");
	coverage->shared = shared;
	return sweeper_new(
		coverage->prober,
		(struct sweeper_maps){ .hit_sites = (uint64_t *)coverage->shared->hit_sites,
				       .set_hits = (uint64_t *)coverage->shared->set_hits,
				       .bell_fd = bpf_map__fd(skeleton->maps.bell) },
		&coverage->sweeper, error);
}

static int coverage_create(const struct mode_host *host, void **mode, struct error *error)
{
	static const struct probe_tracker_ops ops = { .unnamed = true,
						      .add_file = add_file,
						      .free_file = free_file,
						      .place = place,
						      .unplace = unplace,
						      .shed = shed };
	struct coverage *coverage = xcalloc(1, sizeof(*coverage));
	int result;

	coverage->host = host;
	coverage->site_end = 1;
	result = load(coverage, error);
	if (result < 0) {
		coverage_destroy(coverage);
		return result;
	}
	coverage->tracker = probe_tracker_new(host, &host->options->functions, &ops, coverage);
	*mode = coverage;
	return 0;
}

static void coverage_changed(void *mode, const struct target_change *change)
{
	probe_tracker_changed(((struct coverage *)mode)->tracker, change);
}

static int coverage_prepare(void *mode, struct error *error)
{
	return probe_tracker_prepare(((struct coverage *)mode)->tracker, error);
}

static int coverage_attach(void *mode, struct error *error)
{
	return probe_tracker_attach(((struct coverage *)mode)->tracker, error);
}

static void coverage_decode(void *mode, const struct event_header *header, size_t size)
{
	if (size >= sizeof(struct coverage_event))
		write_hit(mode, ((const struct coverage_event *)header)->site, header->tid,
			  header->time_ns);
}

/* Those from before `until_ns`: by then the pipeline knows their threads. */
static void write_unsent_hits(struct coverage *coverage, uint64_t until_ns)
{
	int map = bpf_map__fd(coverage->skeleton->maps.unsent);
	struct coverage_event event;
	uint32_t site, next;
	/* Even an empty map takes the kernel long to go through. */
	bool more = __atomic_load_n(&coverage->shared->unsent_count, __ATOMIC_ACQUIRE) !=
			    coverage->unsent_taken &&
		    bpf_map_get_next_key(map, NULL, &next) == 0;

	while (more) {
		site = next;
		more = bpf_map_get_next_key(map, &site, &next) == 0;
		if (bpf_map_lookup_elem(map, &site, &event) < 0 || event.header.time_ns > until_ns)
			continue;
		write_hit(coverage, site, event.header.tid, event.header.time_ns);
		coverage->unsent_taken += bpf_map_delete_elem(map, &site) == 0;
	}
}

static void coverage_tick(void *mode, uint64_t decoded_ns)
{
	struct coverage *coverage = mode;
	struct error error;

	write_unsent_hits(coverage, decoded_ns);
	probe_tracker_shed_strays(coverage->tracker, coverage->prober);
	sweeper_tidy(coverage->sweeper);
	if (sweeper_take_failure(coverage->sweeper, &error))
		notify(coverage->host->notifier, "probes that were hit stay in, and cost time: %s",
		       error.text);
}

static void coverage_detach(void *mode)
{
	struct coverage *coverage = mode;

	probe_tracker_detach(coverage->tracker);
	sweeper_wait(coverage->sweeper);
	vec_foreach(file, &coverage->files)
		uretprobe_lock_leave(&(*file)->uretprobe_lock);
	if (coverage->gap_count > coverage->gaps_told)
		notify(coverage->host->notifier,
		       "coverage began late in %s new processes or libraries, by up to %s; code "
		       "that ran only before then is shown as missed",
		       count_text(coverage->gap_count).text,
		       duration_text(coverage->longest_gap_ns).text);
	coverage->gaps_told = coverage->gap_count;
}

static void coverage_summarize(void *mode, enum mode_summary why, uint64_t now_ns)
{
	struct coverage *coverage = mode;

	write_unsent_hits(coverage, UINT64_MAX);
	/* Every event is in by now, so a bit without one is a hit for which there was no memory. */
	for (uint32_t site = 1; why == SUMMARY_FINAL && site < coverage->site_end; site++)
		if (coverage->shared->hit_sites[site / 64] >> site % 64 & 1)
			write_hit(coverage, site, 0, now_ns);
}

static uint64_t coverage_ring_size(UNUSED const struct capture_options *options)
{
	return 256 << 10;
}

const struct mode_ops coverage_ops = {
	.create = coverage_create,
	.changed = coverage_changed,
	.prepare = coverage_prepare,
	.attach = coverage_attach,
	.decode = coverage_decode,
	.tick = coverage_tick,
	.detach = coverage_detach,
	.summarize = coverage_summarize,
	.destroy = coverage_destroy,
	.ring_size = coverage_ring_size,
};
