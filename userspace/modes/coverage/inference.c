#include "modes/coverage/inference.h"

#include "base/alloc.h"

/* Of silent blocks in a row. It also keeps an empty loop from implying itself. */
#define MAX_CHAIN 8
/* Each branch that loses its probe may make others needless. More passes find next to none. */
#define PASSES 3

struct plan {
	const struct code_block *blocks;
	struct site *sites;
	uint32_t *unwatched; /* for each block, the ways into it that no probe sees */
};

static bool is_near(size_t from, uint32_t to)
{
	int64_t distance = (int64_t)to - 1 - (int64_t)from;

	return distance == (int16_t)distance;
}

static bool is_passage(const struct code_block *block)
{
	return block->is_silent && !block->taken;
}

static bool implies_next(const struct plan *plan, size_t index)
{
	const struct code_block *block = &plan->blocks[index];

	if (!is_passage(block) || !is_near(index, block->next))
		return false;
	for (int length = 0; length < MAX_CHAIN && is_passage(block); length++)
		block = &plan->blocks[block->next - 1];
	return !is_passage(block);
}

static void count_ways_out(const struct plan *plan, size_t index, int change)
{
	const struct code_block *block = &plan->blocks[index];

	if (block->next)
		plan->unwatched[block->next - 1] += change;
	if (block->taken)
		plan->unwatched[block->taken - 1] += change;
}

static void watch_branch(const struct plan *plan, size_t index, bool watch)
{
	plan->sites[index].watches_branch = watch;
	count_ways_out(plan, index, watch ? -1 : 1);
}

static int probes_of(const struct plan *plan, size_t index)
{
	const struct site *site = &plan->sites[index];

	return site->watches_branch + (plan->unwatched[index] && !site_branch_suffices(site));
}

static int probes_around(const struct plan *plan, size_t index)
{
	size_t taken = plan->blocks[index].taken - 1;

	return probes_of(plan, index) + probes_of(plan, index + 1) +
	       (taken == index || taken == index + 1 ? 0 : probes_of(plan, taken));
}

static void drop_branch_if_needless(const struct plan *plan, size_t index)
{
	int with = probes_around(plan, index);

	watch_branch(plan, index, false);
	if (probes_around(plan, index) > with)
		watch_branch(plan, index, true);
}

static void watch_all_ways_out(const struct plan *plan, size_t index)
{
	const struct code_block *block = &plan->blocks[index];
	struct site *site = &plan->sites[index];

	if (implies_next(plan, index)) {
		site->implied = (int16_t)(block->next - 1 - index);
		return;
	}
	count_ways_out(plan, index, 1);
	if (!block->taken || block->next != index + 2 || !is_near(index, block->taken))
		return;
	site->branch = block->branch;
	site->condition = block->condition;
	site->taken = (int16_t)(block->taken - 1 - index);
	site->always_reaches_branch = block->is_silent || block->branch == block->probe;
	watch_branch(plan, index, true);
}

void inference_plan(const code_block_list *blocks, struct site *sites)
{
	AUTO_FREE uint32_t *unwatched = xcalloc(blocks->count, sizeof(*unwatched));
	const struct plan plan = { blocks->items, sites, unwatched };

	for (size_t i = 0; i < blocks->count; i++) {
		unwatched[i] += blocks->items[i].has_other_ways_in;
		watch_all_ways_out(&plan, i);
	}
	for (int pass = 0; pass < PASSES; pass++)
		for (size_t i = 0; i < blocks->count; i++)
			if (sites[i].watches_branch)
				drop_branch_if_needless(&plan, i);
	for (size_t i = 0; i < blocks->count; i++)
		sites[i].is_inferred = !unwatched[i];
}
