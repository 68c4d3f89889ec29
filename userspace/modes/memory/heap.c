#include "modes/memory/heap.h"

#include "base/alloc.h"
#include "modes/memory/block_state.h"
#include "stacks/place.h"

/* A progress point is a call under which at most this share of the allocations was made. */
#define POINT_MOST_SHARE 0.02
#define POINT_EVIDENCE 1000 /* allocations, after which they are counted afresh */
#define POINT_DEPTH 12
#define POINTS_AT_ONCE 8
#define PROPOSAL_PERIOD 16 /* windows, after so many at the start */

static struct heap *heap_of(struct account *account)
{
	if (!account->heap)
		account->heap = xcalloc(1, sizeof(*account->heap));
	return account->heap;
}

static void book(struct account *account, const struct block *block, int64_t sign)
{
	struct site *site = &account->sites.items[block->site];

	if (site->is_estimate)
		return;
	site->live_bytes += sign * block->size;
	site->live_count += sign;
}

void heap_drop_block(struct account *account, struct idmap *blocks, uint64_t address)
{
	AUTO_FREE struct block *block = idmap_get_pointer(blocks, address);

	if (!block)
		return;
	book(account, block, -1);
	idmap_remove(blocks, address);
}

static void keep_block(struct account *account, uint64_t address, struct block *block)
{
	heap_drop_block(account, &account->heap->watched, address);
	heap_drop_block(account, &account->heap->survivors, address);
	idmap_set_pointer(&account->heap->watched, address, block);
	book(account, block, 1);
}

static void on_allocated(struct account *account, const struct event_block *event, size_t size,
			 enum watch watch)
{
	const struct event_header *header = &event->memory.header;
	struct block block = { .size = event->size,
			       .born_ns = header->time_ns,
			       .allocator = event->memory.type };
	struct heap *heap = account->heap;
	struct heap_site *own;
	struct site *site;

	block.site = account_site(account,
				  pipeline_resolved_stack(account->host->pipeline, header, size),
				  TRACE_MEMORY_HEAP, header->time_ns);
	vec_extend(&heap->sites, (size_t)block.site + 1);
	own = &heap->sites.items[block.site];
	site = &account->sites.items[block.site];
	site->allocated_bytes += block.size;
	site->allocations++;
	own->bytes.seen += (double)block.size;
	own->count.seen++;
	own->recent_count++;
	if (watch == WATCH_SAMPLE) {
		heap->sample_ns = heap->sample_ns ?: header->time_ns;
		own->sample_bytes += block.size;
		if (!own->sample_count++)
			vec_push(&heap->sampled_sites, block.site);
	}
	account->allocator = allocator_name(block.allocator);
	if (event->memory.is_unpaired)
		account->flags |= TRACE_ACCOUNT_FULL;
	else
		keep_block(account, event->address, xmemdup(&block, sizeof(block)));
}

static void on_freed(struct account *account, const struct event_block *event)
{
	const struct event_header *header = &event->memory.header;
	struct heap *heap = account->heap;
	struct block *survivor = idmap_get_pointer(&heap->survivors, event->address);
	struct block *block = survivor ?: idmap_get_pointer(&heap->watched, event->address);

	if (header->kind == MEMORY_REALLOCATING) {
		free(idmap_get_pointer(&heap->reallocated, header->tid));
		idmap_set_pointer(&heap->reallocated, header->tid,
				  block ? xmemdup(block, sizeof(*block)) : NULL);
	}
	if (survivor)
		survival_catch(heap->sites.items[survivor->site].survival,
			       heap_seconds(account, header->time_ns) -
				       heap_seconds(account, survivor->born_ns),
			       heap->window, survivor->state == CONTENT_UNCHANGED);
	heap_drop_block(account, survivor ? &heap->survivors : &heap->watched, event->address);
}

void heap_decode(struct account *account, const struct event_block *event, size_t size,
		 enum watch watch)
{
	const struct event_header *header = &event->memory.header;
	struct heap *heap = heap_of(account);
	struct block *reallocated;

	if (header->kind == MEMORY_FREED || header->kind == MEMORY_REALLOCATING) {
		on_freed(account, event);
		return;
	}
	reallocated = idmap_get_pointer(&heap->reallocated, header->tid);
	idmap_remove(&heap->reallocated, header->tid);
	if (header->kind == MEMORY_ALLOCATED)
		on_allocated(account, event, size, watch);
	else if (reallocated)
		keep_block(account, event->address, TAKE(reallocated));
	free(reallocated);
}

void heap_add_progress(struct account *account, enum watch watch,
		       const struct process_progress *progress)
{
	scaling_add(&heap_of(account)->scaling, watch, &progress->progress);
	if (!progress->has_missed)
		return;
	account->flags |= TRACE_ACCOUNT_MISSED;
	heap_lose_sight(account);
}

