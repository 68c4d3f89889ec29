/* Ties the parts of trace mode to the capture. */
#include "modes/calls/calls.h"

#include "arch/seccomp.h"
#include "base/alloc.h"
#include "base/thread.h"
#include "modes/calls/call_log.h"
#include "modes/calls/program.h"
#include "modes/calls/return_sites.h"
#include "modes/calls/spans.h"
#include "modes/calls/system_calls.h"
#include "modes/calls/throttle.h"
#include "pipeline/hash_map.h"

#include <bpf/libbpf.h>

#define LONGEST_TALLY_PERIOD_NS NS_PER_SEC

/* The kernel has met something in the process that calls for no more trust than this. */
struct distrust {
	struct process *process;
	enum trust trust;
};

typedef VEC(struct distrust) distrust_list;

struct calls {
	const struct mode_host *host;
	struct call_program program;

	string_list patterns; /* the options', with presets spelled out */

	struct function_table functions;
	struct frame_table frames;
	struct tallies tallies;
	struct return_sites return_sites;

	/* The control thread's. */
	struct uretprobe_policy policy;
	struct throttle throttle;
	struct system_calls system_calls;
	bool is_prepared;
	bool has_suspended;  /* some probes have come out, and none has gone in since */
	uint64_t tidied_ns;  /* when standby probes were last looked at */
	uint64_t closing_ns; /* when the grace period began */

	/* The sequencer's. */
	struct call_log log;
	struct value_log values;
	uint64_t tallied_ns; /* when the tallies were last written */

	pthread_mutex_t lock;
	distrust_list distrusted; /* on their way from the sequencer to the control thread */
};

