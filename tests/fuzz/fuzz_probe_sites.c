#include "binary/code/blocks.h"
#include "binary/code/hazards.h"
#include "binary/code/image.h"
#include "tests/fuzz/elf_input.h"
#include "tests/fuzz/fuzz.h"

#define MAX_FUNCTIONS 256

/* A probe anywhere else would overwrite the target's data. */
static void check_is_code(const struct code *code, uint64_t offset)
{
	vec_foreach(area, &code_image(code)->areas)
		if (area->is_code && offset - area->offset < area->size)
			return;
	abort();
}

/* Memory mode follows an allocator's jumps. */
static void check_exit(struct code *code, const struct exit_site *site)
{
	AUTO_VEC exit_list beyond = { 0 };

	check_is_code(code, site->offset);
	if (site->kind != EXIT_RETURN && !site->target)
		beyond = code_exits_beyond(code, site);
	vec_foreach(further, &beyond)
		check_is_code(code, further->offset);
}

static void exercise_function(struct code *code, const struct side_entries *entries,
			      uint64_t offset)
{
	const struct function_sites *sites = code_sites(code, offset);
	uint64_t implementations[CODE_MAX_IMPLEMENTATIONS], first = code_first_probe(code, offset);
	AUTO_VEC code_block_list blocks = { 0 };

	if (!sites->skip) {
		check_is_code(code, sites->entry.offset);
		check_is_code(code, sites->entry_with_args.offset);
		vec_foreach(site, &sites->exits)
			check_exit(code, site);
		vec_foreach(site, &sites->early_exits)
			check_is_code(code, site->offset);
	}
	if (first)
		check_is_code(code, first);
	code_is_clean(code, offset);
	code_implementations(code, offset, implementations);
	code_blocks(code, offset, entries, &blocks);
	vec_foreach(block, &blocks) {
		check_is_code(code, block->offset + block->probe);
		check_is_code(code, block->offset + block->branch);
		if (block->next > blocks.count || block->taken > blocks.count)
			abort();
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(binary_freep) struct binary *binary = elf_input_open(data, size);
	CLEANUP(code_freep) struct code *code = NULL;
	CLEANUP(side_entries_freep) struct side_entries *entries = NULL;
	const struct symbol *symbols;
	struct hazards hazards;
	size_t count;

	if (!binary)
		return 0;
	hazards_find(binary, &hazards, NULL);
	if (code_load(binary, &code, NULL) < 0)
		return 0;
	entries = side_entries_find(code);
	symbols = symbols_all(code_symbols(code), &count);
	for (size_t i = 0; i < MIN(count, MAX_FUNCTIONS); i++)
		exercise_function(code, entries, symbols[i].offset);
	return 0;
}
