/*
 * The text is a run of numbers: how many stacks, frames and cells there are, and then for each
 * stack, in sorted order:
 *
 *	how many frames it shares with the one before; how many others it has, and those
 *	how many frames follow the one that has its self time
 *	its state, plus STATE_COUNT times its kind of wait
 *	its line, if the page has lines
 *	how many cells it has, and the thread, interval and weight of each
 */
#include "export/page_stacks.h"

#include "analysis/wait_kind.h"
#include "base/alloc.h"

#define STATE_COUNT (TRACE_RUNNABLE + 1)
#define FIRST_DIGIT '?'
#define BASE 32
/* A browser holds every frame of every stack, in four bytes each. */
#define FRAMES_MAX 12000000
#define FUNCTIONS_MAX 5000
#define FUNCTIONS_SHARE 8 /* their names may add an eighth to the budget */
#define NAME_OVERHEAD 48  /* bytes of JSON */

struct stack {
	size_t start; /* in `frames` */
	uint32_t length, after_self;
	uint32_t condition, line;
	uint32_t id; /* that its cells know it by */
	uint64_t weight;
};

struct cell {
	uint32_t stack, thread, slice;
	uint64_t weight;
};

struct page_stacks {
	struct page_names *names;
	bool has_roots, has_times;
	uint32_t root_count;
	id_list frames; /* symbols of `names` */
	VEC(struct stack) stacks;
	VEC(struct cell) cells;
};

struct page_stacks *page_stacks_new(struct page_names *names, bool has_roots)
{
	return xmemdup(&(struct page_stacks){ .names = names, .has_roots = has_roots },
		       sizeof(struct page_stacks));
}

void page_stacks_free(struct page_stacks *stacks)
{
	if (!stacks)
		return;
	vec_free(&stacks->frames);
	vec_free(&stacks->stacks);
	vec_free(&stacks->cells);
	free(stacks);
}

/* For one profile. */
struct adder {
	struct page_stacks *to;
	const struct profile *profile;
	struct sites sites;
	id_list symbols; /* by the profile's */
	frame_list frames;
	struct intern keys; /* a key's id, after `first`, is that of its stack */
	size_t first;
};

/* The entry's group of the selection's keys, else its process. */
static uint32_t roots_of(const struct adder *adder, const struct profile_entry *entry)
{
	struct grouping *groups = &adder->profile->source->groups;
	const char *name = process_of(adder->profile->reader, entry->thread)->name;

	if (groups->keys->count)
		return grouping_find_with_values(
			groups, entry->thread, profile_values(adder->profile, entry->named_values));
	return adder->to->has_roots
		       ? page_label(adder->to->names, *name ? name : "[unknown]", CALL_LABEL)
		       : 0;
}

static void add_roots(struct adder *adder, uint32_t roots)
{
	struct grouping *groups = &adder->profile->source->groups;
	struct page_stacks *to = adder->to;

	to->root_count = groups->keys->count ?: to->has_roots;
	if (!groups->keys->count && roots)
		vec_push(&to->frames, roots);
	for (size_t key = 0; key < groups->keys->count; key++) {
		AUTO_FREE char *title = grouping_title(groups, roots, key);

		vec_push(&to->frames, page_label(to->names, title, CALL_LABEL));
	}
}

static void add_stack(struct adder *adder, const struct profile_entry *entry, uint32_t roots)
{
	struct page_stacks *to = adder->to;
	struct stack stack = { .start = to->frames.count, .id = to->stacks.count };
	size_t self = profile_frames(adder->profile, entry, &adder->frames);

	add_roots(adder, roots);
	vec_foreach(frame, &adder->frames) {
		uint32_t *symbol = &adder->symbols.items[frame->symbol];

		*symbol = *symbol ?: page_symbol(to->names, adder->profile, frame);
		vec_push(&to->frames, *symbol);
	}
	stack.after_self = adder->frames.count - 1 - self;
	stack.line = page_line(to->names, adder->profile, &adder->frames.items[self]);
	if (entry->state != TRACE_RUNNING) {
		AUTO_FREE char *state = xasprintf("[%s]", trace_state_name(entry->state));

		vec_push(&to->frames, page_label(to->names, state, CALL_WAIT));
		stack.after_self++;
		stack.condition =
			(entry->state < STATE_COUNT ? entry->state : TRACE_SLEEPING) +
			STATE_COUNT * (1 + wait_kind_of(&adder->sites, profile_trace_stack(entry),
							entry->state));
	}
	stack.length = to->frames.count - stack.start;
	vec_push(&to->stacks, stack);
}

