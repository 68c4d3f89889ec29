/* Has the survivors of a heap looked at, on the reader's thread. */
#include "base/alloc.h"
#include "base/clock.h"
#include "modes/memory/block_state.h"
#include "modes/memory/heap.h"

#include <bpf/bpf.h>

#define BLOCKS_AT_ONCE 50000
/* A block is looked at again when its age has doubled, but no later than this. */
#define SHORTEST_WAIT_NS (200 * NS_PER_MS)
#define LONGEST_WAIT_NS (2 * NS_PER_SEC)
#define WAIT_NS_PER_BLOCK (500 * NS_PER_US)

struct checked_block {
	struct block_look look;
	uint64_t born_ns;
};

struct heap_check {
	struct read_job job;
	struct account *account;
	struct process *process;
	uint32_t life;
	VEC(struct checked_block) blocks;
};

static void look_at_blocks(struct read_job *job)
{
	struct heap_check *check = (struct heap_check *)job;
	AUTO_CLOSE int memory = read_job_open_memory(job, check->process);

	for (size_t i = 0; memory >= 0 && i < check->blocks.count; i++)
		block_look_at(memory, &check->blocks.items[i].look);
}

/* Unless the kernel has a newer block at that address by now. */
static void unlist_free_blocks(struct read_job *job)
{
	struct heap_check *check = (struct heap_check *)job;

	vec_foreach(block, &check->blocks) {
		struct block_key key = { block->look.address, check->process->pid, check->life };
		uint64_t born_ns;

		if (block->look.state == BLOCK_FREE &&
		    (!block->born_ns || (bpf_map_lookup_elem(job->table, &key, &born_ns) == 0 &&
					 born_ns == block->born_ns)))
			bpf_map_delete_elem(job->table, &key);
	}
}

static void apply(struct account *account, const struct checked_block *checked)
{
	const struct block_look *look = &checked->look;
	struct heap *heap = account->heap;
	struct block *block = idmap_get_pointer(&heap->survivors, look->address);
	bool is_same;

	if (!block || block->born_ns != checked->born_ns || look->state == BLOCK_UNREAD)
		return;
	is_same = look->state == BLOCK_IN_USE && look->content == block->content;
	if (block->state == CONTENT_UNCHANGED && !is_same)
		heap->sites.items[block->site].survival->unchanged_gone++;
	if (look->state == BLOCK_FREE) {
		heap_drop_block(account, &heap->survivors, look->address);
	} else if (block->state == CONTENT_UNREAD) {
		block->state = CONTENT_READ_ONCE;
		block->content = look->content;
	} else if (block->state != CONTENT_CHANGED) {
		block->state = is_same ? CONTENT_UNCHANGED : CONTENT_CHANGED;
	}
}

static void finish_check(struct read_job *job, bool has_stalled)
{
	struct heap_check *check = (struct heap_check *)job;
	struct account *account = check->account;

	account->checks--;
	if (has_stalled || !account->heap || account->flags & TRACE_ACCOUNT_KILLED)
		return;
	account->heap->is_checking = false;
	vec_foreach(block, &check->blocks)
		apply(account, block);
}

static void free_check(struct read_job *job)
{
	struct heap_check *check = (struct heap_check *)job;

	process_unref(check->process);
	vec_free(&check->blocks);
	free(check);
}

static void start(struct heap_check *wanted, struct account *account, struct reader *reader,
		  int table)
{
	struct heap_check *check;

	if (!wanted->blocks.count)
		return;
	check = xmemdup(wanted, sizeof(*wanted));
	check->job.finish = finish_check;
	check->job.free = free_check;
	check->account = account;
	check->process = process_ref(account->process);
	check->life = account->life;
	account->checks++;
	reader_start(reader, &check->job, table);
}

void heap_check(struct account *account, struct reader *reader, int table, uint64_t now_ns,
		bool all)
{
	struct heap_check check = { .job = { .read = look_at_blocks,
					     .follow = unlist_free_blocks } };
	struct heap *heap = account->heap;
	uint64_t longest_ns;

	if (!heap || (heap->is_checking && !all))
		return;
	longest_ns = LONGEST_WAIT_NS + heap->survivors.count * WAIT_NS_PER_BLOCK;
	idmap_foreach(entry, &heap->survivors) {
		struct block *block = entry->pointer;
		uint64_t age_ns = now_ns - MIN(block->born_ns, now_ns);

		if ((!all && now_ns < block->check_ns) || check.blocks.count >= BLOCKS_AT_ONCE)
			continue;
		block->check_ns = now_ns + MIN(MAX(age_ns, SHORTEST_WAIT_NS), longest_ns);
		vec_push(&check.blocks, { { entry->key, block->size, block->allocator,
					    block->content, BLOCK_UNREAD },
					  block->born_ns });
	}
	heap->is_checking |= check.blocks.count > 0;
	start(&check, account, reader, table);
}

static void read_nothing(struct read_job *job UNUSED)
{
}

void heap_retire(struct account *account, struct reader *reader, int table)
{
	struct heap_check check = { .job = { .read = read_nothing, .follow = unlist_free_blocks } };

	if (!account->heap)
		return;
	idmap_foreach(entry, &account->heap->watched)
		vec_push(&check.blocks, { .look = { .address = entry->key, .state = BLOCK_FREE } });
	idmap_foreach(entry, &account->heap->survivors)
		vec_push(&check.blocks, { .look = { .address = entry->key, .state = BLOCK_FREE } });
	heap_free(account);
	start(&check, account, reader, table);
}
