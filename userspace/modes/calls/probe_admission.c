#include "modes/calls/probe_admission.h"

#include "base/clock.h"
#include "binary/code/call_graph.h"

/* So many probes go in at once, which is enough for all of a library of middling size. */
#define PROBES_AT_ONCE 4096
/* A file that needs more starts with so many, or with the least if others have had theirs. */
#define FIRST_PROBES 1024
#define LEAST_PROBES 256
/* With no more functions than this, a file is not worth ranking, and none of them ever waits. */
#define FEW_FUNCTIONS 64
/* Each step replaces all probes, so it must add at least one in this many. */
#define SMALLEST_STEP 4

void probe_admission_clear(struct probe_admission *admission)
{
	vec_free(&admission->candidates);
}

void probe_admission_read_file(const struct probed_file *file)
{
	if (file->functions.count > FEW_FUNCTIONS)
		code_call_graph(file->code);
}

static struct traced_file *file_of(const struct traced_function *function)
{
	return function->file->data;
}

static void note_change(probed_file_list *changed, const struct traced_function *function)
{
	vec_foreach(file, changed)
		if (*file == function->file)
			return;
	vec_push(changed, function->file);
}

static void count_in(struct probe_admission *admission, const struct traced_function *function)
{
	admission->probes += function->probes;
	file_of(function)->probes += function->probes;
}

static void count_out(struct probe_admission *admission, const struct traced_function *function)
{
	admission->probes -= function->probes;
	file_of(function)->probes -= function->probes;
}

static void set_waiting(struct probe_admission *admission, struct traced_function *function,
			bool waiting)
{
	function->waiting = waiting;
	admission->waiting += waiting ? 1 : -1;
	(waiting ? count_out : count_in)(admission, function);
}

static int compare_candidates(const void *first, const void *second)
{
	const struct ranked_function *a = first, *b = second;

	return COMPARE(b->outerness, a->outerness)
		       ?: COMPARE(a->function->number, b->function->number);
}

size_t probe_admission_add_file(struct probe_admission *admission, struct function_table *table,
				const struct probed_file *file)
{
	const struct traced_file *traced = file->data;
	size_t waiting = admission->waiting;
	size_t first = admission->probes < FIRST_PROBES ? FIRST_PROBES : LEAST_PROBES;

	for (uint32_t i = 0; i < file->functions.count; i++) {
		struct traced_function *function = function_get(table, traced->first + i);

		if (!function_is_removable(function))
			continue;
		/* A return probe would stand for all exits, but that differs from process to
		 * process. */
		function->probes = 1 + function->sites->exits.count;
		count_in(admission, function);
		if (file->functions.count > FEW_FUNCTIONS)
			vec_push(
				&admission->candidates,
				(struct ranked_function){
					function, call_graph_outerness(code_call_graph(file->code),
								       function->chosen->offset) });
	}
	vec_sort(&admission->candidates, compare_candidates);
	if (admission->probes <= PROBES_AT_ONCE)
		return 0;
	for (size_t i = admission->candidates.count; i-- > 0 && traced->probes > first;)
		if (admission->candidates.items[i].function->file == file)
			set_waiting(admission, admission->candidates.items[i].function, true);
	return admission->waiting - waiting;
}

void probe_admission_release_file(struct probe_admission *admission, const struct probed_file *file)
{
	admission->probes -= ((const struct traced_file *)file->data)->probes;
}

void probe_admission_reopen_file(struct probe_admission *admission, const struct probed_file *file)
{
	admission->probes += ((const struct traced_file *)file->data)->probes;
}

void probe_admission_widen(struct probe_admission *admission, size_t room,
			   probed_file_list *changed)
{
	uint64_t now_ns = clock_now();
	size_t added = 0;

	if (!admission->waiting || room < admission->probes / SMALLEST_STEP)
		return;
	vec_foreach(candidate, &admission->candidates) {
		struct traced_function *function = candidate->function;
		size_t probes = function->probes * MAX(file_of(function)->processes, 1);

		if (!function->waiting || !function->file->code)
			continue;
		if (added + probes > room)
			break;
		added += probes;
		function->admitted_ns = now_ns;
		set_waiting(admission, function, false);
		note_change(changed, function);
	}
}

void probe_admission_narrow(struct probe_admission *admission, probed_file_list *changed)
{
	size_t aim = MAX(admission->probes / 2, LEAST_PROBES);

	for (size_t i = admission->candidates.count; i-- > 0 && admission->probes > aim;) {
		struct traced_function *function = admission->candidates.items[i].function;

		if (function_is_probed(function) && !function->cost_ns) {
			set_waiting(admission, function, true);
			note_change(changed, function);
		}
	}
}

void probe_admission_throttle(struct probe_admission *admission, struct traced_function *function,
			      probed_file_list *changed)
{
	if (function->waiting)
		set_waiting(admission, function, false);
	else
		note_change(changed, function);
	function->throttled = true;
	count_out(admission, function);
}

void probe_admission_summarize(struct function_table *table, uint64_t now_ns)
{
	function_foreach(function, table) {
		if (function->waiting)
			function_write_note(
				table, function,
				(struct trace_probe_note){ .what = TRACE_PROBE_UNPROBED }, now_ns,
				TRACE_SUMMARY);
		else if (function->admitted_ns)
			function_write_note(
				table, function,
				(struct trace_probe_note){ .what = TRACE_PROBE_DEFERRED },
				MIN(function->admitted_ns, now_ns), TRACE_SUMMARY);
	}
}
