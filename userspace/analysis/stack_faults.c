#include "analysis/stack_faults.h"

#include "analysis/kernel_functions.h"

/* A script's frames are found apart from the native ones, and go on where those have ended. */
static bool is_fault_of_native_code(enum trace_partial reason)
{
	return reason == TRACE_PARTIAL_NO_UNWIND_DATA || reason == TRACE_PARTIAL_UNKNOWN_CODE ||
	       reason == TRACE_PARTIAL_BAD_RULE;
}

static bool is_user_code(const struct trace_object *object)
{
	return object->kind != TRACE_OBJECT_KERNEL && !is_probe_trampoline(object->path);
}

/* Of the program's own; 0 if there is none. */
static uint32_t outermost_function(const struct trace_reader *reader,
				   const struct trace_stack *stack)
{
	bool wants_native = is_fault_of_native_code(stack->partial);
	uint32_t found = 0;

	for (; stack->depth; stack = trace_stack(reader, stack->parent)) {
		uint32_t function = trace_frame(reader, stack->frame)->function;
		const struct trace_object *object = trace_function_object(reader, function);

		if (object->kind == TRACE_OBJECT_SCRIPT && wants_native && found)
			continue;
		if (is_user_code(object))
			found = function;
	}
	return found;
}

static uint32_t innermost_function(struct frame_filter *filter, uint32_t stack)
{
	const id_list *frames = frame_filter_apply(filter, stack);

	for (size_t i = frames->count; i-- > 0;) {
		uint32_t function = trace_frame(filter->reader, frames->items[i])->function;

		if (is_user_code(trace_function_object(filter->reader, function)))
			return function;
	}
	return 0;
}

struct stack_fault stack_fault_find(const struct stack_tally *tally, struct frame_filter *filter,
				    enum stack_fault_kind kind)
{
	const struct trace_reader *reader = filter->reader;
	CLEANUP(idmap_clear) struct idmap causes = { 0 };
	struct stack_fault fault = { 0 };
	bool by_name = kind == FAULT_UNNAMED;
	uint64_t blamed_cause = 0;

	idmap_foreach(entry, &tally->by_stack) {
		const struct trace_stack *stack = trace_stack(reader, entry->key);
		uint64_t count = entry->value, cause;
		const struct trace_function *function;

		fault.all += count;
		if (!by_name && !stack->partial)
			continue;
		function = trace_function(reader, by_name ? innermost_function(filter, entry->key)
							  : outermost_function(reader, stack));
		if (by_name && (!function->object || *function->name))
			continue;
		fault.faulty += count;
		cause = idmap_pair(function->object, by_name ? 0 : stack->partial);
		count += idmap_get(&causes, cause);
		idmap_set(&causes, cause, count);
		if (count > fault.blamed || (count == fault.blamed && cause < blamed_cause)) {
			blamed_cause = cause;
			fault.blamed = count;
			fault.object = trace_object(reader, function->object);
			fault.reason = stack->partial;
		}
	}
	return fault;
}