static void end_sample(struct heap *heap)
{
	double weight = scaling_end_sample(&heap->scaling);

	heap->epoch_samples += weight > 0;
	vec_foreach(index, &heap->sampled_sites) {
		struct heap_site *site = &heap->sites.items[*index];
		double bytes = weight * (double)site->sample_bytes;

		site->bytes.weighted += bytes;
		site->bytes_squared += bytes * bytes;
		site->count.weighted += weight * (double)site->sample_count;
		site->sample_bytes = site->sample_count = 0;
	}
	if (heap->sample_ns && weight) {
		idmap_foreach(entry, &heap->watched) {
			struct block *block = entry->pointer;

			if (block->born_ns >= heap->sample_ns)
				block->weight = (float)weight;
		}
	}
	heap->sampled_sites.count = 0;
	heap->sample_ns = 0;
}

void heap_lose_sight(struct account *account)
{
	struct heap *heap = account->heap;

	if (!heap)
		return;
	idmap_foreach(entry, &heap->watched) {
		const struct block *block = entry->pointer;
		struct heap_site *site = &heap->sites.items[block->site];

		site->survival = site->survival ?: xcalloc(1, sizeof(*site->survival));
		survival_add(site->survival, heap_seconds(account, block->born_ns));
		site->survivor_bytes.seen += (double)block->size;
		site->survivor_bytes.weighted += (double)block->size * block->weight;
		idmap_set_pointer(&heap->survivors, entry->key, block);
		heap->has_had_survivors = true;
		if (!allocator_shows_frees(block->allocator))
			account->flags |= TRACE_ACCOUNT_BLIND;
	}
	idmap_clear(&heap->watched);
}

void heap_mark(struct account *account, enum watch watch, const struct watch_mark *mark)
{
	struct heap *heap = account->heap;

	if (!heap)
		return;
	heap->scaling.ticks_are_void |= mark->points_changed;
	if (mark->watch == watch)
		return;
	if (watch == WATCH_SAMPLE)
		end_sample(heap);
	heap->window += mark->watch == WATCH_SAMPLE;
	/* A pause may be the end, and then nothing has been missed. */
	if (mark->watch == WATCH_NOTHING || watch == WATCH_PAUSED)
		heap_lose_sight(account);
}

struct counted_place {
	uint64_t place, count;
};

static int compare_counts(const void *left, const void *right)
{
	const struct counted_place *a = left, *b = right;

	return COMPARE(b->count, a->count) ?: COMPARE(a->place, b->place);
}

static uint64_t place_of(const struct account *account, size_t site, size_t depth)
{
	return kept_stacks_place(&account->stacks, account->sites.items[site].stack, depth);
}

/* The commonest of the rare calls count most precisely. */
void heap_propose_points(struct account *account, struct progress_points *points)
{
	CLEANUP(idmap_clear) struct idmap counts = { 0 };
	AUTO_VEC VEC(struct counted_place) rare = { 0 };
	struct heap *heap = account->heap;
	uint64_t total = 0;

	if (!heap || (heap->window > PROPOSAL_PERIOD && heap->window % PROPOSAL_PERIOD))
		return;
	for (size_t i = 0; i < heap->sites.count; i++) {
		uint64_t count = heap->sites.items[i].recent_count, place;

		total += count;
		for (size_t depth = 0; count && depth < POINT_DEPTH; depth++)
			if ((place = place_of(account, i, depth)))
				idmap_add(&counts, place, count);
	}
	for (size_t i = 0; i < heap->sites.count; i++) {
		for (size_t depth = 0; heap->sites.items[i].recent_count && depth < POINT_DEPTH;
		     depth++) {
			uint64_t place = place_of(account, i, depth),
				 count = idmap_get(&counts, place);

			if (!place || (double)count > POINT_MOST_SHARE * (double)total)
				continue;
			if (count)
				vec_push(&rare, { place, count });
			idmap_remove(&counts, place);
			break;
		}
		if (total >= POINT_EVIDENCE)
			heap->sites.items[i].recent_count = 0;
	}
	vec_sort(&rare, compare_counts);
	/* A caller's place is the last byte of its call. */
	for (size_t i = 0; i < MIN(rare.count, POINTS_AT_ONCE); i++)
		progress_points_propose(points,
					kept_stacks_file(&account->stacks, rare.items[i].place),
					(rare.items[i].place & PLACE_MAX_OFFSET) + 1);
}

void heap_rotate(struct account *account)
{
	if (!account->heap)
		return;
	account->heap->epoch_samples = 0;
	vec_foreach(site, &account->heap->sites) {
		site->bytes = site->count = (struct weighted){ 0 };
		site->bytes_squared = 0;
	}
}

static void free_blocks(struct idmap *blocks)
{
	idmap_foreach(entry, blocks)
		free(entry->pointer);
	idmap_clear(blocks);
}

void heap_free(struct account *account)
{
	AUTO_FREE struct heap *heap = TAKE(account->heap);

	if (!heap)
		return;
	free_blocks(&heap->watched);
	free_blocks(&heap->survivors);
	free_blocks(&heap->reallocated);
	vec_foreach(site, &heap->sites)
		free(site->survival);
	vec_free(&heap->sites);
	vec_free(&heap->sampled_sites);
}
