#include "stacks/stacks.h"

struct code_search {
	struct kernel_tables *tables;
	const struct address_space *space;
};

static bool find_code(void *context, uint64_t address, struct unwind_table **table,
		      uint64_t *offset)
{
	const struct code_search *search = context;
	const struct mapping *mapping =
		search->space ? address_space_find(search->space, address) : NULL;

	if (!mapping || mapping->kind == MAPPING_PROBES)
		return false;
	*offset = address - mapping->start + mapping->offset;
	*table = mapping->file ? mapped_file_unwind_table(mapping->file) : NULL;
	if (mapping->file)
		kernel_tables_want_code(search->tables, mapping->file, *table, *offset);
	return true;
}

static uint64_t place_of(uint64_t address)
{
	return address & STACK_INTERRUPTED ? address & ~STACK_INTERRUPTED : address - 1;
}

/*
 * Takes the kernel's frames for as long as the tables that it had were of the code that was there.
 */
static bool take_walked(struct walk_frames *user, const struct address_space *space,
			const struct event_stack *stack, const __u64 *addresses)
{
	for (user->count = 0; user->count < stack->user_count;) {
		uint64_t address = addresses[user->count];
		const struct mapping *mapping =
			space ? address_space_find(space, place_of(address)) : NULL;

		if (!mapping)
			return false;
		user->addresses[user->count++] = address;
		if (stack->space && mapping->since > stack->space)
			return false;
	}
	return true;
}

static enum trace_partial partial_of(enum stack_end end)
{
	switch (end) {
	case STACK_WHOLE:
		return TRACE_WHOLE;
	case STACK_TOO_DEEP:
		return TRACE_PARTIAL_TOO_DEEP;
	case STACK_32_BIT:
		return TRACE_PARTIAL_32_BIT;
	case STACK_BUSY:
		return TRACE_PARTIAL_BUSY;
	default:
		return TRACE_PARTIAL_UNREADABLE;
	}
}

/* Some JITs keep their code in a file, such as a memfd, that is no ELF file. */
static void name_user_frame(struct stacks *stacks, const struct process *process,
			    const struct mapping *mapping, uint64_t address)
{
	bool may_be_jit = process && (mapping->file ? !mapped_file_symbols(mapping->file)
						    : mapping->kind == MAPPING_ANONYMOUS);
	const char *name = may_be_jit ? jit_names_find(&stacks->jit, process, address) : NULL;

	if (name)
		namer_add_jit(stacks->namer, name, address, &stacks->frames);
	else
		namer_add_user(stacks->namer, mapping, address, &stacks->frames);
}

static void name_frames(struct stacks *stacks, const struct process *process,
			const struct address_space *space, const __u64 *kernel, size_t kernel_count)
{
	const struct interpreted *interpreted = &stacks->interpreted;

	stacks->frames.count = 0;
	interleave(&stacks->user, interpreted, &stacks->mixed);
	vec_foreach(frame, &stacks->mixed) {
		uint64_t place;

		if (frame->interpreted) {
			vec_push(&stacks->frames,
				 runtimes_define_frame(stacks->runtimes, stacks->writer,
						       interpreted->stack.kind,
						       interpreted->frames[frame->index]));
			continue;
		}
		place = place_of(stacks->user.addresses[frame->index]);
		name_user_frame(stacks, process,
				address_space_find(space, place)
					?: address_space_find(space, place - 1),
				place);
	}
	for (size_t i = kernel_count; i-- > 0;)
		namer_add_kernel(stacks->namer, kernel[i] - (i > 0), &stacks->frames);
}

/* Of all but a shipped stack's rest; 0 if the `size` bytes do not hold that. */
static size_t walked_size(const struct event_stack *stack, size_t size)
{
	size_t used;

	if (size < sizeof(*stack) || stack->user_count > STACK_MAX_USER)
		return 0;
	used = sizeof(*stack) + stack->runtime_size +
	       (stack->kernel_count + stack->user_count) * sizeof(__u64);
	return used <= size ? used : 0;
}

/* Also tells the kernel what it lacked. */
static enum trace_partial finish(struct kernel_tables *tables, const struct address_space *space,
				 const struct event_stack *stack, size_t size,
				 struct walk_frames *frames)
{
	struct code_search search = { tables, space };
	size_t used = walked_size(stack, size);
	enum trace_partial partial =
		walk_finish((const void *)((const char *)stack + used), size - used,
			    &(struct walk_code){ find_code, &search }, frames);

	kernel_tables_want_process(tables, stack->pid);
	return partial;
}

void stacks_foresee(struct stacks *stacks, const struct event_stack *stack, size_t size)
{
	struct walk_frames frames;

	frames.count = 0;
	if (walked_size(stack, size))
		finish(stacks->tables, kernel_tables_space(stacks->tables, stack->pid), stack, size,
		       &frames);
}

uint32_t stacks_define(struct stacks *stacks, const struct process *process,
		       const struct address_space *space, const struct event_stack *stack,
		       size_t size)
{
	const __u64 *addresses = (const __u64 *)(stack + 1);
	enum trace_partial partial;
	size_t dropped;

	if (!walked_size(stack, size))
		return trace_define_stack(stacks->writer, NULL, 0, TRACE_PARTIAL_UNREADABLE);

	stacks->interpreted =
		interpreted_open(addresses + stack->kernel_count + stack->user_count,
				 stack->runtime_size, stack->user_count, &stacks->user);
	if (!take_walked(&stacks->user, space, stack, addresses + stack->kernel_count)) {
		partial = TRACE_PARTIAL_REMAPPED;
	} else if (stack->end == STACK_SHIPPED) {
		partial = finish(stacks->tables, space, stack, size, &stacks->user);
		if (process && space)
			runtimes_consider(stacks->runtimes, process, space);
	} else {
		partial = partial_of(stack->end);
	}
	partial = partial ?: partial_of(stacks->interpreted.stack.end);

	stacks->naming = true;
	name_frames(stacks, process, space, addresses, stack->kernel_count);
	stacks->naming = false;
	dropped = stacks->frames.count - MIN(stacks->frames.count, TRACE_MAX_DEPTH);
	if (dropped)
		return trace_define_stack(stacks->writer, stacks->frames.items + dropped,
					  TRACE_MAX_DEPTH, TRACE_PARTIAL_TOO_DEEP);
	return trace_define_stack(stacks->writer, stacks->frames.items, stacks->frames.count,
				  partial);
}

void stacks_clear(struct stacks *stacks)
{
	vec_free(&stacks->mixed);
	vec_free(&stacks->frames);
	jit_names_clear(&stacks->jit);
}
