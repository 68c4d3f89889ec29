#include "binary/symbols/symbol_sources.h"

#include "arch/abi.h"
#include "base/idmap.h"
#include "binary/elf/cursor.h"
#include "binary/elf/plt.h"
#include "binary/elf/widen.h"
#include "binary/symbols/go_table.h"

#define VERSION_HIDDEN 0x8000

struct symbol_table {
	struct blob entries, versions;
	struct blob names; /* kept by the candidates */
};

struct plt_namer {
	struct candidates *candidates;
	const struct symbol_table *table;
	struct idmap targets;	/* from a GOT slot to its relocation */
	struct idmap resolvers; /* from an IFUNC's offset to its candidate's index + 1 */
};

void candidates_clear(struct candidates *candidates)
{
	vec_foreach(text, &candidates->texts)
		blob_free(text);
	vec_free(&candidates->texts);
	vec_free(&candidates->all);
}

static bool succeeded(struct candidates *candidates, int result)
{
	if (result < 0 && result != -ENODATA && !candidates->failure)
		candidates->failure = result;
	return result == 0;
}

/* Not by vec_reserve(): under a memory cap, one file is refused and the capture goes on. */
static bool make_room(struct candidates *candidates)
{
	size_t capacity = MIN(2 * candidates->all.capacity + 64, SYMBOLS_MAX_COUNT);
	struct candidate *items;

	if (candidates->all.count < candidates->all.capacity)
		return true;
	items = reallocarray(candidates->all.items, capacity, sizeof(*items));
	if (!items)
		return false;
	candidates->all.items = items;
	candidates->all.capacity = capacity;
	return true;
}

static void candidates_add(struct candidates *candidates, const struct candidate *candidate)
{
	candidates->text_size += candidate->length;
	if (candidates->all.count == SYMBOLS_MAX_COUNT ||
	    candidates->text_size > SYMBOLS_MAX_TEXT || !make_room(candidates))
		succeeded(candidates, -EFBIG);
	else
		vec_push(&candidates->all, *candidate);
}

static void symbol_table_clear(struct symbol_table *table)
{
	blob_free(&table->entries);
	blob_free(&table->versions);
}

static size_t entry_count(const struct symbol_table *table)
{
	return table->entries.size / sizeof(Elf64_Sym);
}

static const Elf64_Sym *entry_at(const struct symbol_table *table, size_t index)
{
	return (const Elf64_Sym *)table->entries.data + index;
}

/* A .symtab spells versions out: name@OLD, and name@@DEFAULT. */
static void set_name(struct candidate *candidate, const struct symbol_table *table, size_t index)
{
	uint32_t position = entry_at(table, index)->st_name;
	const char *name, *version;
	size_t length;

	if (position >= table->names.size)
		return;
	name = (const char *)table->names.data + position;
	length = strnlen(name, SYMBOLS_MAX_NAME);
	version = memchr(name, '@', length);
	if (version && version[1] != '@')
		candidate->flags |= SYMBOL_OLD_VERSION;
	candidate->length = version ? (size_t)(version - name) : length;
	candidate->name = candidate->length ? name : NULL;
}

static void add_entry(struct candidates *candidates, const struct symbol_table *table, size_t index)
{
	const Elf64_Sym *entry = entry_at(table, index);
	int type = ELF64_ST_TYPE(entry->st_info), binding = ELF64_ST_BIND(entry->st_info);
	struct byte_cursor version =
		bytes_at(table->versions.data, table->versions.size, 2 * index);
	struct candidate candidate = { .size = entry->st_size,
				       .is_weak = binding == STB_WEAK,
				       .is_label = type == STT_NOTYPE };
	uint64_t offset;

	if ((type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) ||
	    entry->st_shndx == SHN_UNDEF || entry->st_shndx == SHN_ABS ||
	    !elf_file_code_offset(candidates->file, entry->st_value, entry->st_size, &offset))
		return;
	candidate.offset = offset;
	candidate.flags = (type == STT_GNU_IFUNC ? SYMBOL_IFUNC : 0) |
			  (binding != STB_LOCAL ? SYMBOL_GLOBAL : 0) |
			  (bytes_unsigned(&version, 2) & VERSION_HIDDEN ? SYMBOL_OLD_VERSION : 0) |
			  (entry->st_size ? 0 : SYMBOL_NO_SIZE);
	set_name(&candidate, table, index);
	if (candidate.name)
		candidates_add(candidates, &candidate);
}