void page_stacks_add(struct page_stacks *stacks, const struct profile *profile, bool is_baseline)
{
	struct adder adder = {
		stacks, profile, { .source = profile->source }, .first = stacks->stacks.count
	};

	vec_extend(&adder.symbols, profile->symbols.count);
	vec_foreach(entry, &profile->entries) {
		const uint32_t key[] = { entry->node, entry->state, roots_of(&adder, entry) };
		struct cell cell = { .slice = entry->slice,
				     .weight = weight_sum(profile_weight(profile, entry)) };

		if (!cell.weight)
			continue;
		cell.stack = adder.first + intern_add(&adder.keys, key, sizeof(key)) - 1;
		if (cell.stack >= stacks->stacks.count)
			add_stack(&adder, entry, key[2]);
		cell.thread = is_baseline
				      ? 0
				      : page_thread(stacks->names, profile->reader, entry->thread);
		stacks->stacks.items[cell.stack].weight += cell.weight;
		stacks->has_times |= cell.slice != 0;
		vec_push(&stacks->cells, cell);
	}
	sites_clear(&adder.sites);
	vec_free(&adder.symbols);
	vec_free(&adder.frames);
	intern_clear(&adder.keys);
}

static uint32_t shared_frames(const uint32_t *frames, const struct stack *a, const struct stack *b)
{
	uint32_t count = 0;

	while (count < MIN(a->length, b->length) &&
	       frames[a->start + count] == frames[b->start + count])
		count++;
	return count;
}

static int compare_stacks(const void *left, const void *right, void *context)
{
	const struct stack *a = left, *b = right;
	const uint32_t *frames = context;
	uint32_t shared = shared_frames(frames, a, b);

	if (shared < MIN(a->length, b->length))
		return COMPARE(frames[a->start + shared], frames[b->start + shared]);
	return COMPARE(a->length, b->length) ?: COMPARE(a->condition, b->condition) ?: COMPARE(a->line, b->line);
}

static int compare_cells(const void *left, const void *right)
{
	const struct cell *a = left, *b = right;

	return COMPARE(a->stack, b->stack) ?: COMPARE(a->thread, b->thread) ?: COMPARE(a->slice, b->slice);
}

/* Sorts both, and makes one of those that are equal. */
static void settle(struct page_stacks *all)
{
	AUTO_FREE uint32_t *new_ids = xcalloc(all->stacks.count + 1, sizeof(*new_ids));
	struct stack *stacks = all->stacks.items;
	struct cell *cells = all->cells.items;
	size_t kept = 0;

	if (!all->stacks.count)
		return;
	qsort_r(stacks, all->stacks.count, sizeof(*stacks), compare_stacks, all->frames.items);
	vec_foreach(stack, &all->stacks) {
		uint32_t old_id = stack->id;

		if (kept && compare_stacks(&stacks[kept - 1], stack, all->frames.items) == 0)
			stacks[kept - 1].weight += stack->weight;
		else
			stacks[kept++] = *stack;
		new_ids[old_id] = stacks[kept - 1].id = kept - 1;
	}
	all->stacks.count = kept;
	vec_foreach(cell, &all->cells)
		cell->stack = new_ids[cell->stack];
	vec_sort(&all->cells, compare_cells);
	kept = 0;
	vec_foreach(cell, &all->cells) {
		if (kept && compare_cells(&cells[kept - 1], cell) == 0)
			cells[kept - 1].weight += cell->weight;
		else
			cells[kept++] = *cell;
	}
	all->cells.count = kept;
}

/* Sorted stacks that have their first `depth` frames in common. */
struct branch {
	size_t first, end;
	uint32_t depth;
};

static void cut(struct page_stacks *all, struct stack *stack, uint32_t kept, uint32_t merged)
{
	uint32_t *frames = all->frames.items + stack->start, has_state = stack->condition != 0;

	if (kept + has_state >= stack->length)
		return;
	frames[kept + has_state] = frames[stack->length - 1];
	frames[kept] = merged;
	stack->length = kept + 1 + has_state;
	stack->after_self = has_state;
	stack->line = 0;
}

/* Each branch of the call tree that is lighter than `least` becomes the frame `merged`. */
static void merge_light_branches(struct page_stacks *all, uint64_t least, uint32_t merged)
{
	AUTO_VEC VEC(struct branch) pending = { 0 };
	struct stack *stacks = all->stacks.items;

	vec_push(&pending, { 0, all->stacks.count, 0 });
	while (pending.count) {
		struct branch branch = pending.items[--pending.count];
		const uint32_t *frames = all->frames.items + branch.depth;

		while (branch.first < branch.end && stacks[branch.first].length == branch.depth)
			branch.first++;
		for (size_t end = branch.first; end < branch.end; branch.first = end) {
			uint64_t weight = 0;

			for (; end < branch.end &&
			       frames[stacks[end].start] == frames[stacks[branch.first].start];
			     end++)
				weight += stacks[end].weight;
			if (weight >= least || branch.depth < all->root_count)
				vec_push(&pending, { branch.first, end, branch.depth + 1 });
			else
				for (size_t i = branch.first; i < end; i++)
					cut(all, &stacks[i], branch.depth, merged);
		}
	}
	settle(all);
}

/* With no stream it only counts. */
struct encoder {
	FILE *stream;
	size_t size;
	struct idmap seen; /* symbols, while it counts */
};

static void put(struct encoder *encoder, uint64_t number)
{
	do {
		if (encoder->stream)
			putc_unlocked(FIRST_DIGIT + number % BASE + (number >= BASE ? BASE : 0),
				      encoder->stream);
		encoder->size++;
	} while (number /= BASE);
}

