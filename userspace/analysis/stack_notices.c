#include "analysis/stack_notices.h"

#include "base/alloc.h"

void stack_notices_add(struct stack_notices *notices, const struct trace_notice *notice)
{
	if (notices->list.count < STACK_NOTICES_MAX &&
	    intern_string(&notices->paths, notice->object) > notices->list.count)
		vec_push(&notices->list, { .text = xstrdup(notice->text) });
}

/* The id of the path of the frame's file, or 0. `known` has that plus one, by object. */
static uint32_t path_of(const struct stack_notices *notices, const struct trace_reader *reader,
			uint32_t frame, id_list *known)
{
	uint32_t object = trace_function(reader, trace_frame(reader, frame)->function)->object;

	vec_extend(known, (size_t)object + 1);
	if (!known->items[object]) {
		const char *path = trace_object(reader, object)->path;

		known->items[object] = 1 + intern_find(&notices->paths, path, strlen(path));
	}
	return known->items[object] - 1;
}

void stack_notices_count(struct stack_notices *notices, const struct stack_tally *tally,
			 const struct trace_reader *reader)
{
	AUTO_VEC id_list known = { 0 }, last_stacks = { 0 };

	if (!notices->list.count)
		return;
	vec_extend(&last_stacks, notices->list.count);
	vec_foreach(notice, &notices->list)
		notice->stacks = 0;
	idmap_foreach(entry, &tally->by_stack) {
		for (const struct trace_stack *stack = trace_stack(reader, entry->key);
		     stack->depth; stack = trace_stack(reader, stack->parent)) {
			uint32_t path = path_of(notices, reader, stack->frame, &known);

			if (!path || last_stacks.items[path - 1] == entry->key)
				continue;
			last_stacks.items[path - 1] = entry->key;
			notices->list.items[path - 1].stacks += entry->value;
		}
	}
}

void stack_notices_clear(struct stack_notices *notices)
{
	vec_foreach(notice, &notices->list)
		free(notice->text);
	vec_free(&notices->list);
	intern_clear(&notices->paths);
}
