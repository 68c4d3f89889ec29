#include "stacks/resolver.h"

#include "base/alloc.h"
#include "base/hash.h"
#include "stacks/interleave.h"
#include "stacks/place.h"
#include "target/moved_text.h"

#define PROCESS_SLOTS 16
#define REGION_SLOTS 64
#define RULE_SLOTS 2048

struct seen_process {
	struct space_span span;
	bool has_shipped;
};

/* The arrays are direct-mapped caches, which spare most stacks every lock. */
struct resolver {
	struct stack_sources sources;
	struct seen_process processes[PROCESS_SLOTS];
	uint64_t wanted_regions[REGION_SLOTS];
	struct {
		uint64_t place;
		struct unwind_rule rule;
	} rules[RULE_SLOTS];

	/* Of the stack at hand. */
	const struct space_span *span;
	const struct mapping *mapping; /* the last that was found */
	struct mapping moved;	       /* what that points to, if it may be a copy */
	uint64_t time_ns;
	uint64_t stand_in;
	bool must_wait;
	struct walk_frames user;
	mixed_list mixed;
	VEC(uint64_t) words; /* a struct resolved_stack */
};

struct resolver *resolver_new(const struct stack_sources *sources)
{
	struct resolver *resolver = xcalloc(1, sizeof(*resolver));

	resolver->sources = *sources;
	return resolver;
}

void resolver_free(struct resolver *resolver)
{
	vec_free(&resolver->mixed);
	vec_free(&resolver->words);
	free(resolver);
}

static void let_go(const struct resolver *resolver, struct seen_process *seen)
{
	if (seen->has_shipped && seen->span.process) {
		kernel_tables_want_process(resolver->sources.tables, seen->span.process->pid);
		runtimes_consider(resolver->sources.runtimes, seen->span.process->pid);
	}
	seen->has_shipped = false;
	space_span_release(&seen->span);
}

void resolver_rest(struct resolver *resolver)
{
	for (size_t i = 0; i < PROCESS_SLOTS; i++)
		let_go(resolver, &resolver->processes[i]);
	memset(resolver->wanted_regions, 0, sizeof(resolver->wanted_regions));
}

static struct seen_process *find_process(struct resolver *resolver, pid_t pid, uint64_t time_ns)
{
	struct seen_process *seen = &resolver->processes[(uint32_t)pid % PROCESS_SLOTS];
	struct space_span *span = &seen->span;

	if (!span->process || span->process->pid != pid || time_ns < span->from_ns ||
	    time_ns >= span->until_ns) {
		let_go(resolver, seen);
		space_history_find(resolver->sources.spaces, pid, time_ns, span);
	}
	return seen;
}

/* Most frames are in the same file as their neighbour. */
static const struct mapping *find_mapping(struct resolver *resolver, uint64_t address)
{
	const struct mapping *found = resolver->mapping;
	struct address_space *space = resolver->span->space;

	if (!space || (found && address - found->start < found->end - found->start))
		return found;
	found = resolver->mapping = address_space_find(space, address);
	if (!found || !found->may_be_copy || !space->moved)
		return found;
	if (!moved_text_compare(space, resolver->span->process, address, resolver->time_ns)) {
		resolver->must_wait = true;
		return resolver->mapping = NULL;
	}
	resolver->moved = moved_text_part(space->moved, found, address);
	return resolver->mapping = &resolver->moved;
}

static void give_to_kernel(struct resolver *resolver, struct mapped_file *file,
			   struct unwind_table *table, uint64_t offset)
{
	uint64_t region = place_key(file, offset / KERNEL_TABLES_REGION);
	uint64_t *slot = &resolver->wanted_regions[hash_u64(region) % REGION_SLOTS];
	void *symbols;

	if (*slot == region)
		return;
	*slot = region;
	kernel_tables_want_code(resolver->sources.tables, file, table, offset);
	/* They are needed next. */
	mapped_file_try_part(file, &symbols_part, &symbols);
}

static bool find_code(void *context, uint64_t address, struct unwind_table **table,
		      uint64_t *offset)
{
	struct resolver *resolver = context;
	const struct mapping *mapping = find_mapping(resolver, address);
	void *part = NULL;

	if (!mapping || mapping->kind == MAPPING_PROBES)
		return false;
	if (mapping->file &&
	    mapped_file_try_part(mapping->file, &unwind_table_part, &part) == -EINPROGRESS) {
		resolver->must_wait = true;
		return false;
	}
	*offset = address - mapping->start + mapping->offset;
	*table = part;
	if (part)
		give_to_kernel(resolver, mapping->file, part, *offset);
	return true;
}

/* For the place that find_code() has just found. */
static struct unwind_rule find_rule(void *context, struct unwind_table *table, uint64_t offset)
{
	struct resolver *resolver = context;
	uint64_t place = place_key(resolver->mapping->file, MIN(offset, PLACE_MAX_OFFSET));
	size_t slot = hash_u64(place) % RULE_SLOTS;

	if (resolver->rules[slot].place != place) {
		resolver->rules[slot].place = place;
		resolver->rules[slot].rule = unwind_table_find(table, offset);
	}
	return resolver->rules[slot].rule;
}

static uint64_t find_stand_in(void *context)
{
	const struct resolver *resolver = context;

	return resolver->mapping->is_shared ? resolver->stand_in : 0;
}

/* A return address belongs to the call before it. */
static uint64_t instruction_of(uint64_t address)
{
	return address & STACK_INTERRUPTED ? address & ~STACK_INTERRUPTED : address - 1;
}