static void add_table(struct candidates *candidates, const struct symbol_table *table)
{
	vec_push(&candidates->texts, table->names);
	for (size_t i = 0; i < entry_count(table) && !candidates->failure; i++)
		add_entry(candidates, table, i);
}

static int read_by_sections(const struct elf_file *file, uint32_t type, struct symbol_table *table)
{
	const Elf64_Shdr *section = elf_file_section_of_type(file, type);
	int r = elf_file_read_section(file, section, &table->entries)
			?: elf_widen(file, ELF_T_SYM, &table->entries);

	if (r < 0)
		return r;
	if (type == SHT_DYNSYM)
		elf_file_read_section(file, elf_file_section_of_type(file, SHT_GNU_versym),
				      &table->versions);
	r = elf_file_read_section(file, elf_file_section_at(file, section->sh_link), &table->names);
	if (r < 0)
		symbol_table_clear(table);
	return r;
}

bool candidates_add_symtab(struct candidates *candidates, const struct elf_file *source)
{
	CLEANUP(symbol_table_clear) struct symbol_table table = { 0 };

	if (!source || !succeeded(candidates, read_by_sections(source, SHT_SYMTAB, &table)))
		return false;
	add_table(candidates, &table);
	return true;
}

bool candidates_add_go(struct candidates *candidates)
{
	CLEANUP(go_table_clear) struct go_table table = { 0 };
	struct go_function function;

	if (!go_table_load(candidates->file, &table))
		return false;
	for (size_t i = 0; i < table.count && !candidates->failure; i++) {
		uint32_t size = go_table_function(&table, i, &function)
					? go_code_size(&table, &function)
					: 0;

		if (size)
			candidates_add(
				candidates,
				&(struct candidate){
					.offset = function.offset,
					.size = size,
					.name = function.name,
					.length = strnlen(function.name, SYMBOLS_MAX_NAME),
					.flags = SYMBOL_GLOBAL |
						 (go_is_returned_to(&function) ? SYMBOL_RETURNED_TO
									       : 0),
				});
	}
	vec_push(&candidates->texts, table.names);
	table.names = (struct blob){ 0 };
	return true;
}

static uint32_t word_at(const struct elf_file *file, uint64_t address)
{
	AUTO_BLOB struct blob word = { 0 };

	return elf_file_read_address(file, address, 4, &word) < 0 ? 0 : *(uint32_t *)word.data;
}

/* The last symbol ends the chain of the bucket that starts latest. */
static uint64_t count_by_gnu_hash(const struct elf_file *file, uint64_t table)
{
	uint64_t bucket_count = word_at(file, table), first = word_at(file, table + 4);
	uint64_t buckets_at =
			 table + 16 + elf_entry_size(file, ELF_T_ADDR) * word_at(file, table + 8),
		 last = 0;
	uint64_t chains_at = buckets_at + 4 * bucket_count;
	AUTO_BLOB struct blob buckets = { 0 };

	if (elf_file_read_address(file, buckets_at, 4 * bucket_count, &buckets) < 0)
		return 0;
	for (size_t i = 0; i < bucket_count; i++)
		last = MAX(last, ((const uint32_t *)buckets.data)[i]);
	if (last < first)
		return first;
	for (int budget = 4096; budget && !(word_at(file, chains_at + 4 * (last - first)) & 1);
	     budget--)
		last++;
	return last + 1;
}

/* As the loader does, for a file whose section headers are gone. */
static int read_by_segments(const struct elf_file *file, const struct blob *dynamic,
			    struct symbol_table *table)
{
	uint64_t hash = dynamic_value(dynamic, DT_HASH);
	uint64_t gnu_hash = dynamic_value(dynamic, DT_GNU_HASH);
	uint64_t versions = dynamic_value(dynamic, DT_VERSYM), count;
	int r;

	if (!hash && !gnu_hash)
		return -ENODATA;
	count = hash ? word_at(file, hash + 4) : count_by_gnu_hash(file, gnu_hash);
	r = elf_file_read_address(file, dynamic_value(dynamic, DT_SYMTAB),
				  count * elf_entry_size(file, ELF_T_SYM), &table->entries)
		    ?: elf_widen(file, ELF_T_SYM, &table->entries);
	if (r < 0)
		return r;
	if (versions)
		elf_file_read_address(file, versions, 2 * count, &table->versions);
	return elf_file_read_address(file, dynamic_value(dynamic, DT_STRTAB),
				     dynamic_value(dynamic, DT_STRSZ), &table->names);
}

