#include "stacks/kernel_tables.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/idmap.h"
#include "base/thread.h"
#include "target/moved_text.h"

#include <bpf/bpf.h>

#define REGION KERNEL_TABLES_REGION
#define REGION_MAX_BLOCKS (REGION / UNWIND_PAGE * UNWIND_PARTS)
#define REPUBLISH_NS (250 * NS_PER_MS)
/* Where code has been replaced once it may well be again, sooner than we could tell the kernel. */
#define SETTLE_NS NS_PER_SEC

struct publication {
	uint64_t version, time_ns;
};

struct region {
	struct region *newer;
	uint64_t key;
	VEC(struct unwind_block_key) blocks;
};

struct kernel_tables {
	int spaces_map, blocks_map;
	struct space_history *spaces;

	/* The watcher takes this one, so it is never held for long. */
	pthread_mutex_t processes_lock;
	struct idmap published; /* by pid */

	pthread_mutex_t regions_lock;
	struct idmap regions; /* by file id and number */
	struct region *oldest, *newest;
	size_t block_count;
};

struct kernel_tables *kernel_tables_new(int spaces_map, int blocks_map,
					struct space_history *spaces)
{
	struct kernel_tables *tables = xmalloc(sizeof(*tables));

	*tables = (struct kernel_tables){ .spaces_map = spaces_map,
					  .blocks_map = blocks_map,
					  .spaces = spaces,
					  .processes_lock = PTHREAD_MUTEX_INITIALIZER,
					  .regions_lock = PTHREAD_MUTEX_INITIALIZER };
	return tables;
}

static void forget_oldest(struct kernel_tables *tables)
{
	struct region *region = tables->oldest;

	tables->oldest = region->newer;
	tables->block_count -= region->blocks.count;
	idmap_remove(&tables->regions, region->key);
	vec_free(&region->blocks);
	free(region);
}

void kernel_tables_free(struct kernel_tables *tables)
{
	if (!tables)
		return;
	while (tables->oldest)
		forget_oldest(tables);
	idmap_foreach(entry, &tables->published)
		free(entry->pointer);
	idmap_clear(&tables->published);
	idmap_clear(&tables->regions);
	free(tables);
}

void kernel_tables_changed(struct kernel_tables *tables, const struct target_change *change)
{
	LOCK_SCOPE(&tables->processes_lock);
	pid_t pid = change->process->pid;
	struct publication *published = idmap_get_pointer(&tables->published, pid);

	if (published &&
	    (change->kind == CHANGE_EXEC || change->kind == CHANGE_RESCAN ||
	     change->kind == CHANGE_EXIT || (change->mapping && change->mapping->replaced_ns))) {
		bpf_map_delete_elem(tables->spaces_map, &pid);
		idmap_remove(&tables->published, pid);
		free(published);
	}
}

/* Cuts a region's rows into blocks. */
struct packer {
	struct region *region;
	uint32_t table;
	VEC(struct unwind_block) blocks;
	uint32_t page, part, rows;
	struct unwind_rule rule; /* of the last row */
};

static void open_block(struct packer *packer)
{
	struct unwind_block block = { .end = UNWIND_PAGE };

	for (size_t i = 0; i < UNWIND_ROWS; i++)
		block.starts[i] = UNWIND_NO_ROW;
	vec_push(&packer->blocks, block);
	vec_push(&packer->region->blocks, { packer->table, packer->page + packer->part });
	packer->rows = 0;
}

static void add_row(struct packer *packer, uint32_t within, struct unwind_rule rule)
{
	struct unwind_block *block = &packer->blocks.items[packer->blocks.count - 1];

	if (packer->rows == UNWIND_ROWS) {
		block->end = MIN(block->end, within);
		/* The rest of so dense a page is left to the workers. */
		if (packer->part == UNWIND_PARTS - 1)
			return;
		packer->part++;
		open_block(packer);
		block = &packer->blocks.items[packer->blocks.count - 1];
	}
	block->starts[packer->rows] = within;
	block->rules[packer->rows++] = rule;
}

/* Opens every page that starts before `offset`, each with the rule that runs on into it. */
static void reach(struct packer *packer, uint64_t offset)
{
	while ((uint64_t)packer->page + UNWIND_PAGE < offset) {
		packer->page += UNWIND_PAGE;
		packer->part = 0;
		open_block(packer);
		add_row(packer, 0, packer->rule);
	}
}

