#include "stacks/stacks.h"

#include "stacks/place.h"
#include "target/moved_text.h"

struct mapped_file *stacks_file_of(const struct address_space *space, uint64_t place)
{
	for (; space; space = moved_text_result(space->moved)) {
		for (size_t i = 0; i < space->count; i++) {
			struct mapped_file *file = space->mappings[i].file;

			if (file && place_key(file, place & PLACE_MAX_OFFSET) == place)
				return file;
		}
	}
	return NULL;
}

/* These two are false if the code is not in the span after all: it has been replaced since. */

static bool add_new_place(struct stacks *stacks, const struct address_space *space, uint64_t place,
			  bool is_deep)
{
	struct mapped_file *file = stacks_file_of(space, place);

	if (file)
		namer_add_place(stacks->namer, file, place & PLACE_MAX_OFFSET, is_deep,
				&stacks->frames);
	return file;
}

bool stacks_add_address(struct stacks *stacks, const struct space_span *span, uint64_t address)
{
	const struct mapping *mapping = address_space_find(span->space, address)
						?: address_space_find(span->space, address - 1);
	AUTO_FREE char *name = NULL;

	if (!mapping)
		return false;
	if (mapping->kind != MAPPING_PROBES)
		name = jit_file_find(span->jit, address);
	namer_add_address(stacks->namer, mapping, address, name, &stacks->frames);
	return true;
}

/* False if it has had to leave out the callers of some frame. */
static bool add_user_frames(struct stacks *stacks, const struct resolved_stack *stack,
			    uint64_t time_ns)
{
	CLEANUP(space_span_release) struct space_span span = { 0 };
	bool is_deep = stack->word_count > TRACE_MAX_DEPTH / LINES_MAX_INLINE, whole = true;

	for (size_t i = stack->kernel_count; i < stack->word_count; i++) {
		enum frame_kind kind = stack->words[i] >> FRAME_KIND_SHIFT;
		uint64_t value = stack->words[i] << 2 >> 2;

		if (kind == FRAME_PLACE &&
		    namer_add_known_place(stacks->namer, value, is_deep, &stacks->frames))
			continue;
		if (kind == FRAME_INTERPRETED) {
			struct runtime_frame frame = { stack->words[++i], value };

			runtimes_add_frames(stacks->sources.runtimes, stacks->writer,
					    stack->runtime, frame, &stacks->frames);
			continue;
		}
		if (!span.space)
			space_history_find(stacks->sources.spaces, stack->pid, time_ns, &span);
		if (!span.space ||
		    !(kind == FRAME_PLACE ? add_new_place(stacks, span.space, value, is_deep)
					  : stacks_add_address(stacks, &span, value))) {
			stacks->frames.count = 0;
			whole = false;
		}
	}
	return whole;
}

uint32_t stacks_define(struct stacks *stacks, const struct resolved_stack *stack, uint64_t time_ns)
{
	enum trace_partial partial = stack->partial;

	stacks->frames.count = 0;
	namer_begin(stacks->namer);
	if (!add_user_frames(stacks, stack, time_ns))
		partial = TRACE_PARTIAL_REMAPPED;
	for (size_t i = stack->kernel_count; i-- > 0;)
		namer_add_kernel(stacks->namer, stack->words[i] - (i > 0), &stacks->frames);
	return trace_define_stack(stacks->writer, stacks->frames.items, stacks->frames.count,
				  partial);
}

void stacks_clear(struct stacks *stacks)
{
	vec_free(&stacks->frames);
}
