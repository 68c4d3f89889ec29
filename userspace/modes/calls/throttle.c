#include "modes/calls/throttle.h"

#include "base/alloc.h"
#include "base/io.h"

#include <fcntl.h>
#include <stdatomic.h>

#define SHORTEST_PERIOD_NS (90 * NS_PER_MS)
/* So few calls in a period cannot matter, whatever a probe costs. */
#define FEW_CALLS 50
/* What the BPF program adds to each hit, and the caches that it and the kernel spoil. */
#define PROGRAM_FACTOR 0.4

/* 0 if the process is gone. */
static uint64_t cpu_time_of(pid_t pid)
{
	struct timespec time;
	clockid_t clock;

	if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) < 0)
		return 0;
	return time.tv_sec * NS_PER_SEC + time.tv_nsec;
}

/* How long its first thread has waited for a CPU; 0 if the kernel does not say. */
static uint64_t queued_time_of(pid_t pid)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/schedstat", pid);
	AUTO_FREE char *text = NULL;

	if (read_file_at(AT_FDCWD, path, 256, &text, NULL) < 0)
		return 0;
	return strtoull(text + strcspn(text, " "), NULL, 10);
}

/* Notes a process's counter in `now`, and returns its rise since `before`. */
static uint64_t rise(const struct idmap *before, struct idmap *now, uint64_t serial, uint64_t value)
{
	uint64_t earlier = idmap_get(before, serial);

	idmap_set(now, serial, value);
	return earlier && value > earlier ? value - earlier : 0;
}

void throttle_clear(struct throttle *throttle)
{
	idmap_clear(&throttle->cpu_ns);
	idmap_clear(&throttle->queued_ns);
}

/*
 * The time in which the targets could have got on with their work. That is their CPU time, but
 * probes delay a mostly idle process by no more than their share of the clock.
 */
static uint64_t time_taken(struct throttle *throttle, uint64_t period_ns)
{
	struct idmap cpu_ns = { 0 }, queued_ns = { 0 };
	AUTO_VEC process_list processes = { 0 };
	uint64_t running = 0, queued = 0;

	probe_tracker_list_processes(throttle->policy->tools.functions->tracker, &processes);
	vec_foreach(each, &processes) {
		const struct process *process = *each;
		uint64_t ran, waited;

		ran = rise(&throttle->cpu_ns, &cpu_ns, process->serial, cpu_time_of(process->pid));
		if (!ran)
			continue;
		waited = rise(&throttle->queued_ns, &queued_ns, process->serial,
			      queued_time_of(process->pid));
		running += ran;
		queued = MAX(queued, waited);
	}
	throttle_clear(throttle);
	throttle->cpu_ns = cpu_ns;
	throttle->queued_ns = queued_ns;
	return MAX(running, queued < period_ns ? period_ns - queued : 1);
}

void throttle_reset(struct throttle *throttle)
{
	function_foreach(function, throttle->policy->tools.functions)
		function->hits = 0;
	time_taken(throttle, 0);
	throttle->since_ns = clock_now();
}

static void measure_costs(struct throttle *throttle)
{
	struct uretprobe_policy *policy = throttle->policy;
	struct error error;

	throttle->measured = true;
	if (probe_costs_measure(policy->tools.prober, "calls_empty", policy->rules.return_probes,
				&throttle->costs, &error) == 0)
		return;
	throttle->costs =
		(struct probe_costs){ .emulated = 1000, .stepped = 12000, .returned = 1000 };
	notify(policy->tools.functions->host->notifier,
	       "--max-overhead goes by a slow machine's cost of probes, not this one's: %s",
	       error.text);
}

static double call_cost(const struct probe_costs *costs, struct call_price price)
{
	return price.emulated * costs->emulated + price.stepped * costs->stepped +
	       price.returned * costs->returned +
	       (price.emulated + price.stepped + price.returned) * costs->emulated * PROGRAM_FACTOR;
}

static void list_expenses(struct throttle *throttle, expense_list *expenses)
{
	struct function_table *table = throttle->policy->tools.functions;
	uint64_t hits = 0;

	function_foreach(function, table) {
		uint64_t own = function->hits ? atomic_exchange(&function->hits, 0) : 0;

		if (own && !function->throttled)
			vec_push(expenses, (struct expense){ .function = function->number,
							     .removable = !function->chosen->exact,
							     .cost_ns = (double)own });
		hits += own;
	}
	if (!throttle->measured && hits > FEW_CALLS)
		measure_costs(throttle);
	vec_foreach(expense, expenses)
		expense->cost_ns *=
			call_cost(&throttle->costs, function_get(table, expense->function)->price);
}

static void cut(struct throttle *throttle, const struct expense *expenses, size_t count,
		double period_ns)
{
	struct function_table *table = throttle->policy->tools.functions;
	AUTO_VEC VEC(const struct probed_file *) files = { 0 };

	for (size_t i = 0; i < count; i++) {
		struct traced_function *function = function_get(table, expenses[i].function);
		double calls = expenses[i].cost_ns / call_cost(&throttle->costs, function->price);
		AUTO_FREE char *reason =
			xasprintf("called %.0f times a second", calls * NS_PER_SEC / period_ns);

		function->throttled = true;
		function_note(table, function, TRACE_PROBE_THROTTLED, reason);
		vec_push(&files, function->file);
	}
	uretprobe_policy_throttle(throttle->policy, files.items, files.count);
	if (!throttle->warned_of_cuts)
		notify(table->host->notifier,
		       "the busiest functions are no longer traced, to stay within --max-overhead "
		       "%g%%; the report lists them",
		       table->host->options->max_overhead);
	throttle->warned_of_cuts = true;
}

static void warn_of_excess(struct throttle *throttle, const expense_list *expenses)
{
	struct function_table *table = throttle->policy->tools.functions;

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

void throttle_tick(struct throttle *throttle)
{
	AUTO_VEC expense_list expenses = { 0 };
	uint64_t now = clock_now(), period = now - throttle->since_ns;
	struct budget_verdict verdict;
	double taken;

	if (period < SHORTEST_PERIOD_NS)
		return;
	taken = (double)time_taken(throttle, period);
	throttle->since_ns = now;
	list_expenses(throttle, &expenses);
	verdict = budget_book(&throttle->budget, &expenses, taken);
	if (verdict.exceeded && !throttle->warned_of_excess)
		warn_of_excess(throttle, &expenses);
	if (verdict.remove)
		cut(throttle, expenses.items, verdict.remove, (double)period);
}
