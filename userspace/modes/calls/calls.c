/* Ties the parts of trace mode to the capture. */
#include "modes/calls/calls.h"

#include "arch/seccomp.h"
#include "base/alloc.h"
#include "base/thread.h"
#include "modes/calls/call_log.h"
#include "modes/calls/return_sites.h"
#include "modes/calls/throttle.h"
#include "pipeline/kernel_types.h"

#include "calls.skel.h"

#include <bpf/bpf.h>
#include <sys/mman.h>

#define LONGEST_TALLY_PERIOD_NS NS_PER_SEC

struct mapped_array {
	void *items;
	size_t size;
};

/* The kernel has met something in the process that calls for no more trust than this. */
struct distrust {
	struct process *process;
	enum trust trust;
};

typedef VEC(struct distrust) distrust_list;

struct calls {
	const struct mode_host *host;
	struct calls_bpf *bpf;
	VEC(struct mapped_array) arrays;
	struct calls_bpf__bss *globals; /* the skeleton's are live only if it does the loading */

	string_list patterns; /* the options', with presets spelled out */

	struct function_table functions;
	struct frame_table frames;
	struct tallies tallies;
	struct return_sites return_sites;

	/* The control thread's. */
	struct uretprobe_policy policy;
	struct throttle throttle;
	uint64_t tidied_ns;  /* when standby probes were last looked at */
	uint64_t closing_ns; /* when the grace period began */

	/* The sequencer's. */
	struct call_log log;
	uint64_t tallied_ns; /* when the tallies were last written */

	pthread_mutex_t lock;
	distrust_list distrusted; /* on their way from the sequencer to the control thread */
};

static void read_file(void *mode, struct probed_file *file)
{
	const struct calls *calls = mode;

	function_table_read_file(file, calls->policy.rules.return_probes);
	return_sites_read_file(file);
	file->prefers_tied = !calls->policy.rules.guards &&
			     function_table_needs_results(&calls->functions, file);
	if (calls->host->options->max_overhead)
		probe_admission_read_file(file);
}

static void examined(void *mode, struct process *process)
{
	uretprobe_policy_examined(&((struct calls *)mode)->policy, process);
}

static void debuggers_changed(void *mode)
{
	struct calls *calls = mode;

	catch_probes_update(&calls->policy.catches, calls->functions.tracker,
			    calls->policy.tools.prober, true);
}

static int add_file(void *mode, struct probed_file *file, struct error *error)
{
	struct calls *calls = mode;
	int r = function_table_add_file(&calls->functions, file, error);

	if (r < 0)
		return r;
	throttle_add_file(&calls->throttle, file);
	return_sites_find(&calls->return_sites, file);
	return 0;
}

static int place(void *mode, struct placement *placement, struct error *error)
{
	struct calls *calls = mode;
	int r = uretprobe_policy_place(&calls->policy, placement, error);

	if (r == 0)
		throttle_place(&calls->throttle, placement);
	return r;
}

static void release_file(void *mode, struct probed_file *file)
{
	probe_admission_release_file(&((struct calls *)mode)->throttle.admission, file);
	function_table_release_file(file);
}

static void reopen_file(void *mode, struct probed_file *file)
{
	struct calls *calls = mode;

	function_table_reopen_file(&calls->functions, file);
	probe_admission_reopen_file(&calls->throttle.admission, file);
}

static void unplace(void *mode, struct placement *placement, enum unplacing why)
{
	uretprobe_policy_unplace(&((struct calls *)mode)->policy, placement, why);
}

static void wait_removed(void *mode)
{
	prober_wait_removed(((struct calls *)mode)->policy.tools.prober);
}

static void shed(void *mode UNUSED, struct placement *placement)
{
	attached_probes_shed(placement->data);
}

static const struct probe_tracker_ops probe_tracker_ops = {
	.mode = MODE_CALLS,
	.read_file = read_file,
	.note = catch_site_find,
	.examined = examined,
	.debuggers_changed = debuggers_changed,
	.add_file = add_file,
	.release_file = release_file,
	.reopen_file = reopen_file,
	.place = place,
	.unplace = unplace,
	.wait_removed = wait_removed,
	.shed = shed,
};

static void set_state(struct calls *calls, enum calls_state state)
{
	__atomic_store_n(&calls->globals->state, state, __ATOMIC_SEQ_CST);
}