static void put_symbol(struct encoder *encoder, struct page_names *names, uint32_t symbol)
{
	if (encoder->stream) {
		put(encoder, page_symbol_index(names, symbol));
		return;
	}
	if (!idmap_get(&encoder->seen, symbol)) {
		idmap_set(&encoder->seen, symbol, encoder->seen.count + 1);
		encoder->size += strlen(page_symbol_name(names, symbol)) + NAME_OVERHEAD;
	}
	put(encoder, idmap_get(&encoder->seen, symbol));
}

static size_t count_frames(const struct page_stacks *all)
{
	size_t count = 0;

	vec_foreach(stack, &all->stacks)
		count += stack->length;
	return count;
}

static size_t encode(const struct page_stacks *all, FILE *stream)
{
	const struct cell *cell = all->cells.items, *end = cell;
	struct encoder encoder = { .stream = stream };

	put(&encoder, all->stacks.count);
	put(&encoder, count_frames(all));
	put(&encoder, all->cells.count);
	vec_foreach(stack, &all->stacks) {
		uint32_t shared =
			stack->id ? shared_frames(all->frames.items, stack - 1, stack) : 0;

		put(&encoder, shared);
		put(&encoder, stack->length - shared);
		for (uint32_t i = shared; i < stack->length; i++)
			put_symbol(&encoder, all->names, all->frames.items[stack->start + i]);
		put(&encoder, stack->after_self);
		put(&encoder, stack->condition);
		if (all->names->has_lines)
			put(&encoder,
			    stream ? page_line_index(all->names, stack->line, stack->weight)
				   : stack->line);
		while (end < all->cells.items + all->cells.count && end->stack == stack->id)
			end++;
		for (put(&encoder, end - cell); cell < end; cell++) {
			put(&encoder, cell->thread);
			put(&encoder, cell->slice);
			put(&encoder, cell->weight);
		}
	}
	idmap_clear(&encoder.seen);
	return encoder.size;
}

struct function_sum {
	uint32_t symbol, last_stack;
	uint64_t self, total;
};

static int compare_sums(const void *left, const void *right)
{
	const struct function_sum *a = left, *b = right;

	return COMPARE(b->self + b->total, a->self + a->total) ?: COMPARE(a->symbol, b->symbol);
}

/* While the stacks are whole, so that the page's table of functions stays exact. */
static void add_functions(const struct page_stacks *all, size_t budget, struct json_object *list)
{
	AUTO_VEC VEC(struct function_sum) sums = { 0 };
	size_t size = 0;

	vec_extend(&sums, all->names->symbols.count + 1);
	vec_foreach(stack, &all->stacks) {
		const uint32_t *frames = all->frames.items + stack->start;

		sums.items[frames[stack->length - 1 - stack->after_self]].self += stack->weight;
		for (uint32_t i = 0; i < stack->length; i++) {
			struct function_sum *sum = &sums.items[frames[i]];

			sum->total += sum->last_stack == stack->id + 1 ? 0 : stack->weight;
			sum->last_stack = stack->id + 1;
			sum->symbol = frames[i];
		}
	}
	vec_sort(&sums, compare_sums);
	for (size_t i = 0; i < MIN(sums.count, FUNCTIONS_MAX) && sums.items[i].total; i++) {
		size += strlen(page_symbol_name(all->names, sums.items[i].symbol)) + NAME_OVERHEAD;
		if (size > budget)
			break;
		json_add_number(list, NULL, page_symbol_index(all->names, sums.items[i].symbol));
		json_add_number(list, NULL, sums.items[i].self);
		json_add_number(list, NULL, sums.items[i].total);
	}
}

static bool fits(const struct page_stacks *all, size_t budget)
{
	return count_frames(all) <= FRAMES_MAX && encode(all, NULL) <= budget;
}

void page_stacks_write(struct page_stacks *stacks, size_t budget, struct json_object *metric,
		       FILE *stream)
{
	struct json_object *functions = json_add_array(metric, "functions");
	uint32_t merged = page_label(stacks->names, "[merged]", CALL_LABEL);
	uint64_t total = 0, least = UINT64_MAX, merged_weight = 0;

	settle(stacks);
	vec_foreach(stack, &stacks->stacks) {
		total += stack->weight;
		least = MIN(least, stack->weight);
	}
	if (!fits(stacks, budget)) {
		add_functions(stacks, budget / FUNCTIONS_SHARE, functions);
		do
			merge_light_branches(stacks, least += MIN(least, UINT64_MAX - least),
					     merged);
		while (least < total && !fits(stacks, budget));
	}
	vec_foreach(stack, &stacks->stacks)
		if (stacks->frames.items[stack->start + stack->length - 1 - stack->after_self] ==
		    merged)
			merged_weight += stack->weight;
	encode(stacks, stream);
	json_add_number(metric, "roots", stacks->root_count);
	json_add_bool(metric, "has_times", stacks->has_times);
	json_add_number(metric, "merged", merged_weight);
}
