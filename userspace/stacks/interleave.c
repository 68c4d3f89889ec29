#include "stacks/interleave.h"

/* More than this between two frames is a jump to another stack, such as a signal handler's. */
#define FRAME_SIZE_MAX (4 << 20)
#define ANOTHER_STACK SIZE_MAX

/* They start at the first multiple of 8 after `used` bytes. */
static const struct stack_bridges *find_bridges(const void *data, size_t size, size_t used)
{
	const size_t start = (used + 7) & ~7UL, head = offsetof(struct stack_bridges, items);
	const struct stack_bridges *bridges;

	if (size < start + head)
		return NULL;
	bridges = (const void *)((const char *)data + start);
	if (bridges->count >
	    MIN(STACK_MAX_BRIDGES, (size - start - head) / sizeof(*bridges->items)))
		return NULL;
	return bridges;
}

struct interpreted interpreted_open(const void *data, size_t size, size_t walked,
				    struct walk_frames *native)
{
	const struct runtime_stack *stack = data;
	const struct runtime_frame *frames;
	size_t used;

	if (size < sizeof(*stack) || stack->kind >= RUNTIME_COUNT || walked > STACK_MAX_USER)
		return (struct interpreted){ 0 };
	used = sizeof(*stack) + stack->frame_count * sizeof(*frames) + walked * sizeof(uint32_t);
	if (size < used)
		return (struct interpreted){ 0 };
	frames = (const struct runtime_frame *)(stack + 1);
	memcpy(native->stack_pointers, frames + stack->frame_count, walked * sizeof(uint32_t));
	return (struct interpreted){ *stack, frames, find_bridges(data, size, used), false };
}

/* The outermost of the first `count` native frames that holds the address; `count` if none does. */
static size_t find_holder(const struct walk_frames *native, size_t count, uint32_t address)
{
	for (size_t i = count; i-- > 0;) {
		uint32_t low = native->stack_pointers[i];
		uint32_t size = i + 1 < native->count ? native->stack_pointers[i + 1] - low : 0;

		if (address == low || (size <= FRAME_SIZE_MAX && address - low < size))
			return i;
	}
	return count;
}

static bool is_marker(const struct runtime_frame *frame)
{
	return frame->code < RUNTIME_UNNAMED;
}

static bool replaces_frame(const struct runtime_frame *frame)
{
	return frame->code == RUNTIME_MACHINE_FRAME || frame->code == RUNTIME_CALLER_FRAME;
}

bool interpreted_replaces_frames(const struct interpreted *interpreted)
{
	size_t count = interpreted->stack.frame_count;

	return count && replaces_frame(&interpreted->frames[count - 1]);
}

static bool is_evaluator(const struct walk_frames *native, size_t index,
			 const struct interpreted *interpreted)
{
	return (native->addresses[index] & ~STACK_INTERRUPTED) -
		       interpreted->stack.evaluator.start <
	       interpreted->stack.evaluator.size;
}

/*
 * How many more of the evaluator's frames than calls of it there are at the outer end. Whole stacks
 * are paired from there, since at the inner end a call may be half made. Others have no choice.
 */
static long count_surplus(const struct walk_frames *native, const struct interpreted *interpreted)
{
	long surplus = 0;

	if (!interpreted->stack.evaluator.size ||
	    (!interpreted->native_is_partial && interpreted->stack.end == STACK_WHOLE))
		return 0;
	for (size_t i = 0; i < native->count; i++)
		surplus += is_evaluator(native, i, interpreted);
	for (size_t i = 0; i < interpreted->stack.frame_count; i++)
		surplus -= interpreted->frames[i].code == RUNTIME_EVALUATOR_CALL;
	return surplus;
}

/* Like find_holder(), for the next call of the evaluator. It uses up the surplus. */
static size_t find_evaluator(const struct walk_frames *native, size_t count,
			     const struct interpreted *interpreted, long *surplus)
{
	if (*surplus < 0) {
		++*surplus;
		return count;
	}
	for (size_t i = count; i-- > 0;) {
		if (!is_evaluator(native, i, interpreted))
			continue;
		if (!*surplus)
			return i;
		--*surplus;
	}
	/* It is being entered, or is in its cold part. It is not the caller of the whole stack. */
	return count == native->count ? 0 : count;
}

/* Like find_holder(), for the callee of the frame that holds the address; or ANOTHER_STACK. */
static size_t find_callee(const struct walk_frames *native, size_t count,
			  const struct interpreted *interpreted, uint32_t address)
{
	size_t caller = find_holder(native, native->count, address);

	if (caller == native->count)
		return interpreted->native_is_partial ? count : ANOTHER_STACK;
	return MIN(count, caller ? caller - 1 : 0);
}

void interleave(const struct walk_frames *native, const struct interpreted *interpreted,
		mixed_list *out)
{
	bool cut = interpreted->stack.end != STACK_WHOLE, placed = false;
	long surplus = count_surplus(native, interpreted);
	size_t left = native->count;

	out->count = 0;
	for (size_t i = interpreted->stack.frame_count; i-- > 0;) {
		const struct runtime_frame *frame = &interpreted->frames[i];
		size_t holder;

		/* Frames whose boundary was not reached have no known place. */
		if (!is_marker(frame)) {
			if (placed)
				vec_push(out, { true, i });
			continue;
		}
		/* With no holder, it is further out than a partial native stack reaches. */
		if (frame->code == RUNTIME_EVALUATOR_CALL)
			holder = find_evaluator(native, left, interpreted, &surplus);
		else if (frame->code == RUNTIME_CALLEE_BOUNDARY)
			holder = find_callee(native, left, interpreted, frame->place);
		else if (frame->code == RUNTIME_LAST_BOUNDARY)
			holder = 0;
		else
			holder = find_holder(native, left, frame->place);
		if (holder == ANOTHER_STACK)
			break;
		if (replaces_frame(frame) && holder < left) {
			while (left > holder + 1 && (placed || !cut))
				vec_push(out, { false, --left });
			left = holder + (frame->code == RUNTIME_CALLER_FRAME && !holder);
		} else if (cut && !placed) {
			left = holder;
		} else {
			while (left > holder)
				vec_push(out, { false, --left });
		}
		placed = true;
	}
	while (left)
		vec_push(out, { false, --left });
}