static void destroy(void *mode)
{
	struct calls *calls = mode;

	if (!calls)
		return;
	if (calls->functions.tracker)
		uretprobe_policy_detach(&calls->policy);
	probe_tracker_free(calls->functions.tracker);
	prober_free(calls->policy.tools.prober);
	throttle_clear(&calls->throttle);
	tallies_clear(&calls->tallies);
	return_sites_clear(&calls->return_sites);
	call_log_clear(&calls->log);
	function_table_clear(&calls->functions);
	vec_foreach(array, &calls->arrays)
		munmap(array->items, array->size);
	vec_free(&calls->arrays);
	vec_foreach(distrust, &calls->distrusted)
		process_unref(distrust->process);
	vec_free(&calls->distrusted);
	vec_free(&calls->patterns);
	calls_bpf__destroy(calls->bpf);
	free(calls);
}
DEFINE_CLEANUP(struct calls *, destroy)

/* NULL, with errno set, on failure. */
static void *map_array(struct calls *calls, const struct bpf_map *map)
{
	size_t size = (size_t)bpf_map__max_entries(map) * bpf_map__value_size(map);
	void *items = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);

	if (items == MAP_FAILED)
		return NULL;
	vec_push(&calls->arrays, (struct mapped_array){ items, size });
	return items;
}

static int map_arrays(struct calls *calls, bool with_arguments, struct error *error)
{
	calls->globals = map_array(calls, calls->bpf->maps.bss);
	calls->frames.frames = map_array(calls, calls->bpf->maps.frames);
	calls->tallies.keys = map_array(calls, calls->bpf->maps.tally_keys);
	calls->tallies.kernel = map_array(calls, calls->bpf->maps.tallies);
	calls->throttle.charges = map_array(calls, calls->bpf->maps.charges);
	if (with_arguments)
		calls->frames.arguments = map_array(calls, calls->bpf->maps.frame_arguments);
	if (!calls->globals || !calls->frames.frames || !calls->tallies.keys ||
	    !calls->tallies.kernel || !calls->throttle.charges ||
	    (with_arguments && !calls->frames.arguments))
		return error_set(error, errno, "cannot map the tables of trace mode: %m");
	calls->throttle.meter = &calls->globals->meter;
	throttle_init(&calls->throttle);
	return 0;
}

static int load(struct calls *calls, struct error *error)
{
	const struct capture_options *options = calls->host->options;
	bool with_arguments = options->args || calls->functions.presets.count;
	uint64_t slow_ns = options->trigger.slow_ns;
	int r;

	calls->bpf = calls_bpf__open_opts(kernel_types_options());
	if (!calls->bpf)
		return error_set(error, errno, "cannot open the BPF program of trace mode: %m");
	calls->bpf->rodata->threshold_ns = MIN(options->threshold_ns, slow_ns ?: UINT64_MAX);
	calls->bpf->rodata->slow_ns = slow_ns;
	calls->bpf->rodata->with_stacks = options->stacks;
	calls->bpf->rodata->with_budget = options->max_overhead > 0;
	if (options->max_overhead)
		bpf_map__set_max_entries(calls->bpf->maps.charges, CALL_CHARGES);
	if (with_arguments)
		bpf_map__set_max_entries(calls->bpf->maps.frame_arguments, CALL_FRAMES);
	r = prober_new(calls->bpf->obj, &calls->policy.tools.prober, error);
	if (r < 0)
		return r;
	r = pipeline_load(calls->host->pipeline, calls->bpf->obj, "trace mode", error);
	if (r < 0)
		return r;
	/* Only the tracepoints are attached so: probes have no place yet. */
	if (calls_bpf__attach(calls->bpf) < 0)
		return error_set(error, errno, "cannot follow the ends of threads: %m");
	return map_arrays(calls, with_arguments, error);
}

static void connect_parts(struct calls *calls, const struct mode_host *host)
{
	calls->host = host;
	calls->lock = calls->tallies.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	calls->functions.host = host;
	calls->policy.tools =
		(struct probe_tools){ .functions = &calls->functions, .frames = &calls->frames };
	calls->log = (struct call_log){ .functions = &calls->functions,
					.frames = &calls->frames,
					.tallies = &calls->tallies };
	calls->throttle = (struct throttle){ .policy = &calls->policy,
					     .budget.share = host->options->max_overhead / 100 };
	calls->tallies.functions = &calls->functions;
	calls->return_sites = (struct return_sites){ .functions = &calls->functions,
						     .lock = PTHREAD_MUTEX_INITIALIZER };
}

