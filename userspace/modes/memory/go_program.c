#include "modes/memory/go_program.h"

#include "base/alloc.h"
#include "base/text.h"
#include "binary/code/references.h"
#include "binary/elf/file_symbols.h"
#include "binary/symbols/symbols.h"

#include <gelf.h>

#define SEARCHED_MAX_BYTES (16 << 20) /* of any one section */
#define SEARCHED_CODE_BYTES 1024

/* Its size is 0 if there is none. */
static GElf_Shdr section_named(Elf *elf, const char *wanted)
{
	GElf_Shdr header;
	size_t names;

	if (elf_getshdrstrndx(elf, &names) != 0)
		return (GElf_Shdr){ 0 };
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, &header) &&
		    streq(elf_strptr(elf, names, header.sh_name) ?: "", wanted))
			return header;
	return (GElf_Shdr){ 0 };
}

/* The last variable of 8 bytes that the function uses, or 0. */
static uint64_t last_variable_of(struct binary *binary, const struct go_program *program,
				 const struct symbols *symbols, const char *function)
{
	AUTO_VEC reference_list references = { 0 };
	size_t count;
	const struct symbol *all = symbols_all(symbols, &count);
	uint64_t last = 0;

	for (size_t i = 0; i < count && !references.count; i++)
		if (streq(all[i].name ?: "", function))
			references_find(binary,
					all[i].offset - program->entry_offset + program->entry,
					MIN(all[i].size, SEARCHED_CODE_BYTES), &references);
	vec_foreach(each, &references)
		if (each->kind == REFERENCE_GLOBAL && each->size == sizeof(uint64_t))
			last = each->value;
	return last;
}

/* Go keeps the names of its functions. The first of these reads it, and may be inlined in the
 * second. */
static uint64_t find_rate(struct binary *binary, const struct go_program *program)
{
	CLEANUP(symbols_freep) struct symbols *symbols = NULL;
	struct error error;

	if (symbols_load(binary, &symbols, &error) < 0 || !symbols)
		return 0;
	return last_variable_of(binary, program, symbols, "runtime.nextSample")
		       ?: last_variable_of(binary, program, symbols, "runtime.profilealloc");
}

static void find_without_symbols(struct binary *binary, struct go_program *program)
{
	const char *const names[] = { ".noptrbss", ".bss" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		GElf_Shdr zeroed = section_named(binary_elf(binary), names[i]);

		program->lists[i].start = zeroed.sh_addr;
		program->lists[i].size = MIN(zeroed.sh_size, SEARCHED_MAX_BYTES);
	}
	program->rate = find_rate(binary, program);
}

static int load(struct binary *binary, void **part, struct error *error UNUSED)
{
	const char *const names[] = { "runtime.mbuckets", "runtime.MemProfileRate" };
	struct file_symbol symbols[ARRAY_SIZE(names)];
	struct go_program program = { 0 };
	Elf *elf = binary_elf(binary);
	GElf_Ehdr header;

	*part = NULL;
	if (!section_named(elf, ".noptrdata").sh_size || !gelf_getehdr(elf, &header) ||
	    !binary_address_to_offset(binary, header.e_entry, &program.entry_offset))
		return 0;
	program.entry = header.e_entry;
	file_symbols_find(binary, names, ARRAY_SIZE(names), symbols);
	if (symbols[0].address && symbols[1].address) {
		program.lists[0].start = symbols[0].address;
		program.lists[0].size = sizeof(uint64_t);
		program.rate = symbols[1].address;
	} else {
		find_without_symbols(binary, &program);
	}
	*part = xmemdup(&program, sizeof(program));
	return 0;
}

static size_t measure(const void *part UNUSED)
{
	return sizeof(struct go_program);
}

const struct file_part go_program_part = { .load = load, .free = free, .memory = measure };
