#include "modes/calls/throttle.h"

#include "base/alloc.h"
#include "base/text.h"
#include "base/thread.h"
#include "base/units.h"
#include "probes/probe_cost.h"

#define PERIOD_NS (90 * NS_PER_MS)
/* So few calls in a period cannot matter, whatever a probe costs. */
#define FEW_CALLS 50
/* What the BPF program adds to each hit, and the caches that it and the kernel spoil. */
#define PROGRAM_FACTOR 0.4
/* A function that has cost less than so many single steps in all is not what makes probes dear. */
#define FREE_STEPS 16
/* A period that the alarm has cut short says nothing of functions that cost less than this in it.
 */
#define LEAST_CUT_NS (500 * NS_PER_US)

static struct function_table *table_of(const struct throttle *throttle)
{
	return throttle->policy->tools.functions;
}

static void set_prices(struct throttle *throttle, const struct probe_costs *costs)
{
	double program = costs->emulated * PROGRAM_FACTOR;

	throttle->meter->emulated_ns = (uint32_t)(costs->emulated + program);
	throttle->meter->stepped_ns = (uint32_t)(costs->stepped + program);
	throttle->meter->returned_ns = (uint32_t)(costs->returned + program);
	throttle->budget.probe_ns = costs->placed;
}

void throttle_init(struct throttle *throttle)
{
	pthread_mutex_init(&throttle->lock, NULL);
	set_prices(throttle, &probe_costs_of_slow_machine);
}

void throttle_clear(struct throttle *throttle)
{
	work_clock_clear(&throttle->clock);
	probe_admission_clear(&throttle->admission);
}

static uint64_t time_taken(struct throttle *throttle, uint64_t period_ns)
{
	AUTO_VEC process_list processes = { 0 };

	probe_tracker_list_processes(table_of(throttle)->tracker, &processes);
	throttle->processes = processes.count;
	return work_clock_advance(&throttle->clock, &processes, period_ns);
}

static void measure_costs(struct throttle *throttle)
{
	struct uretprobe_policy *policy = throttle->policy;
	struct probe_costs costs;
	struct error error;

	throttle->measured = true;
	if (probe_costs_measure(policy->tools.prober, "calls_empty", policy->rules.return_probes,
				&costs, &error) == 0)
		set_prices(throttle, &costs);
	else
		notify(table_of(throttle)->host->notifier,
		       "--max-overhead goes by a slow machine's cost of probes, not this one's: %s",
		       error.text);
}

void throttle_add_file(struct throttle *throttle, const struct probed_file *file)
{
	const struct mode_host *host = table_of(throttle)->host;
	size_t waiting;

	if (!throttle->budget.share)
		return;
	waiting = probe_admission_add_file(&throttle->admission, table_of(throttle), file);
	/* There will be no time for it once such probes are in. */
	if (throttle->admission.probes && !throttle->measured)
		measure_costs(throttle);
	if (waiting)
		notify(host->notifier,
		       "%s of the %s functions chosen in %s get probes only as --max-overhead %g%% "
		       "leaves room, the outermost first; the report lists them",
		       count_text(waiting).text, count_text(file->functions.count).text,
		       path_base(file->path), host->options->max_overhead);
}

void throttle_place(struct throttle *throttle, const struct placement *placement)
{
	/* A command is yet to map the file, and is charged then. */
	if (placement->is_late || !table_of(throttle)->host->target->command_path)
		throttle->replaced += ((const struct traced_file *)placement->file->data)->probes;
}

void throttle_changed(struct throttle *throttle, const struct target_change *change)
{
	if (change->kind != CHANGE_MAP || change->mapping->kind != MAPPING_FILE)
		return;
	vec_foreach(file, &table_of(throttle)->files)
		if ((*file)->placements && (*file)->file->file == change->mapping->file)
			throttle->placed += (*file)->probes;
}

static void throttle_function(struct throttle *throttle, struct traced_function *function,
			      const char *reason, probed_file_list *changed)
{
	probe_admission_throttle(&throttle->admission, function, changed);
	function_note(table_of(throttle), function, TRACE_PROBE_THROTTLED, reason, clock_now());
}

/* In a very large table, several functions share a slot. The first with probes is blamed. */
static struct traced_function *payer_of(struct function_table *table, uint32_t slot)
{
	for (uint32_t number = slot; number <= table->count; number += CALL_CHARGES)
		if (number && function_is_probed(function_get(table, number)))
			return function_get(table, number);
	return function_get(table, slot);
}