static int create(const struct mode_host *host, void **mode, struct error *error)
{
	CLEANUP(destroyp) struct calls *calls = xcalloc(1, sizeof(*calls));
	int r;

	connect_parts(calls, host);
	r = function_table_expand(&calls->functions, &calls->patterns, error);
	if (r < 0)
		return r;
	r = load(calls, error);
	if (r < 0)
		return r;
	/* A target can install a filter at any moment, also while a return probe is pending. */
	calls->policy.rules = (struct exit_rules){
		.return_probes =
			host->options->exits == EXITS_AUTO && !return_probes_trip_seccomp(),
		.guards = prober_has_sessions(calls->policy.tools.prober),
	};
	calls->policy.wide_rules = calls->policy.rules;
	calls->policy.wide_rules.file_wide = true;
	r = probe_tracker_new(host, &calls->patterns, calls->policy.tools.prober,
			      &probe_tracker_ops, calls, &calls->functions.tracker, error);
	if (r < 0)
		return r;
	*mode = TAKE(calls);
	return 0;
}

static void changed(void *mode, const struct target_change *change)
{
	struct calls *calls = mode;

	tallies_changed(&calls->tallies, change);
	throttle_changed(&calls->throttle, change);
	vec_foreach(preset, &calls->functions.presets)
		if ((*preset)->changed)
			(*preset)->changed(calls->host, change);
	probe_tracker_changed(calls->functions.tracker, change);
	uretprobe_policy_changed(&calls->policy, change);
}

static int prepare(void *mode, struct error *error)
{
	struct function_table *table = &((struct calls *)mode)->functions;
	int r = probe_tracker_prepare(table->tracker, error);

	if (r == 0 && table->count && !table->probed)
		notify(table->host->notifier, "every function that was chosen is skipped: %s",
		       table->first_reason);
	return r;
}

static void resume_log(void *mode)
{
	struct calls *calls = mode;

	call_log_write_cut_off(&calls->log, TRACE_QUEUED);
	calls->tallied_ns = clock_now();
}

static int attach(void *mode, struct error *error)
{
	struct calls *calls = mode;
	int r = probe_tracker_attach(calls->functions.tracker, error);

	if (r == 0)
		r = throttle_start(&calls->throttle, bpf_map__fd(calls->bpf->maps.alarms), error);
	if (r < 0)
		return r;
	mode_post(calls->host, resume_log, calls);
	set_state(calls, CALLS_ON);
	return 0;
}

static void distrust(struct calls *calls, const struct event_header *event, enum trust trust)
{
	struct process *process =
		pipeline_process(calls->host->pipeline, event->tid, event->time_ns);
	LOCK_SCOPE(&calls->lock);

	if (process)
		vec_push(&calls->distrusted, (struct distrust){ process_ref(process), trust });
	mode_wake(calls->host);
}

static void decode(void *mode, const struct event_header *event, size_t size)
{
	struct calls *calls = mode;

	if (event->kind == CALL_EVENT_ENDED && size >= sizeof(struct event_call))
		call_log_call(&calls->log, event, size);
	else if (event->kind == CALL_EVENT_UNTALLIED && size >= sizeof(struct event_call))
		tallies_add(&calls->tallies, (const void *)event);
	else if (event->kind == CALL_EVENT_TEXT && size >= sizeof(struct event_call_text))
		call_log_text(&calls->log, (const void *)event);
	else if (event->kind == CALL_EVENT_RETURN_SITE && size >= sizeof(struct event_return_site))
		return_sites_report(&calls->return_sites, (const void *)event);
	else if (event->kind == CALL_EVENT_NEW_CODE)
		distrust(calls, event, TRUST_CLEAN);
	else if (event->kind == CALL_EVENT_TOO_DEEP)
		distrust(calls, event, TRUST_NONE);
}

static void write_tallies(struct calls *calls, uint64_t now_ns)
{
	tallies_write(&calls->tallies, now_ns);
	calls->tallied_ns = now_ns;
}

static void tick(void *mode, uint64_t decoded_ns)
{
	struct calls *calls = mode;
	const struct flush_options *flush = &calls->host->options->flush;
	uint64_t period_ns = MIN(flush->interval_ns ?: UINT64_MAX, LONGEST_TALLY_PERIOD_NS);

	if (decoded_ns >= calls->tallied_ns + period_ns)
		write_tallies(calls, decoded_ns);
}

