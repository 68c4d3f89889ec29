/* The figures of a heap that was not seen whole, and their errors. */
#include "base/alloc.h"
#include "modes/memory/block_state.h"
#include "modes/memory/heap.h"

#include <math.h>

/* With a standard error above this, the scale is told to be rough. */
#define ROUGH 0.25
/* If no event is seen, then fewer than this many were to be expected, with 95% confidence. */
#define RULE_OF_THREE 3
/*
 * If a block is gone although its address is in use and looks the same, then its like keep taking
 * that place. They are taken to do so at least this many times, each with a chance to be caught.
 */
#define FREES_IF_REUSED 3

/* A site's blocks that are not known to be free, in scaled bytes. */
struct holdings {
	struct survival_curve *curve; /* NULL unless some of its survivors were caught */
	double watched, survivors;
	double young;		   /* of the survivors, those that are to be freed, but not yet */
	double unchanged, changed; /* of the survivors */
	double count, seen;	   /* of all, in blocks and without scaling */
	double variance;
	bool hides_frees;
};

static double scaled(const struct scale *scale, struct weighted sum)
{
	return scale->seen * sum.seen + scale->weighted * sum.weighted;
}

static double add_block(struct holdings *holdings, const struct block *block,
			const struct scale *scale)
{
	double weight = scaled(scale, (struct weighted){ 1, block->weight });
	double size = (double)block->size;

	holdings->count += weight;
	holdings->seen += size;
	holdings->variance += size * size * weight * (weight - 1);
	holdings->hides_frees |= !allocator_shows_frees(block->allocator);
	return size * weight;
}

static void add_survivor(struct holdings *holdings, const struct block *block,
			 const struct scale *scale, double age)
{
	double bytes = add_block(holdings, block, scale);

	holdings->survivors += bytes;
	holdings->changed += block->state == CONTENT_CHANGED ? bytes : 0;
	holdings->unchanged += block->state == CONTENT_UNCHANGED ? bytes : 0;
	if (holdings->curve)
		holdings->young +=
			bytes * (survival_at(holdings->curve, age) - holdings->curve->lasting);
}

/* The survivors' live bytes. `doubt` gets how far that may be off for frees that were not seen. */
static double live_survivors(const struct holdings *holdings, const struct heap_site *site,
			     const struct scale *scale, double *doubt)
{
	const struct survival_curve *curve = holdings->curve;
	double live = holdings->survivors;

	*doubt = 0;
	if (curve) {
		live = holdings->young +
		       (curve->lasting + curve->brief) * scaled(scale, site->survivor_bytes);
		if (curve->trusts_content)
			live = fmax(live, holdings->unchanged);
		live = fmin(live, holdings->survivors);
		*doubt = fmax(holdings->survivors - live, live / sqrt(site->survival->catches));
	} else if (site->survival) {
		double share = RULE_OF_THREE / (scale->free_chance * site->survival->count);
		double sure = holdings->unchanged;

		/* A block's own bytes are held either way, but not those that it stands for. */
		*doubt = (live - sure) * fmin(share, 1) +
			 fmax(sure - holdings->seen, 0) * fmin(share / FREES_IF_REUSED, 1);
		if (holdings->hides_frees)
			*doubt = fmax(*doubt, holdings->changed);
	}
	return live;
}

static void estimate_site(struct site *site, const struct heap_site *own,
			  const struct holdings *holdings, const struct scale *scale,
			  uint32_t samples)
{
	double allocated = scaled(scale, own->bytes), all = holdings->watched + holdings->survivors;
	double doubt, live = holdings->watched + live_survivors(holdings, own, scale, &doubt);
	double share = all ? live / all : 0, spread = 0, unseen;

	/* How much the samples differ from each other, as a share of their sum. */
	if (own->bytes.weighted)
		spread = samples < 2 ? 1
				     : sqrt(fmax(own->bytes_squared / pow(own->bytes.weighted, 2) -
							 1.0 / samples,
						 0));
	spread = hypot(spread, scale->error);
	unseen = share * (all - holdings->seen);
	site->is_estimate = true;
	site->allocated_bytes = llround(allocated);
	site->allocations = llround(scaled(scale, own->count));
	site->allocated_variance = pow(spread * (allocated - own->bytes.seen), 2);
	/* If all is live, the two are one sum in two orders, and must not be rounded apart. */
	site->live_bytes = llround(fabs(live - allocated) < 1 ? allocated : live);
	site->live_count = llround(share * holdings->count);
	site->variance =
		fmax(share * holdings->variance, pow(spread * unseen, 2)) + pow(doubt / 2, 2);
}

static void set_flags(struct account *account, const struct scale *scale)
{
	struct weighted count = { 0 };

	account->flags &= ~(TRACE_ACCOUNT_ROUGH | TRACE_ACCOUNT_UNSEEN);
	vec_foreach(site, &account->heap->sites) {
		count.seen += site->count.seen;
		count.weighted += site->count.weighted;
	}
	if (count.seen)
		account->sampled_share = count.seen / scaled(scale, count);
	if (scale->is_exact)
		return;
	account->flags |= TRACE_ACCOUNT_SAMPLED;
	if (!account->heap->scaling.open.wall_ns)
		account->flags |= TRACE_ACCOUNT_UNSEEN;
	else if (scale->error > ROUGH && account->heap->sites.count)
		account->flags |= TRACE_ACCOUNT_ROUGH;
}

void heap_estimate(struct account *account, uint64_t now_ns)
{
	double now = heap_seconds(account, account->end_ns ?: now_ns);
	AUTO_FREE struct holdings *holdings = NULL;
	const struct heap *heap = account->heap;
	struct scale scale;

	if (!heap)
		return;
	scale = scaling_result(&heap->scaling);
	set_flags(account, &scale);
	if (!heap->sites.count || (scale.is_exact && !heap->has_had_survivors))
		return;
	holdings = xcalloc(heap->sites.count, sizeof(*holdings));
	for (size_t i = 0; i < heap->sites.count; i++) {
		const struct survival *survival = heap->sites.items[i].survival;

		if (!survival || !survival->caught_count)
			continue;
		holdings[i].curve = xmalloc(sizeof(*holdings[i].curve));
		survival_estimate(survival, scale.free_chance, scale.gap_seconds, now,
				  holdings[i].curve);
	}
	idmap_foreach(entry, &heap->watched) {
		const struct block *block = entry->pointer;
		struct block counted = *block;

		/* Those that it stands for are older, and may well have been freed. */
		if (now - heap_seconds(account, block->born_ns) < scale.gap_seconds &&
		    (holdings[block->site].curve || !heap->sites.items[block->site].survival))
			counted.weight = 0;
		holdings[block->site].watched +=
			add_block(&holdings[block->site], &counted, &scale);
	}
	idmap_foreach(entry, &heap->survivors) {
		const struct block *block = entry->pointer;

		add_survivor(&holdings[block->site], block, &scale,
			     now - heap_seconds(account, block->born_ns));
	}
	for (size_t i = 0; i < heap->sites.count; i++) {
		if (account->sites.items[i].source == TRACE_MEMORY_HEAP)
			estimate_site(&account->sites.items[i], &heap->sites.items[i], &holdings[i],
				      &scale, heap->epoch_samples);
		free(holdings[i].curve);
	}
}