static void pack_row(void *context, const struct unwind_row *row)
{
	struct packer *packer = context;

	reach(packer, row->offset);
	packer->rule = row->rule;
	if (row->offset == packer->page + UNWIND_PAGE)
		reach(packer, (uint64_t)row->offset + 1);
	else
		add_row(packer, row->offset - packer->page, row->rule);
}

static void make_room(struct kernel_tables *tables)
{
	while (tables->oldest && tables->block_count + REGION_MAX_BLOCKS > UNWIND_BLOCKS_MAX) {
		vec_foreach(key, &tables->oldest->blocks)
			bpf_map_delete_elem(tables->blocks_map, key);
		forget_oldest(tables);
	}
}

void kernel_tables_want_code(struct kernel_tables *tables, const struct mapped_file *file,
			     struct unwind_table *table, uint64_t offset)
{
	uint64_t key = idmap_pair(mapped_file_id(file), offset / REGION);
	struct packer packer = { .table = mapped_file_id(file), .page = offset - offset % REGION };
	uint64_t end = (uint64_t)packer.page + REGION;
	uint32_t count;
	LOCK_SCOPE(&tables->regions_lock);

	if (offset > UINT32_MAX || idmap_get(&tables->regions, key))
		return;
	make_room(tables);

	packer.region = xcalloc(1, sizeof(*packer.region));
	packer.region->key = key;
	open_block(&packer);
	unwind_table_visit(table, packer.page, end, pack_row, &packer);
	reach(&packer, end);
	count = packer.blocks.count;
	bpf_map_update_batch(tables->blocks_map, packer.region->blocks.items, packer.blocks.items,
			     &count, NULL);
	vec_free(&packer.blocks);

	*(tables->oldest ? &tables->newest->newer : &tables->oldest) = packer.region;
	tables->newest = packer.region;
	tables->block_count += packer.region->blocks.count;
	idmap_set_pointer(&tables->regions, key, packer.region);
}

/* False if the stacks through it are left to the workers. */
static bool describe_mapping(const struct address_space *space, const struct mapping *mapping,
			     uint64_t now_ns, struct unwind_mapping *out)
{
	uint32_t table = mapping->file ? mapped_file_id(mapping->file) : 0;
	enum part_state state =
		table ? mapped_file_part_state(mapping->file, &unwind_table_part) : PART_FAILED;

	if (mapping->kind == MAPPING_PROBES ||
	    (mapping->replaced_ns && now_ns < mapping->replaced_ns + SETTLE_NS) ||
	    (table && mapping->offset + (mapping->end - mapping->start) > UINT32_MAX) ||
	    (state == PART_ABSENT && space->count > UNWIND_MAPPINGS))
		return false;
	*out = (struct unwind_mapping){ mapping->start, mapping->end, table, mapping->offset };
	if (state == PART_FAILED) {
		out->table = 0;
		out->offset = mapping->is_shared ? UNWIND_SHARED_MEMORY : 0;
	}
	return true;
}

static void describe_space(const struct address_space *space, uint64_t now_ns,
			   struct unwind_space *out)
{
	/* Taken once, since it may arrive while this runs. */
	const struct moved_text *moved = moved_text_result(space->moved) ? space->moved : NULL;
	size_t count = 0;

	*out = (struct unwind_space){ .version = space->version };
	for (const struct mapping *whole = space->mappings; whole < space->mappings + space->count;
	     whole++) {
		struct mapping part = { .end = whole->start };

		if (whole->may_be_copy && space->moved && !moved)
			continue;
		while (part.end < whole->end && count < UNWIND_MAPPINGS) {
			part = moved_text_part(moved, whole, part.end);
			count += describe_mapping(space, &part, now_ns, &out->mappings[count]);
		}
	}
	while (count < UNWIND_MAPPINGS)
		out->mappings[count++].start = UNWIND_NO_ADDRESS;
}

void kernel_tables_want_process(struct kernel_tables *tables, pid_t pid)
{
	CLEANUP(space_span_release) struct space_span live = { 0 };
	LOCK_SCOPE(&tables->processes_lock);
	struct publication *published = idmap_get_pointer(&tables->published, pid);
	struct unwind_space space;
	uint64_t now = clock_now();

	if (!space_history_find(tables->spaces, pid, UINT64_MAX, &live) ||
	    (published && published->version == live.space->version &&
	     now < published->time_ns + REPUBLISH_NS))
		return;
	describe_space(live.space, now, &space);
	bpf_map_update_elem(tables->spaces_map, &pid, &space, BPF_ANY);
	published = published ?: xmalloc(sizeof(*published));
	*published = (struct publication){ live.space->version, now };
	idmap_set_pointer(&tables->published, pid, published);
}