static void add_expense(struct throttle *throttle, struct budget_period *period,
			struct traced_function *function, uint64_t charge)
{
	uint64_t cost_ns = charge % CALL_CHARGE_PER_CALL;
	AUTO_VEC probed_file_list unchanged = { 0 };

	if (function && !function->cost_ns && function->admitted_ns)
		function_note(table_of(throttle), function, TRACE_PROBE_DEFERRED, "",
			      function->admitted_ns);
	/* Its first call came as it was losing its probes. More calls would leave a hole in its
	 * figures. */
	if (function && function->waiting && charge >= CALL_CHARGE_PER_CALL)
		throttle_function(throttle, function, "the budget had no room for it", &unchanged);
	if (function)
		function->cost_ns += cost_ns;
	if (!function || !function_is_probed(function) ||
	    function->cost_ns < (uint64_t)FREE_STEPS * throttle->meter->stepped_ns)
		period->other_ns += (double)cost_ns;
	else
		vec_push(&period->expenses,
			 (struct expense){ function->number, function_is_removable(function),
					   (double)cost_ns, charge / CALL_CHARGE_PER_CALL });
}

/* Returns how many calls there have been. */
static uint64_t take_charges(struct throttle *throttle, struct budget_period *period)
{
	struct function_table *table = table_of(throttle);
	uint32_t slots = MIN(table->count + 1, CALL_CHARGES);
	uint64_t calls = 0;

	for (uint32_t slot = 0; slot < slots; slot++) {
		uint64_t charge;

		if (!__atomic_load_n(&throttle->charges[slot], __ATOMIC_RELAXED))
			continue;
		charge = __atomic_exchange_n(&throttle->charges[slot], 0, __ATOMIC_RELAXED);
		add_expense(throttle, period, payer_of(table, slot), charge);
		calls += charge / CALL_CHARGE_PER_CALL;
	}
	return calls;
}

static void publish_totals(struct throttle *throttle)
{
	const struct budget *budget = &throttle->budget;
	LOCK_SCOPE(&throttle->lock);

	throttle->overhead =
		(struct overhead_totals){ (uint64_t)budget->cost_ns, (uint64_t)budget->work_ns,
					  (uint64_t)budget->excess_ns };
}

/* Ends a period and starts the next. The caller frees its expenses. */
static struct budget_verdict book(struct throttle *throttle, struct budget_period *period,
				  bool may_measure)
{
	uint64_t now_ns = clock_now();
	struct budget_verdict verdict;

	__atomic_store_n(&throttle->meter->ringing, false, __ATOMIC_RELAXED);
	*period = (struct budget_period){ .placed = throttle->placed,
					  .replaced = throttle->replaced };
	if (throttle->since_ns)
		period->taken_ns = (double)time_taken(throttle, now_ns - throttle->since_ns);
	throttle->since_ns = now_ns;
	throttle->placed = throttle->replaced = 0;
	if (take_charges(throttle, period) > FEW_CALLS && !throttle->measured && may_measure)
		measure_costs(throttle);
	vec_foreach(each, &table_of(throttle)->files) {
		struct traced_file *file = *each;

		file->processes = file->is_wide ? throttle->processes : file->placements;
		period->probes += file->probes * file->processes;
	}
	/* A process that sleeps meanwhile is not held up. */
	if (throttle->processes > 1)
		period->replaced =
			period->replaced * MAX(throttle->clock.busy, 1) / throttle->processes;
	verdict = budget_book(&throttle->budget, period);
	throttle->meter->alarm_ns = (uint64_t)verdict.alarm_ns;
	publish_totals(throttle);
	return verdict;
}

static int on_alarm(void *throttle)
{
	mode_wake(table_of(throttle)->host);
	return -1;
}

int throttle_start(struct throttle *throttle, int alarm_ring_fd, struct error *error)
{
	int r;

	if (!throttle->budget.share)
		return 0;
	time_taken(throttle, 0);
	throttle->since_ns = clock_now();
	/* The first alarm has the budget work out when the next is due. */
	throttle->meter->alarm_ns = LEAST_CUT_NS;
	r = bell_listen("tracectl-alarm", alarm_ring_fd, on_alarm, throttle, &throttle->alarm);
	return r < 0 ? error_set(error, r, "cannot watch what the probes cost: %m") : 0;
}