static void read_file(void *mode, struct probed_file *file)
{
	const struct calls *calls = mode;

	function_table_read_file(&calls->functions, file, calls->policy.rules.return_probes);
	if (function_table_never_fits(file))
		return;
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

/* What the plans of the probes so far mean for the spans, and for the user. */
static void review_plans(struct calls *calls)
{
	struct plan_check *check = &calls->functions.plan_check;

	calls->program.globals->keyed_spans = plan_check_keyed_spans(check);
	plan_check_warn(check, calls->host->options, calls->host->notifier);
}

static int add_file(void *mode, struct probed_file *file, struct error *error)
{
	struct calls *calls = mode;
	int r = function_table_add_file(&calls->functions, file, error);

	if (r < 0)
		return r;
	if (calls->is_prepared)
		review_plans(calls);
	throttle_add_file(&calls->throttle, file);
	return_sites_find(&calls->return_sites, file);
	return 0;
}

static int place(void *mode, struct placement *placement, struct error *error)
{
	struct calls *calls = mode;
	int r = uretprobe_policy_place(&calls->policy, placement, error);

	if (r < 0)
		return r;
	throttle_place(&calls->throttle, placement);
	if (calls->has_suspended)
		calls->program.globals->spans_watched_ns = clock_now();
	calls->has_suspended = false;
	return 0;
}

static void free_file(void *mode UNUSED, struct probed_file *file)
{
	function_table_free_file(file);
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
	struct calls *calls = mode;

	calls->has_suspended |= why == UNPLACE_SUSPENDED;
	uretprobe_policy_unplace(&calls->policy, placement, why);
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
	.free_file = free_file,
	.place = place,
	.unplace = unplace,
	.wait_removed = wait_removed,
	.shed = shed,
};

static void set_state(struct calls *calls, enum calls_state state)
{
	__atomic_store_n(&calls->program.globals->state, state, __ATOMIC_SEQ_CST);
}

static void destroy(void *mode)
{
	struct calls *calls = mode;

	if (!calls)
		return;
	if (calls->functions.tracker)
		uretprobe_policy_detach(&calls->policy);
	system_calls_detach(&calls->system_calls);
	probe_tracker_free(calls->functions.tracker);
	throttle_clear(&calls->throttle);
	tallies_clear(&calls->tallies);
	return_sites_clear(&calls->return_sites);
	call_log_clear(&calls->log);
	function_table_clear(&calls->functions);
	value_log_clear(&calls->values);
	vec_foreach(distrust, &calls->distrusted)
		process_unref(distrust->process);
	vec_free(&calls->distrusted);
	vec_free(&calls->patterns);
	call_program_clear(&calls->program);
	free(calls);
}
DEFINE_CLEANUP(struct calls *, destroy)

static int load(struct calls *calls, struct error *error)
{
	struct call_program *program = &calls->program;
	int r = call_program_load(program, calls->host, calls->functions.presets.count, error);

	if (r < 0)
		return r;
	calls->policy.tools.prober = program->prober;
	calls->frames = program->frames;
	calls->tallies.keys = program->tally_keys;
	calls->tallies.kernel = program->tallies;
	calls->throttle.charges = program->charges;
	calls->throttle.meter = &program->globals->meter;
	throttle_init(&calls->throttle);
	calls->functions.plans_fd = bpf_map__fd(program->bpf->maps.plans);
	calls->functions.specs_fd = bpf_map__fd(program->bpf->maps.specs);
	calls->values.listed_fd = bpf_map__fd(program->bpf->maps.listed);
	calls->log.spans = (struct span_table){ bpf_map__fd(program->bpf->maps.spans),
						bpf_map__fd(program->bpf->maps.span_values) };
	if (system_calls_are_wanted(calls->host->options)) {
		calls->system_calls.programs[0] = program->bpf->progs.calls_system_exit;
		calls->system_calls.programs[1] = program->bpf->progs.calls_system_enter;
	}
	vec_foreach(span, &calls->host->options->spans)
		function_table_add_fileless(&calls->functions, TRACED_SPAN, span->name, true);
	return system_calls_choose(&calls->system_calls, program->globals->system_call_sites,
				   error);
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
					.tallies = &calls->tallies,
					.values = &calls->values };
	calls->throttle = (struct throttle){ .policy = &calls->policy,
					     .budget.share = host->options->max_overhead / 100 };
	calls->tallies.functions = calls->values.functions = &calls->functions;
	calls->tallies.values = &calls->values;
	calls->system_calls.functions = &calls->functions;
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
	struct calls *calls = mode;
	struct function_table *table = &calls->functions;
	int r = probe_tracker_prepare(table->tracker, error)
			?: plan_check_refuse(&table->plan_check, calls->host->options,
					     probe_tracker_awaits_files(table->tracker), error);

	if (r < 0)
		return r;
	if (table->count && !table->probed)
		notify(table->host->notifier, "every function that was chosen is skipped: %s",
		       table->first_reason);
	calls->is_prepared = true;
	review_plans(calls);
	return 0;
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
	int r = probe_tracker_attach(calls->functions.tracker, error)
			?: system_calls_attach(&calls->system_calls, error);

	if (r == 0)
		r = throttle_start(&calls->throttle, bpf_map__fd(calls->program.bpf->maps.alarms),
				   error);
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
		tallies_add(&calls->tallies, (const void *)event, &calls->values.decoded);
	else if (event->kind == CALL_EVENT_VALUES)
		value_log_decode(&calls->values, (const void *)event, size);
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
		system_calls_check(&calls->system_calls);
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

	if (!calls->closing_ns && calls->program.globals->state == CALLS_ON) {
		set_state(calls, CALLS_CLOSING);
		calls->closing_ns = clock_now();
	}
	frame_table_list(&calls->frames, UINT64_MAX, &open);
	return open.count > 0 || spans_are_open(calls->log.spans);
}

static void detach(void *mode)
{
	struct calls *calls = mode;
	uint64_t now_ns;

	/* At one stroke, since the probes go one by one and exits might go before their entries. */
	set_state(calls, CALLS_OFF);
	now_ns = clock_now();
	system_calls_detach(&calls->system_calls);
	throttle_stop(&calls->throttle);
	uretprobe_policy_detach(&calls->policy);
	throttle_stop(&calls->throttle);
	call_log_cut_off(&calls->log, now_ns);
	hash_map_clear(bpf_map__fd(calls->program.bpf->maps.lanes), sizeof(struct call_lane_key));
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
	bool is_dense = options->threshold_ns < 2 * NS_PER_US || options->usdt_probes.count;
	uint64_t size = is_dense ? 4 << 20 : 1 << 20;

	return (struct mode_needs){ options->stacks || call_program_has_plans(options) ? 2 * size
										       : size,
				    WATCH_EAGER, .has_stacks = options->stacks };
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
