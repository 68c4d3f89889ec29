#include "modes/coverage/coverage.h"

#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"
#include "bpf/abi/events_coverage.h"
#include "modes/coverage/sweeper.h"
#include "pipeline/kernel_types.h"
#include "probes/uretprobe_lock.h"

#include "coverage.skel.h"

#include <bpf/bpf.h>
#include <sys/mman.h>

/* The kernel walks over all probes of a file whenever it is mapped. So many take over 10 ms. */
#define COSTLY_PROBES 20000

struct file {
	struct coverage *coverage;
	struct covered_file covered;
	struct site_finder *finder; /* until its sites are in the trace */
	struct uretprobe_lock uretprobe_lock;
};

struct coverage {
	const struct mode_host *host;
	struct coverage_bpf *skeleton;
	struct coverage_bpf__bss *shared; /* the program's variables */
	struct prober *prober;
	struct sweeper *sweeper;
	struct probe_tracker *tracker;

	/* The control thread's. */
	VEC(struct file *) locked;
	uint32_t next_site;

	/* The sequencer's. */
	VEC(struct file *) files; /* in the order of their sites' numbers */
	uint32_t site_end;	  /* after the last of those */
	VEC(uint64_t) written;	  /* a bit for each site of which all has been said */
	uint64_t unsent_taken;
};

/* A site that the kernel has refused, on its way to the sequencer. */
struct refusal {
	struct coverage *coverage;
	uint32_t site;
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

/* With the sites that it implies. */
static void write_hit(struct coverage *coverage, uint64_t number, uint32_t tid, uint64_t time_ns)
{
	struct trace_event event = { .kind = TRACE_COVERAGE_HIT, .time_ns = time_ns };
	const struct site *site;

	for (; (site = take_site(coverage, number, &event.coverage_hit.function));
	     number += site->implied) {
		event.thread = tid ? pipeline_thread(coverage->host->pipeline, tid, time_ns) : 0;
		event.coverage_hit.offset = site->offset;
		trace_write(coverage->host->writer, &event, TRACE_PINNED);
	}
}

static void write_refusal(void *context)
{
	AUTO_FREE struct refusal *refusal = context;
	uint32_t function;
	const struct site *site = take_site(refusal->coverage, refusal->site, &function);

	if (site)
		site_write_unprobed(refusal->coverage->host, function, site);
}

static void note_refusal(void *context, uint32_t site)
{
	struct refusal refusal = { context, site };

	mode_post(refusal.coverage->host, write_refusal, xmemdup(&refusal, sizeof(refusal)));
}

static void read_file(void *mode, struct probed_file *probed)
{
	struct coverage *coverage = mode;
	struct file *file = probed->data = xcalloc(1, sizeof(*file));

	file->coverage = coverage;
	file->covered = (struct covered_file){ .probed = probed,
					       .fd = mapped_file_fd(probed->file),
					       .path = probed->path };
	file->finder = sites_find(coverage->host, coverage->tracker, probed, &file->covered.sites);
}

static void write_file(void *context)
{
	struct file *file = context;
	struct coverage *coverage = file->coverage;

	sites_write(file->finder);
	site_finder_free(TAKE(file->finder));
	coverage->site_end = file->covered.first_site + file->covered.sites.count;
	vec_extend(&coverage->written, coverage->site_end / 64 + 1);
	vec_push(&coverage->files, file);
}

static size_t count_probes(const site_list *sites)
{
	size_t count = 0;

	vec_foreach(site, sites)
		count += site->watches_branch + (!site->is_inferred && !site_branch_suffices(site));
	return count;
}

static int add_file(void *mode, struct probed_file *probed, struct error *error)
{
	struct coverage *coverage = mode;
	struct file *file = probed->data;
	size_t probes = count_probes(&file->covered.sites);

	if (sites_are_too_many(file->finder) ||
	    file->covered.sites.count > COVERAGE_MAX_SITES - coverage->next_site)
		return error_set(
			error, E2BIG,
			"%s takes the capture past %s places to probe; choose fewer functions",
			file->covered.path, count_text(COVERAGE_MAX_SITES).text);
	if (probes >= COSTLY_PROBES && strstr(path_base(probed->path), ".so"))
		notify(coverage->host->notifier,
		       "%s has %s probes, which slow the start of every process that loads it, "
		       "traced or not; choose fewer functions, or use a private copy",
		       probed->path, count_text(probes).text);
	file->covered.first_site = coverage->next_site;
	coverage->next_site += file->covered.sites.count;
	vec_push(&coverage->locked, file);
	mode_post(coverage->host, write_file, file);
	return 0;
}

static void free_file(UNUSED void *mode, struct probed_file *probed)
{
	struct file *file = probed->data;

	site_finder_free(file->finder);
	vec_free(&file->covered.sites);
	free(file);
}

static void release_file(UNUSED void *mode, struct probed_file *probed)
{
	uretprobe_lock_leave(&((struct file *)probed->data)->uretprobe_lock);
}

static void reopen_file(UNUSED void *mode, struct probed_file *probed)
{
	((struct file *)probed->data)->covered.fd = mapped_file_fd(probed->file);
}

static int place(void *mode, struct placement *placement, struct error *error)
{
	struct coverage *coverage = mode;
	struct file *file = placement->file->data;
	struct watch *watch = placement->data;
	int result;

	uretprobe_lock_join(&file->uretprobe_lock, file->covered.fd);
	result =
		(watch ? 0 : uretprobe_lock_check(&file->uretprobe_lock, file->covered.path, error))
			?: sweeper_watch(coverage->sweeper, &file->covered,
					 placement_pid(placement), &watch, error);
	placement->data = watch;
	return result;
}

static void unplace(void *mode, struct placement *placement, UNUSED enum unplacing why)
{
	sweeper_unwatch(((struct coverage *)mode)->sweeper, placement->data);
}

static void wait_removed(void *mode)
{
	struct coverage *coverage = mode;

	sweeper_wait(coverage->sweeper);
	prober_wait_removed(coverage->prober);
}

static void shed(void *mode, struct placement *placement)
{
	sweeper_shed(((struct coverage *)mode)->sweeper, placement->data);
}

static void coverage_destroy(void *mode)
{
	struct coverage *coverage = mode;

	sweeper_free(coverage->sweeper);
	probe_tracker_free(coverage->tracker);
	prober_free(coverage->prober);
	if (coverage->shared)
		munmap(coverage->shared, sizeof(*coverage->shared));
	coverage_bpf__destroy(coverage->skeleton);
	vec_free(&coverage->locked);
	vec_free(&coverage->files);
	vec_free(&coverage->written);
	free(coverage);
}

static int load(struct coverage *coverage, struct error *error)
{
	struct coverage_bpf *skeleton = coverage->skeleton =
		coverage_bpf__open_opts(kernel_types_options());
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
		note_refusal, coverage, &coverage->sweeper, error);
}

