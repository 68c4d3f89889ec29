#include "analysis/sampling/tracer_overhead.h"

#include "analysis/kernel_functions.h"

/*
 * The instruction at which a program resumes may also be hot by itself, as the head of a loop can
 * be. It is taken to be the program's own if it has many more samples in user space than in traps,
 * and also more than half as many as the traps just before it, where some CPUs have nearly all.
 */
#define MAX_USER_SAMPLES_PER_TRAP_SAMPLE 8

/* Few instructions are longer. */
#define MAX_SKID_BYTES 8

#define ROLES_KNOWN (1u << 31)

/* What has been seen with one frame as the innermost in user space. */
struct overhead_instruction {
	uint64_t trap_samples, user_samples;
	bool makes_probe_system_call;
};

/* The inner end of a stack. */
struct stack_top {
	uint32_t user_frame; /* the innermost, or 0 if it stands for no single instruction */
	uint32_t roles;	     /* of all the kernel's frames */
	bool in_kernel, in_trampoline;
};

void tracer_overhead_clear(struct tracer_overhead *overhead)
{
	vec_free(&overhead->roles);
	vec_free(&overhead->instructions);
	idmap_clear(&overhead->frames);
}

static uint32_t roles_of(struct tracer_overhead *overhead, uint32_t frame)
{
	vec_extend(&overhead->roles, (size_t)frame + 1);
	if (!overhead->roles.items[frame])
		overhead->roles.items[frame] =
			ROLES_KNOWN |
			kernel_function_roles(trace_frame_name(overhead->source->reader, frame));
	return overhead->roles.items[frame];
}

static struct stack_top find_top(struct tracer_overhead *overhead, uint32_t stack)
{
	const struct trace_reader *reader = overhead->source->reader;
	struct stack_top top = { 0 };

	for (const struct trace_stack *node = trace_stack(reader, stack); node->depth;
	     node = trace_stack(reader, node->parent)) {
		const struct trace_object *object =
			trace_function_object(reader, trace_frame(reader, node->frame)->function);

		if (object->kind != TRACE_OBJECT_KERNEL) {
			top.user_frame = object->kind == TRACE_OBJECT_SCRIPT ? 0 : node->frame;
			top.in_trampoline = is_probe_trampoline(object->path);
			break;
		}
		top.in_kernel = true;
		top.roles |= roles_of(overhead, node->frame);
	}
	return top;
}

/* The key of the place that is so many bytes before a frame's. */
static uint64_t place_before(const struct tracer_overhead *overhead, uint32_t id, uint32_t bytes)
{
	const struct trace_reader *reader = overhead->source->reader;
	const struct trace_frame *frame = trace_frame(reader, id);

	return idmap_pair(trace_function(reader, frame->function)->object, frame->offset - bytes);
}

void tracer_overhead_observe(struct tracer_overhead *overhead, uint32_t stack, uint64_t count)
{
	struct stack_top top = find_top(overhead, stack);
	struct overhead_instruction *instruction;

	if (!top.user_frame)
		return;
	vec_extend(&overhead->instructions, (size_t)top.user_frame + 1);
	instruction = &overhead->instructions.items[top.user_frame];
	idmap_set(&overhead->frames, place_before(overhead, top.user_frame, 0), top.user_frame);
	if (!top.in_kernel)
		instruction->user_samples += count;
	if (top.roles & (KERNEL_PROBE_TRAP | KERNEL_PROBE_SYSTEM_CALL)) {
		instruction->trap_samples += count;
		overhead->has_traps = true;
	}
	if (top.roles & KERNEL_PROBE_SYSTEM_CALL)
		instruction->makes_probe_system_call = true;
}

/* The samples in traps at that instruction or, failing those, at the one before it. */
static uint64_t traps_leading_to(const struct tracer_overhead *overhead, uint32_t frame)
{
	uint64_t own = overhead->instructions.items[frame].trap_samples;

	for (uint32_t bytes = 1; !own && bytes <= MAX_SKID_BYTES; bytes++) {
		uint32_t before =
			idmap_get(&overhead->frames, place_before(overhead, frame, bytes));

		if (before)
			return overhead->instructions.items[before].trap_samples;
	}
	return own;
}

/* Those at the probe, past its breakpoint and where the program resumes, if that is close by. */
static uint64_t traps_nearby(const struct tracer_overhead *overhead, uint32_t frame)
{
	uint64_t sum = 0;

	for (uint32_t bytes = 0; bytes <= 2 * MAX_SKID_BYTES; bytes++) {
		uint32_t near = idmap_get(&overhead->frames, place_before(overhead, frame, bytes));

		sum += overhead->instructions.items[near].trap_samples;
	}
	return sum;
}

/* For a stack in which no frame names the tracer. */
static bool belongs_to_trap(const struct tracer_overhead *overhead, struct stack_top top)
{
	const struct overhead_instruction *instruction =
		&overhead->instructions.items[top.user_frame];

	if (!top.in_kernel) {
		uint64_t traps = traps_leading_to(overhead, top.user_frame);

		return traps &&
		       (instruction->user_samples / MAX_USER_SAMPLES_PER_TRAP_SAMPLE <= traps ||
			instruction->user_samples <= traps_nearby(overhead, top.user_frame) / 2);
	}
	if (!instruction->trap_samples)
		return false;
	/* An interrupt or a page fault would have happened without the probe too. */
	if (top.roles & KERNEL_INTERRUPT_ENTRY)
		return false;
	/* A probed `ret` can follow a system call of the program's own. */
	if (top.roles & KERNEL_SYSTEM_CALL_ENTRY)
		return instruction->makes_probe_system_call;
	/* The kernel's unwinder has stopped short of the entry, as it does in BPF programs. */
	return true;
}

bool tracer_overhead_includes(struct tracer_overhead *overhead, uint32_t stack)
{
	struct stack_top top;

	if (overhead->source->selection->frames.raw)
		return false;
	top = find_top(overhead, stack);
	if (top.in_trampoline || (top.roles & (KERNEL_PROBE_TRAP | KERNEL_PROBE_SYSTEM_CALL)))
		return true;
	if ((top.roles & KERNEL_PROBE_UPKEEP) &&
	    (trace_reader_modes(overhead->source->reader) & UPROBE_MODES))
		return true;
	return overhead->has_traps && top.user_frame &&
	       top.user_frame < overhead->instructions.count && belongs_to_trap(overhead, top);
}