void throttle_stop(struct throttle *throttle)
{
	struct budget_period period;

	if (!throttle->budget.share)
		return;
	bell_free(TAKE(throttle->alarm));
	book(throttle, &period, false);
	vec_free(&period.expenses);
	throttle->since_ns = 0;
}

static void cut(struct throttle *throttle, const struct expense *expenses, size_t count,
		uint64_t period_ns, probed_file_list *changed)
{
	struct function_table *table = table_of(throttle);

	for (size_t i = 0; i < count; i++) {
		AUTO_FREE char *reason = expenses[i].calls
						 ? xasprintf("called %.0f times a second",
							     (double)expenses[i].calls *
								     NS_PER_SEC / (double)period_ns)
						 : xstrdup("a loop runs through one of its probes");

		throttle_function(throttle, function_get(table, expenses[i].function), reason,
				  changed);
	}
	if (!throttle->warned_of_cuts)
		notify(table->host->notifier,
		       "the busiest functions are no longer traced, to stay within --max-overhead "
		       "%g%%; the report lists them",
		       table->host->options->max_overhead);
	throttle->warned_of_cuts = true;
}

static void warn_of_excess(struct throttle *throttle, const expense_list *expenses)
{
	struct function_table *table = table_of(throttle);

	vec_foreach(expense, expenses) {
		AUTO_FREE char *name = NULL;

		if (expense->removable)
			continue;
		name = function_name(function_get(table, expense->function));
		notify(table->host->notifier,
		       "tracing %s costs more than --max-overhead %g%%; it stays, since it was "
		       "named exactly",
		       name, table->host->options->max_overhead);
		throttle->warned_of_excess = true;
		return;
	}
}

static bool is_worth_a_cut(const struct expense *expenses, size_t count, uint64_t period_ns)
{
	double cost_ns = 0;

	for (size_t i = 0; i < count; i++)
		cost_ns += expenses[i].cost_ns;
	return count && (period_ns >= PERIOD_NS || cost_ns >= LEAST_CUT_NS);
}

void throttle_tick(struct throttle *throttle)
{
	uint64_t period_ns = clock_now() - throttle->since_ns;
	AUTO_VEC probed_file_list changed = { 0 };
	struct budget_verdict verdict;
	struct budget_period period;

	if (!throttle->since_ns || (period_ns < PERIOD_NS &&
				    !__atomic_load_n(&throttle->meter->ringing, __ATOMIC_RELAXED)))
		return;
	verdict = book(throttle, &period, true);
	if (verdict.exceeded && !throttle->warned_of_excess)
		warn_of_excess(throttle, &period.expenses);
	if (is_worth_a_cut(period.expenses.items, verdict.remove, period_ns))
		cut(throttle, period.expenses.items, verdict.remove, period_ns, &changed);
	if (verdict.narrow && (changed.count || !verdict.remove))
		probe_admission_narrow(&throttle->admission, &changed);
	else if (!verdict.remove)
		probe_admission_widen(&throttle->admission, verdict.room, &changed);
	vec_free(&period.expenses);
	if (!changed.count)
		return;
	vec_foreach(file, &changed) {
		const struct traced_file *traced = (*file)->data;

		throttle->replaced += traced->probes * traced->processes;
	}
	uretprobe_policy_throttle(throttle->policy, changed.items, changed.count);
}

void throttle_summarize(struct throttle *throttle, uint64_t now_ns, bool restart)
{
	const struct mode_host *host = table_of(throttle)->host;
	struct overhead_totals all, *rotated = &throttle->rotated;

	if (!host->options->max_overhead)
		return;
	probe_admission_summarize(table_of(throttle), now_ns);
	pthread_mutex_lock(&throttle->lock);
	all = throttle->overhead;
	pthread_mutex_unlock(&throttle->lock);
	trace_write(host->writer,
		    &(struct trace_event){
			    .kind = TRACE_PROBE_NOTE,
			    .time_ns = now_ns,
			    .probe_note = { .what = TRACE_PROBE_OVERHEAD,
					    .cost_ns = all.cost_ns - rotated->cost_ns,
					    .work_ns = all.work_ns - rotated->work_ns,
					    .excess_ns = all.excess_ns - rotated->excess_ns } },
		    TRACE_SUMMARY);
	if (restart)
		*rotated = all;
}