static void index_relocations(struct plt_namer *namer, const struct blob *table)
{
	const Elf64_Rela *entries = (const Elf64_Rela *)table->data;

	for (size_t i = 0; i < table->size / sizeof(*entries); i++) {
		uint32_t type = ELF64_R_TYPE(entries[i].r_info);

		if (type == ARCH_RELOC_JUMP_SLOT || type == ARCH_RELOC_GLOB_DAT ||
		    type == ARCH_RELOC_IRELATIVE)
			idmap_set_pointer(&namer->targets, entries[i].r_offset, &entries[i]);
	}
}

static void index_resolvers(struct plt_namer *namer)
{
	const struct candidate *all = namer->candidates->all.items;

	for (size_t i = 0; i < namer->candidates->all.count; i++) {
		uint64_t known;

		if (!(all[i].flags & SYMBOL_IFUNC))
			continue;
		known = idmap_get(&namer->resolvers, all[i].offset);
		if (!known || all[i].length < all[known - 1].length)
			idmap_set(&namer->resolvers, all[i].offset, i + 1);
	}
}

static void add_stub(void *context, const struct plt_stub *stub)
{
	struct plt_namer *namer = context;
	struct candidates *candidates = namer->candidates;
	const Elf64_Rela *target =
		stub->slot ? idmap_get_pointer(&namer->targets, stub->slot) : NULL;
	struct candidate candidate = { .offset = stub->offset, .size = stub->size };
	uint64_t offset, resolver;

	if (target && ELF64_R_TYPE(target->r_info) != ARCH_RELOC_IRELATIVE) {
		if (ELF64_R_SYM(target->r_info) < entry_count(namer->table))
			set_name(&candidate, namer->table, ELF64_R_SYM(target->r_info));
	} else if (target && elf_file_code_offset(candidates->file, target->r_addend, 1, &offset) &&
		   (resolver = idmap_get(&namer->resolvers, offset))) {
		candidate.name = candidates->all.items[resolver - 1].name;
		candidate.length = candidates->all.items[resolver - 1].length;
	}
	candidate.flags = SYMBOL_PLT;
	candidates_add(candidates, &candidate);
}

static void add_plt(struct candidates *candidates, const struct blob *dynamic,
		    const struct symbol_table *table)
{
	const struct elf_file *file = candidates->file;
	struct plt_namer namer = { .candidates = candidates, .table = table };
	/* The relative relocations come first. They are nearly all, and name nothing. */
	uint64_t skipped = dynamic_value(dynamic, DT_RELACOUNT) * sizeof(Elf64_Rela);
	AUTO_BLOB struct blob lazy = { 0 };
	AUTO_BLOB struct blob eager = { 0 };

	if (file->is_compat) {
		elf_file_read_section(file, elf_file_section(file, ".rel.plt"), &lazy);
		elf_file_read_section(file, elf_file_section(file, ".rel.dyn"), &eager);
		elf_widen(file, ELF_T_REL, &lazy);
		elf_widen(file, ELF_T_REL, &eager);
	} else {
		elf_file_read_section(file, elf_file_section(file, ".rela.plt"), &lazy);
		elf_file_read_address(file, dynamic_value(dynamic, DT_RELA) + skipped,
				      dynamic_value(dynamic, DT_RELASZ) - skipped, &eager);
	}
	index_relocations(&namer, &lazy);
	index_relocations(&namer, &eager);
	index_resolvers(&namer);
	plt_visit(file, add_stub, &namer);
	idmap_clear(&namer.targets);
	idmap_clear(&namer.resolvers);
}

void candidates_add_dynamic(struct candidates *candidates)
{
	CLEANUP(symbol_table_clear) struct symbol_table table = { 0 };
	AUTO_BLOB struct blob dynamic = elf_file_dynamic(candidates->file);
	int r = read_by_sections(candidates->file, SHT_DYNSYM, &table);

	if (r == -ENODATA)
		r = read_by_segments(candidates->file, &dynamic, &table);
	if (succeeded(candidates, r))
		add_table(candidates, &table);
	add_plt(candidates, &dynamic, &table);
}
