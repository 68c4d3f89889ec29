#include "stacks/walk.h"

#include "bpf/arch/unwind_step.h"

#include <string.h>

#define CACHE_LINE 64
#define PREFETCHED_BYTES 4096

struct shipped {
	const struct stack_rest *rest;
	const struct stack_return *returns;
	const uint8_t *bytes;
	const struct stack_far_frame *far;
	bool failed; /* some read has */
};

/* `at` is within `size` bytes, of which the pages with a bit in `missing` could not be read. */
static bool read_pages(const uint8_t *bytes, uint64_t size, uint64_t missing, uint64_t at,
		       uint64_t *value)
{
	if (at >= size || size - at < sizeof(*value) || missing >> (at / STACK_PAGE) & 1 ||
	    missing >> ((at + sizeof(*value) - 1) / STACK_PAGE) & 1)
		return false;
	memcpy(value, bytes + at, sizeof(*value));
	return true;
}

static bool read_areas(const struct shipped *stack, uint64_t address, uint64_t *value)
{
	const struct stack_rest *rest = stack->rest;

	if (read_pages(stack->bytes, rest->size, rest->missing, address - rest->base, value))
		return true;
	for (size_t i = 0; i < rest->area_count; i++)
		if (read_pages(stack->bytes + rest->size + i * STACK_AREA_SIZE, STACK_AREA_SIZE,
			       rest->areas_missing >> i * (STACK_AREA_SIZE / STACK_PAGE),
			       address - rest->areas[i], value))
			return true;
	return false;
}

static bool read_far(const struct shipped *stack, uint64_t address, uint64_t *value)
{
	for (size_t i = 0; i < stack->rest->far_count; i++) {
		uint64_t at = address - stack->far[i].address;

		if (at == 0 || at == sizeof(*value)) {
			*value = stack->far[i].words[at / sizeof(*value)];
			return true;
		}
	}
	return false;
}

static bool read_shipped(void *context, uint64_t address, uint64_t *value)
{
	struct shipped *stack = context;
	const struct stack_rest *rest = stack->rest;

	if (!read_areas(stack, address, value) && !read_far(stack, address, value)) {
		stack->failed = true;
		return false;
	}
	for (size_t i = 0; *value == rest->trampoline && i < rest->return_count; i++)
		if (stack->returns[i].slot == address)
			*value = stack->returns[i].address;
	return true;
}

UNWIND_INLINE int unwind_read(void *memory, __u64 address, __u64 *value)
{
	uint64_t word;

	if (!read_shipped(memory, address, &word))
		return false;
	*value = word;
	return true;
}

static enum unwind_result step_in_full(struct unwind_table *table, uint64_t offset,
				       struct shipped *stack, struct unwind_cursor *cursor)
{
	struct stack_memory memory = { read_shipped, stack };
	struct unwind_registers registers;
	int r;

	unwind_cursor_store(cursor, stack, &registers);
	stack->failed = false;
	r = unwind_table_step(table, offset, &memory, &registers);
	if (r == UNWIND_STEP_END)
		return UNWIND_REACHED_END;
	if (r < 0)
		return r == -EFAULT ? UNWIND_CANNOT_READ : UNWIND_NEEDS_REGISTER;
	unwind_cursor_load(cursor, &registers);
	return UNWIND_STEPPED;
}

static enum trace_partial reason_for(enum unwind_result result, const struct shipped *stack)
{
	if (result == UNWIND_REACHED_END)
		return TRACE_WHOLE;
	if (result == UNWIND_CANNOT_GUESS)
		return TRACE_PARTIAL_NO_UNWIND_DATA;
	return stack->failed ? TRACE_PARTIAL_UNREADABLE : TRACE_PARTIAL_BAD_RULE;
}

/*
 * Whether the return address follows a call, if an inferred rule gave it. A signal handler returns
 * to a trampoline that has none before it. Of generated code only the kernel can tell.
 */
static bool is_credible(const struct unwind_cursor *cursor, const struct unwind_table *table,
			uint64_t offset, struct unwind_rule rule)
{
	if (cursor->trust == UNWIND_TRUSTED || rule.kind == UNWIND_SIGNAL)
		return true;
	return cursor->trust == UNWIND_UNCHECKED &&
	       (!table || unwind_table_may_follow_call(table, offset + 1));
}

static struct unwind_rule scan(struct shipped *stack, struct unwind_cursor *cursor)
{
	__u64 words[UNWIND_SCAN_WORDS] = { 0 }, fp = 0;

	for (size_t i = 0; i < UNWIND_SCAN_WORDS; i++)
		unwind_read(stack, cursor->sp + i * sizeof(*words), &words[i]);
	unwind_fetch(cursor, stack, UNWIND_REG_FP, &fp);
	return unwind_scan(cursor, words, fp, stack->rest->host_start, stack->rest->host_size);
}

static const struct stack_bridge *find_bridge(const struct stack_bridges *bridges,
					      const struct unwind_cursor *cursor)
{
	for (size_t i = 0; bridges && i < bridges->count; i++)
		if (stack_is_on_bridge(bridges, &bridges->items[i], cursor->pc, cursor->sp))
			return &bridges->items[i];
	return NULL;
}

