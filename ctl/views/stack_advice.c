#include "ctl/views/stack_advice.h"

#include "analysis/profile.h"
#include "ctl/terminal/terminal.h"

#include <sys/stat.h>

#define WARN_ABOVE_PERCENT 5
#define MIN_FAULTY 10	 /* fewer are no share to go by */
#define MAX_EVENTS 30000 /* with ever-new stacks, these take a quarter of a second to read */

static const char *partial_remedy(const struct stack_fault *fault)
{
	switch (fault->reason) {
	case TRACE_PARTIAL_TOO_DEEP:
		return "there is no remedy, but their innermost frames are right";
	case TRACE_PARTIAL_UNREADABLE:
		if (fault->object->kind == TRACE_OBJECT_SCRIPT)
			return "there is no remedy if the runtime keeps their callers elsewhere, "
			       "as for a virtual thread; or else record for longer, or with a "
			       "larger --ring-size";
		return "record for longer, as it mostly ends once the kernel has a program's "
		       "tables; or else try a larger --ring-size";
	case TRACE_PARTIAL_NO_UNWIND_DATA:
	case TRACE_PARTIAL_UNKNOWN_CODE:
	case TRACE_PARTIAL_BAD_RULE:
		return fault->object->kind == TRACE_OBJECT_ANONYMOUS
			       ? "have the JIT compiler keep frame pointers"
			       : "have its compiler write unwind tables, as "
				 "-fasynchronous-unwind-tables does in C, and give its assembly "
				 "correct .cfi directives";
	case TRACE_PARTIAL_REMAPPED:
		return "record while the program is not replacing its libraries";
	case TRACE_PARTIAL_32_BIT:
		return "build it for 64 bits";
	case TRACE_PARTIAL_BUSY:
		return "try a lower --frequency, or one mode at a time";
	default:
		return "read an undamaged copy of the trace";
	}
}

static const char *unnamed_remedy(const struct trace_object *object)
{
	if (object->kind == TRACE_OBJECT_ANONYMOUS)
		return "have the JIT compiler write /tmp/perf-PID.map, if it can";
	if (object->kind == TRACE_OBJECT_VDSO)
		return "the kernel names only its entry points, so go by the callers";
	if (*object->build_id)
		return "install its debug symbols and record again, or add them with 'tracectl "
		       "symbolize'";
	return "record a build of it that is not stripped";
}

static bool matters(uint64_t faulty, uint64_t all)
{
	return faulty >= MIN_FAULTY && percent(faulty, all) > WARN_ABOVE_PERCENT;
}

/* Returns the number of stacks. */
static uint64_t advise(struct source *source, const char *which)
{
	struct stack_fault fault =
		stack_fault_find(&source->stacks, &source->frames, FAULT_PARTIAL);

	if (matters(fault.faulty, fault.all))
		print_warning("%.1f%% of %sstacks are partial, and %.1f%% end in %s (%s); %s",
			      percent(fault.faulty, fault.all), which,
			      percent(fault.blamed, fault.all),
			      *fault.object->path ? fault.object->path : "no known file",
			      trace_partial_name(fault.reason), partial_remedy(&fault));
	fault = stack_fault_find(&source->stacks, &source->frames, FAULT_UNNAMED);
	if (matters(fault.faulty, fault.all))
		print_warning(
			"%.1f%% of %sstacks are in functions without a name, %.1f%% in %s; %s",
			percent(fault.faulty, fault.all), which, percent(fault.blamed, fault.all),
			fault.object->path, unnamed_remedy(fault.object));
	return fault.all;
}

void stack_advice_print(struct source *source)
{
	uint64_t all = advise(source, "");

	stack_notices_count(&source->stack_notices, &source->stacks, source->reader);
	vec_foreach(notice, &source->stack_notices.list)
		if (matters(notice->stacks, all))
			print_warning("%.1f%% of stacks lack frames: %s",
				      percent(notice->stacks, all), notice->text);
}

void stack_advice_print_for_file(const char *path)
{
	CLEANUP(source_freep) struct source *source = NULL;
	const struct event_selection everything = { 0 };
	struct trace_event event;
	struct error error;
	struct stat status;
	size_t count = 0;

	if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) ||
	    source_open(&path, 1, &everything, NULL, &source, &error) < 0)
		return;
	source->counts_stacks = true;
	while (count < MAX_EVENTS && source_next(source, &event, &error) > 0)
		count++;
	advise(source, count < MAX_EVENTS ? "" : "the trace's first ");
}
