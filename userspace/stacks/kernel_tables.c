#include "stacks/kernel_tables.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/idmap.h"
#include "bpf/abi/maps.h"

#include <bpf/bpf.h>

/* Tables go to the kernel, and leave it, this much code at a time. */
#define REGION (32 * UNWIND_PAGE)
#define REGION_MAX_BLOCKS (REGION / UNWIND_PAGE * UNWIND_PARTS)
#define REPUBLISH_NS (250 * NS_PER_MS)
/* Where code has been replaced once it may well be again, sooner than we could tell the kernel. */
#define SETTLE_NS NS_PER_SEC
#define FILES_MAX 65536

enum file_use {
	FILE_UNSEEN,
	FILE_HAS_TABLE,
	FILE_HAS_NONE
};

struct live_process {
	struct address_space *space;
	uint64_t published; /* the version */
	uint64_t published_ns;
};

struct region {
	struct region *newer;
	uint64_t key;
	VEC(struct unwind_block_key) blocks;
};

struct kernel_tables {
	int spaces_map, blocks_map;
	struct idmap processes; /* by pid */
	struct idmap files;	/* enum file_use, by id */
	struct idmap regions;	/* by file id and number */
	struct region *oldest, *newest;
	size_t block_count;
	_Atomic bool revoked; /* some space in `processes` is out of date */
};

struct kernel_tables *kernel_tables_new(int spaces_map, int blocks_map)
{
	struct kernel_tables *tables = xcalloc(1, sizeof(*tables));

	tables->spaces_map = spaces_map;
	tables->blocks_map = blocks_map;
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

static void live_process_free(struct live_process *process)
{
	address_space_unref(process->space);
	free(process);
}

void kernel_tables_free(struct kernel_tables *tables)
{
	if (!tables)
		return;
	while (tables->oldest)
		forget_oldest(tables);
	idmap_foreach(entry, &tables->processes)
		live_process_free(entry->pointer);
	idmap_clear(&tables->processes);
	idmap_clear(&tables->files);
	idmap_clear(&tables->regions);
	free(tables);
}

void kernel_tables_changed(struct kernel_tables *tables, const struct target_change *change)
{
	struct live_process *process = idmap_get_pointer(&tables->processes, change->process->pid);

	if (!process) {
		process = xcalloc(1, sizeof(*process));
		idmap_set_pointer(&tables->processes, change->process->pid, process);
	}
	address_space_unref(process->space);
	process->space = address_space_ref(change->space);

	if (process->published &&
	    (change->kind == CHANGE_EXEC || change->kind == CHANGE_RESCAN ||
	     change->kind == CHANGE_EXIT || (change->mapping && change->mapping->replaced_ns))) {
		bpf_map_delete_elem(tables->spaces_map, &change->process->pid);
		process->published = 0;
	}
	if (change->kind == CHANGE_EXIT) {
		idmap_remove(&tables->processes, change->process->pid);
		live_process_free(process);
	}
}

const struct address_space *kernel_tables_space(const struct kernel_tables *tables, pid_t pid)
{
	const struct live_process *process = idmap_get_pointer(&tables->processes, pid);

	return process ? process->space : NULL;
}

void kernel_tables_revoke(struct kernel_tables *tables, pid_t pid)
{
	tables->revoked = true;
	bpf_map_delete_elem(tables->spaces_map, &pid);
}

void kernel_tables_resume(struct kernel_tables *tables)
{
	tables->revoked = false;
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

	if (tables->files.count > FILES_MAX)
		idmap_clear(&tables->files);
	idmap_set(&tables->files, mapped_file_id(file), table ? FILE_HAS_TABLE : FILE_HAS_NONE);
	if (!table || offset > UINT32_MAX || idmap_get(&tables->regions, key))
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

static void describe_space(const struct kernel_tables *tables, const struct address_space *space,
			   uint64_t now_ns, struct unwind_space *out)
{
	size_t count = 0;

	*out = (struct unwind_space){ .version = space->version };
	for (size_t i = 0; i < space->count && count < UNWIND_MAPPINGS; i++) {
		const struct mapping *mapping = &space->mappings[i];
		uint32_t table = mapping->file ? mapped_file_id(mapping->file) : 0;
		enum file_use use = table ? idmap_get(&tables->files, table) : FILE_HAS_NONE;

		if (mapping->kind == MAPPING_PROBES ||
		    (mapping->replaced_ns && now_ns < mapping->replaced_ns + SETTLE_NS) ||
		    (table && mapping->offset + (mapping->end - mapping->start) > UINT32_MAX) ||
		    (use == FILE_UNSEEN && space->count > UNWIND_MAPPINGS))
			continue;
		out->mappings[count++] = (struct unwind_mapping){ mapping->start, mapping->end,
								  use == FILE_HAS_NONE ? 0 : table,
								  mapping->offset };
	}
	while (count < UNWIND_MAPPINGS)
		out->mappings[count++].start = UNWIND_NO_ADDRESS;
}

void kernel_tables_want_process(struct kernel_tables *tables, pid_t pid)
{
	struct live_process *live = idmap_get_pointer(&tables->processes, pid);
	struct unwind_space space;
	uint64_t now = clock_now();

	if (!live || tables->revoked ||
	    (live->published == live->space->version && now < live->published_ns + REPUBLISH_NS))
		return;
	describe_space(tables, live->space, now, &space);
	bpf_map_update_elem(tables->spaces_map, &pid, &space, BPF_ANY);
	if (tables->revoked)
		bpf_map_delete_elem(tables->spaces_map, &pid);
	live->published = live->space->version;
	live->published_ns = now;
}