static int coverage_create(const struct mode_host *host, void **mode, struct error *error)
{
	static const struct probe_tracker_ops ops = { .mode = MODE_COVERAGE,
						      .unnamed = true,
						      .is_cumulative = true,
						      .read_file = read_file,
						      .add_file = add_file,
						      .release_file = release_file,
						      .reopen_file = reopen_file,
						      .free_file = free_file,
						      .place = place,
						      .unplace = unplace,
						      .wait_removed = wait_removed,
						      .shed = shed };
	struct coverage *coverage = xcalloc(1, sizeof(*coverage));
	const string_list everything = { .items = (char *[]){ "*" }, .count = 1 };
	const string_list *patterns = &host->options->functions;
	int result;

	coverage->host = host;
	coverage->next_site = 1;
	result = load(coverage, error)
			 ?: probe_tracker_new(host, patterns->count ? patterns : &everything,
					      coverage->prober, &ops, coverage, &coverage->tracker,
					      error);
	if (result < 0) {
		coverage_destroy(coverage);
		return result;
	}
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
static void write_unsent_hits(void *mode, uint64_t until_ns)
{
	struct coverage *coverage = mode;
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
		if (site >= coverage->site_end || bpf_map_lookup_elem(map, &site, &event) < 0 ||
		    event.header.time_ns > until_ns)
			continue;
		write_hit(coverage, site, event.header.tid, event.header.time_ns);
		coverage->unsent_taken += bpf_map_delete_elem(map, &site) == 0;
	}
}

static void coverage_maintain(void *mode)
{
	struct coverage *coverage = mode;
	struct error error;

	probe_tracker_maintain(coverage->tracker);
	probe_tracker_shed_strays(coverage->tracker);
	sweeper_tidy(coverage->sweeper);
	if (sweeper_take_failure(coverage->sweeper, &error))
		notify(coverage->host->notifier, "probes that were hit stay in, and cost time: %s",
		       error.text);
}

static void coverage_catch_up(void *mode)
{
	probe_tracker_catch_up(((struct coverage *)mode)->tracker);
}

static void coverage_detach(void *mode)
{
	struct coverage *coverage = mode;

	probe_tracker_detach(coverage->tracker);
	prober_wait(coverage->prober);
	vec_foreach(file, &coverage->locked)
		uretprobe_lock_leave(&(*file)->uretprobe_lock);
}

static void coverage_summarize(void *mode, enum mode_summary why, uint64_t now_ns)
{
	struct coverage *coverage = mode;

	write_unsent_hits(coverage, UINT64_MAX);
	/* Every event is in by now, so a bit without one is a hit for which there was no memory. */
	for (uint32_t site = 1; why == SUMMARY_FINAL && site < coverage->site_end; site++)
		if (__atomic_load_n(&coverage->shared->hit_sites[site / 64], __ATOMIC_RELAXED) >>
			    site % 64 &
		    1)
			write_hit(coverage, site, 0, now_ns);
}

static struct mode_needs coverage_needs(UNUSED const struct capture_options *options)
{
	return (struct mode_needs){ .ring_size = 256 << 10, .pace = WATCH_EAGER };
}

const struct mode_ops coverage_ops = {
	.needs = coverage_needs,
	.create = coverage_create,
	.changed = coverage_changed,
	.prepare = coverage_prepare,
	.attach = coverage_attach,
	.maintain = coverage_maintain,
	.catch_up = coverage_catch_up,
	.decode = coverage_decode,
	.tick = write_unsent_hits,
	.detach = coverage_detach,
	.summarize = coverage_summarize,
	.destroy = coverage_destroy,
};