/* Takes the kernel's frames for as long as its tables were of the code that was there. */
static bool take_walked(struct resolver *resolver, const struct event_stack *stack,
			const __u64 *addresses)
{
	struct walk_frames *user = &resolver->user;

	for (user->count = 0; user->count < stack->user_count;) {
		uint64_t address = addresses[user->count];
		const struct mapping *mapping = find_mapping(resolver, instruction_of(address));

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
static bool is_elf(struct resolver *resolver, struct mapped_file *file)
{
	void *symbols;

	if (mapped_file_part_state(file, &unwind_table_part) != PART_FAILED)
		return true;
	resolver->must_wait |= mapped_file_try_part(file, &symbols_part, &symbols) == -EINPROGRESS;
	return symbols;
}

static uint64_t native_frame(struct resolver *resolver, uint64_t address, uint64_t time_ns)
{
	const struct mapping *mapping =
		find_mapping(resolver, address) ?: find_mapping(resolver, address - 1);
	uint64_t bare = (uint64_t)FRAME_ADDRESS << FRAME_KIND_SHIFT | address, offset;

	if (!mapping)
		return bare;
	offset = address - mapping->start + mapping->offset;
	if (mapping->file && offset <= PLACE_MAX_OFFSET && is_elf(resolver, mapping->file))
		return place_key(mapping->file, offset);
	if (mapping->kind != MAPPING_PROBES && !jit_file_catch_up(resolver->span->jit, time_ns))
		resolver->must_wait = true;
	return bare;
}

/* Whoever has asked for one gets its names. */
static bool has_perf_map(struct resolver *resolver, uint64_t time_ns)
{
	struct jit_file *file = resolver->span->jit;

	if (!file)
		return false;
	resolver->must_wait |= !jit_file_catch_up(file, time_ns);
	return jit_file_exists(file);
}

static bool is_generated(struct resolver *resolver, uint64_t address)
{
	const struct mapping *mapping = find_mapping(resolver, address);

	return mapping && mapping->kind == MAPPING_ANONYMOUS;
}

static void add_user_frames(struct resolver *resolver, const struct interpreted *interpreted,
			    uint64_t time_ns)
{
	bool only_files = interpreted->stack.frame_count &&
			  runtimes_replace_generated_frames(interpreted->stack.kind);

	interleave(&resolver->user, interpreted, &resolver->mixed);
	vec_foreach(frame, &resolver->mixed) {
		if (frame->interpreted) {
			struct runtime_frame own = interpreted->frames[frame->index];

			vec_push(&resolver->words,
				 (uint64_t)FRAME_INTERPRETED << FRAME_KIND_SHIFT | own.place);
			vec_push(&resolver->words, own.code);
		} else {
			uint64_t address = instruction_of(resolver->user.addresses[frame->index]);

			if (!only_files || !is_generated(resolver, address))
				vec_push(&resolver->words,
					 native_frame(resolver, address, time_ns));
		}
	}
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

const struct resolved_stack *resolver_run(struct resolver *resolver, uint64_t time_ns,
					  const struct event_stack *stack, size_t size)
{
	static const struct resolved_stack unreadable = { .partial = TRACE_PARTIAL_UNREADABLE };
	const size_t head_words = sizeof(unreadable) / sizeof(uint64_t);
	const __u64 *kernel = (const __u64 *)(stack + 1), *user;
	size_t used = walked_size(stack, size);
	struct resolved_stack *resolved;
	struct interpreted interpreted;
	enum trace_partial partial;
	struct seen_process *seen;

	if (!used)
		return &unreadable;
	seen = find_process(resolver, stack->pid, time_ns);
	resolver->span = &seen->span;
	resolver->mapping = NULL;
	resolver->time_ns = time_ns;
	resolver->must_wait = false;
	user = kernel + stack->kernel_count;
	interpreted = interpreted_open(user + stack->user_count, stack->runtime_size,
				       stack->user_count, &resolver->user);
	if (!take_walked(resolver, stack, user)) {
		partial = TRACE_PARTIAL_REMAPPED;
	} else if (stack->end == STACK_SHIPPED) {
		const struct walk_code code = { .find = find_code,
						.rule = find_rule,
						.stand_in = find_stand_in,
						.context = resolver,
						.bridges = interpreted.bridges };

		resolver->stand_in = runtime_stand_in(interpreted.stack.evaluator);
		partial = walk_finish((const void *)((const char *)stack + used), size - used,
				      &code, &resolver->user);
		seen->has_shipped = true;
	} else {
		partial = partial_of(stack->end);
	}

	if (interpreted_replaces_frames(&interpreted) && has_perf_map(resolver, time_ns))
		interpreted.stack = (struct runtime_stack){ 0 };

	vec_reserve(&resolver->words, head_words + stack->kernel_count);
	memcpy(resolver->words.items + head_words, kernel, stack->kernel_count * sizeof(*kernel));
	resolver->words.count = head_words + stack->kernel_count;
	interpreted.native_is_partial = partial;
	add_user_frames(resolver, &interpreted, time_ns);
	resolved = (struct resolved_stack *)resolver->words.items;
	*resolved =
		(struct resolved_stack){ .pid = stack->pid,
					 .word_count = resolver->words.count - head_words,
					 .kernel_count = stack->kernel_count,
					 .partial = partial ?: partial_of(interpreted.stack.end),
					 .runtime = interpreted.stack.kind };
	return resolver->must_wait ? NULL : resolved;
}