/* With `in_full`, CFI is preferred to its compiled rule, which may lose track of a register. */
static enum trace_partial walk_once(const struct unwind_registers *registers, struct shipped *stack,
				    const struct walk_code *code, struct walk_frames *frames,
				    bool in_full)
{
	struct unwind_cursor cursor;

	unwind_cursor_load(&cursor, registers);
	while (frames->count < STACK_MAX_USER) {
		struct unwind_rule rule = { .kind = UNWIND_NONE };
		enum unwind_result result = UNWIND_NEEDS_CFI;
		const struct stack_bridge *bridge;
		struct unwind_table *table;
		uint64_t offset, stand_in;

		/* Each leads up the stack, so none is taken twice. */
		while ((bridge = find_bridge(code->bridges, &cursor))) {
			if (!bridge->pc)
				return TRACE_WHOLE; /* the runtime's walker has said if it is not */
			unwind_cursor_jump(&cursor, bridge->pc, bridge->sp, bridge->fp);
		}
		if (!code->find(code->context, unwind_address(&cursor), &table, &offset))
			return cursor.trust == UNWIND_TRUSTED ? TRACE_PARTIAL_UNKNOWN_CODE
							      : TRACE_PARTIAL_NO_UNWIND_DATA;
		stand_in = !table && code->stand_in ? code->stand_in(code->context) : 0;
		if (stand_in && stand_in != cursor.pc) {
			unwind_cursor_move(&cursor, stand_in);
			continue;
		}
		if (table)
			rule = code->rule ? code->rule(code->context, table, offset)
					  : unwind_table_find(table, offset);
		if (!frames->count && rule.kind == UNWIND_NONE && cursor.interrupted &&
		    stack->rest->stub.kind != UNWIND_NONE)
			rule = stack->rest->stub;
		if (rule.kind == UNWIND_NONE && !rule.inferred && stack->rest->host_size)
			rule = scan(stack, &cursor);
		if (!is_credible(&cursor, table, offset, rule))
			return TRACE_PARTIAL_NO_UNWIND_DATA;
		frames->stack_pointers[frames->count] = cursor.sp;
		frames->addresses[frames->count++] =
			cursor.pc |
			(cursor.interrupted || rule.kind == UNWIND_SIGNAL ? STACK_INTERRUPTED : 0);

		stack->failed = false;
		if (table && (in_full || rule.kind == UNWIND_COMPLEX))
			result = step_in_full(table, offset, stack, &cursor);
		if (result > UNWIND_CANNOT_READ && rule.kind != UNWIND_COMPLEX)
			result = unwind_step(&cursor, rule, stack);
		if (result != UNWIND_STEPPED)
			return reason_for(result, stack);
		if (stack_starts_fiber(stack->rest, &cursor))
			return TRACE_WHOLE;
	}
	return TRACE_PARTIAL_TOO_DEEP;
}

static enum trace_partial walk_from(struct unwind_registers registers, struct shipped *stack,
				    const struct walk_code *code, struct walk_frames *frames)
{
	size_t known = frames->count;
	enum trace_partial partial = walk_once(&registers, stack, code, frames, false);

	if (partial != TRACE_PARTIAL_BAD_RULE)
		return partial;
	frames->count = known;
	return walk_once(&registers, stack, code, frames, true);
}

/* Each step needs the one before, so on cold memory a walk would wait for its frames one by one. */
static void prefetch_innermost(const struct shipped *stack)
{
	uint64_t start = stack->rest->registers.value[UNWIND_REG_SP] - stack->rest->base;

	for (uint64_t at = start; at < stack->rest->size && at - start < PREFETCHED_BYTES;
	     at += CACHE_LINE)
		__builtin_prefetch(stack->bytes + at);
}

enum trace_partial walk_finish(const struct stack_rest *rest, size_t size,
			       const struct walk_code *code, struct walk_frames *frames)
{
	struct shipped stack = { .rest = rest, .returns = (const struct stack_return *)(rest + 1) };
	struct unwind_registers earlier;
	size_t known = frames->count;
	enum trace_partial partial;
	size_t memory;

	if (size < sizeof(*rest) || rest->size > STACK_MAX_BYTES || rest->size % sizeof(uint64_t) ||
	    rest->area_count > STACK_MAX_AREAS)
		return TRACE_PARTIAL_UNREADABLE;
	memory = rest->size + (size_t)rest->area_count * STACK_AREA_SIZE;
	if (size - sizeof(*rest) < rest->return_count * sizeof(*stack.returns) + memory +
					   rest->far_count * sizeof(*stack.far))
		return TRACE_PARTIAL_UNREADABLE;
	stack.bytes = (const uint8_t *)(stack.returns + rest->return_count);
	stack.far = (const void *)(stack.bytes + memory);
	prefetch_innermost(&stack);
	partial = walk_from(rest->registers, &stack, code, frames);
	if (partial == TRACE_WHOLE || !rest->at_breakpoint)
		return partial;

	/* The probed instruction had not run yet after all. */
	earlier = rest->registers;
	earlier.value[UNWIND_REG_PC] -= BREAKPOINT_PC_ADVANCE;
	frames->count = known;
	return walk_from(earlier, &stack, code, frames);
}