static distrust_list take_distrusted(struct calls *calls)
{
	LOCK_SCOPE(&calls->lock);
	distrust_list taken = calls->distrusted;

	calls->distrusted = (distrust_list){ 0 };
	return taken;
}

static void maintain(void *mode)
{
	struct calls *calls = mode;
	AUTO_VEC distrust_list distrusted = take_distrusted(calls);

	vec_foreach(distrust, &distrusted) {
		uretprobe_policy_distrust(&calls->policy, distrust->process, distrust->trust);
		process_unref(distrust->process);
	}
	if (!calls->closing_ns)
		throttle_tick(&calls->throttle);
	probe_tracker_maintain(calls->functions.tracker);
	if (return_sites_learn(&calls->return_sites))
		attached_probes_add_return_sites(&calls->policy.tools, &calls->policy.placed);
	uretprobe_policy_tick(&calls->policy);
	probe_tracker_shed_strays(calls->functions.tracker);
	if (clock_now() >= calls->tidied_ns + NS_PER_SEC) {
		attached_probes_tidy(&calls->policy.tools, &calls->policy.placed);
		calls->tidied_ns = clock_now();
	}
}

static void catch_up(void *mode)
{
	probe_tracker_catch_up(((struct calls *)mode)->functions.tracker);
}

static bool in_flight(void *mode)
{
	AUTO_VEC open_call_list open = { 0 };
	struct calls *calls = mode;

	if (!calls->closing_ns && calls->globals->state == CALLS_ON) {
		set_state(calls, CALLS_CLOSING);
		calls->closing_ns = clock_now();
	}
	frame_table_list(&calls->frames, UINT64_MAX, &open);
	return open.count > 0;
}

static void forget_lanes(struct calls *calls)
{
	int fd = bpf_map__fd(calls->bpf->maps.lanes);
	struct call_lane_key key;

	while (bpf_map_get_next_key(fd, NULL, &key) == 0)
		if (bpf_map_delete_elem(fd, &key) < 0 && errno != ENOENT)
			return;
}

static void detach(void *mode)
{
	struct calls *calls = mode;
	uint64_t now_ns;

	/* At one stroke, since the probes go one by one and exits might go before their entries. */
	set_state(calls, CALLS_OFF);
	now_ns = clock_now();
	throttle_stop(&calls->throttle);
	uretprobe_policy_detach(&calls->policy);
	throttle_stop(&calls->throttle);
	call_log_cut_off(&calls->log, now_ns);
	forget_lanes(calls);
}

static void summarize(void *mode, enum mode_summary why, uint64_t now_ns)
{
	struct calls *calls = mode;

	write_tallies(calls, now_ns);
	call_log_write_cut_off(&calls->log, why == SUMMARY_FINAL ? TRACE_SUMMARY : TRACE_QUEUED);
	/* After a rotation, a call is in the file in which it ends, and in no other. */
	if (why == SUMMARY_SNAPSHOT)
		call_log_write_open(&calls->log, now_ns);
	call_log_write_sums(&calls->log, now_ns, why == SUMMARY_ROTATE);
	throttle_summarize(&calls->throttle, now_ns, why == SUMMARY_ROTATE);
}

/* Enough for about a tenth of a second of calls, made as fast as the threshold lets them come. */
static struct mode_needs needs(const struct capture_options *options)
{
	uint64_t size = options->threshold_ns < 2 * NS_PER_US ? 4 << 20 : 1 << 20;

	return (struct mode_needs){ options->args || options->stacks ? 2 * size : size, WATCH_EAGER,
				    options->stacks };
}

static size_t stack_offset(const struct event_header *event)
{
	return event->kind == CALL_EVENT_ENDED ? sizeof(struct event_call_long) : SIZE_MAX;
}

const struct mode_ops calls_ops = {
	.needs = needs,
	.stack_offset = stack_offset,
	.create = create,
	.changed = changed,
	.prepare = prepare,
	.attach = attach,
	.maintain = maintain,
	.catch_up = catch_up,
	.in_flight = in_flight,
	.detach = detach,
	.destroy = destroy,
	.decode = decode,
	.tick = tick,
	.summarize = summarize,
};
