#include "stacks/kept_stacks.h"

#include "stacks/place.h"

#define KEPT_FRAME (UINT64_C(1) << 63)
#define BYTES_PER_FRAME 512 /* of a kept definition with its names, roughly */

void kept_stacks_clear(struct kept_stacks *kept)
{
	idmap_foreach(entry, &kept->files)
		mapped_file_unref(entry->pointer);
	vec_foreach(frame, &kept->frames)
		kept_definition_free(*frame);
	intern_clear(&kept->keys);
	vec_free(&kept->stacks);
	vec_free(&kept->words);
	idmap_clear(&kept->files);
	vec_free(&kept->frames);
	idmap_clear(&kept->frame_indexes);
}

static size_t key_size(const struct resolved_stack *stack)
{
	return sizeof(*stack) + stack->word_count * sizeof(*stack->words);
}

uint32_t kept_stacks_find(const struct kept_stacks *kept, const struct resolved_stack *stack)
{
	return intern_find(&kept->keys, stack, key_size(stack));
}

struct mapped_file *kept_stacks_file(const struct kept_stacks *kept, uint64_t place)
{
	return idmap_get_pointer(&kept->files, place >> PLACE_OFFSET_BITS);
}

static bool keep_place(struct kept_stacks *kept, const struct address_space *space, uint64_t place)
{
	if (!kept_stacks_file(kept, place)) {
		struct mapped_file *file = stacks_file_of(space, place);

		if (!file)
			return false;
		idmap_set_pointer(&kept->files, place >> PLACE_OFFSET_BITS, mapped_file_ref(file));
	}
	vec_push(&kept->words, place);
	return true;
}

static void keep_named_frames(struct kept_stacks *kept, struct stacks *stacks)
{
	vec_foreach(frame, &stacks->frames) {
		uint64_t key = idmap_pair(trace_writer_generation(stacks->writer), *frame);

		if (!idmap_get(&kept->frame_indexes, key)) {
			vec_push(&kept->frames,
				 trace_keep_definition(stacks->writer, TRACE_DEF_FRAME, *frame));
			idmap_set(&kept->frame_indexes, key, kept->frames.count);
		}
		vec_push(&kept->words, KEPT_FRAME | (idmap_get(&kept->frame_indexes, key) - 1));
	}
}

uint32_t kept_stacks_add(struct kept_stacks *kept, struct stacks *stacks,
			 const struct resolved_stack *stack, uint64_t time_ns)
{
	CLEANUP(space_span_release) struct space_span span = { 0 };
	struct kept_stack added = { .first = kept->words.count, .partial = stack->partial };

	space_history_find(stacks->sources.spaces, stack->pid, time_ns, &span);
	namer_begin(stacks->namer);
	for (size_t i = stack->kernel_count; i < stack->word_count; i++) {
		enum frame_kind kind = stack->words[i] >> FRAME_KIND_SHIFT;
		uint64_t value = stack->words[i] << 2 >> 2;

		stacks->frames.count = 0;
		if (kind == FRAME_INTERPRETED) {
			runtimes_add_frames(stacks->sources.runtimes, stacks->writer,
					    stack->runtime,
					    (struct runtime_frame){ stack->words[++i], value },
					    &stacks->frames);
		} else if (kind == FRAME_PLACE
				   ? !keep_place(kept, span.space, value)
				   : !span.space || !stacks_add_address(stacks, &span, value)) {
			kept->words.count = added.first;
			added.partial = TRACE_PARTIAL_REMAPPED;
		}
		keep_named_frames(kept, stacks);
	}
	added.count = kept->words.count - added.first;
	vec_push(&kept->stacks, added);
	return intern_add(&kept->keys, stack, key_size(stack));
}

uint32_t kept_stacks_define(const struct kept_stacks *kept, struct stacks *stacks, uint32_t id)
{
	const struct kept_stack *stack;
	bool is_deep;

	if (!id)
		return 0;
	stack = &kept->stacks.items[id - 1];
	is_deep = stack->count > TRACE_MAX_DEPTH / LINES_MAX_INLINE;
	stacks->frames.count = 0;
	namer_begin(stacks->namer);
	for (size_t i = 0; i < stack->count; i++) {
		uint64_t word = kept->words.items[stack->first + i];

		if (word & KEPT_FRAME)
			vec_push(&stacks->frames,
				 trace_define_kept(stacks->writer,
						   kept->frames.items[word & ~KEPT_FRAME]));
		else if (!namer_add_known_place(stacks->namer, word, is_deep, &stacks->frames))
			namer_add_place(stacks->namer, kept_stacks_file(kept, word),
					word & PLACE_MAX_OFFSET, is_deep, &stacks->frames);
	}
	return trace_define_stack(stacks->writer, stacks->frames.items, stacks->frames.count,
				  stack->partial);
}

uint64_t kept_stacks_place(const struct kept_stacks *kept, uint32_t id, size_t depth)
{
	const struct kept_stack *stack = id ? &kept->stacks.items[id - 1] : NULL;
	uint64_t word;

	if (!stack || depth >= stack->count)
		return 0;
	word = kept->words.items[stack->first + stack->count - 1 - depth];
	return word & KEPT_FRAME ? 0 : word;
}

size_t kept_stacks_memory(const struct kept_stacks *kept)
{
	return intern_memory(&kept->keys) + kept->words.capacity * sizeof(*kept->words.items) +
	       kept->frames.count * BYTES_PER_FRAME;
}
