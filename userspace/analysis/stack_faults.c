#include "analysis/stack_faults.h"

#include "analysis/kernel_functions.h"
#include "base/idmap.h"

void stack_tally_add(struct stack_tally *tally, const struct trace_event *event)
{
	uint32_t stack = trace_event_stack(event);

	if (!stack)
		return;
	vec_extend(&tally->by_stack, (size_t)stack + 1);
	tally->by_stack.items[stack]++;
}

/* A script's frames are found apart from the native ones, and go on where those have ended. */
static bool is_fault_of_native_code(enum trace_partial reason)
{
	return reason == TRACE_PARTIAL_NO_UNWIND_DATA || reason == TRACE_PARTIAL_UNKNOWN_CODE ||
	       reason == TRACE_PARTIAL_BAD_RULE;
}

/* The innermost or outermost function of the program's own; 0 if there is none. */
static uint32_t user_function(const struct trace_reader *reader, const struct trace_stack *stack,
			      bool innermost)
{
	bool wants_native = !innermost && is_fault_of_native_code(stack->partial);
	uint32_t found = 0;

	for (; stack->depth && !(found && innermost); stack = trace_stack(reader, stack->parent)) {
		uint32_t function = trace_frame(reader, stack->frame)->function;
		const struct trace_object *object = trace_function_object(reader, function);

		if (object->kind == TRACE_OBJECT_SCRIPT && wants_native && found)
			continue;
		if (object->kind != TRACE_OBJECT_KERNEL && !is_probe_trampoline(object->path))
			found = function;
	}
	return found;
}

struct stack_fault stack_fault_find(const struct stack_tally *tally,
				    const struct trace_reader *reader, enum stack_fault_kind kind)
{
	CLEANUP(idmap_clear) struct idmap causes = { 0 };
	struct stack_fault fault = { 0 };
	bool by_name = kind == FAULT_UNNAMED;

	for (size_t id = 1; id < tally->by_stack.count; id++) {
		const struct trace_stack *stack = trace_stack(reader, id);
		uint64_t count = tally->by_stack.items[id], cause;
		const struct trace_function *function;

		fault.all += count;
		if (!count || (!by_name && !stack->partial))
			continue;
		function = trace_function(reader, user_function(reader, stack, by_name));
		if (by_name && (!function->object || *function->name))
			continue;
		fault.faulty += count;
		cause = idmap_pair(function->object, by_name ? 0 : stack->partial);
		count += idmap_get(&causes, cause);
		idmap_set(&causes, cause, count);
		if (count > fault.blamed) {
			fault.blamed = count;
			fault.object = trace_object(reader, function->object);
			fault.reason = stack->partial;
		}
	}
	return fault;
}
