#include "binary/elf/dynamic.h"

#include "base/alloc.h"
#include "binary/elf/debug_file.h"

#include <limits.h>

#define MAX_PATH_LIST (64 << 10)

/* Found by the program headers: section headers may have been stripped, or may lie. */
struct tables {
	struct blob tags, strings;
};

static void tables_clear(struct tables *tables)
{
	blob_free(&tables->tags);
	blob_free(&tables->strings);
}

/* False if the file has a dynamic segment that cannot be read. */
static bool tables_read(const struct elf_file *file, struct tables *tables)
{
	if (!elf_file_segment(file, PT_DYNAMIC))
		return true;
	tables->tags = elf_file_dynamic(file);
	return elf_file_read_address(file, dynamic_value(&tables->tags, DT_STRTAB),
				     dynamic_value(&tables->tags, DT_STRSZ), &tables->strings) == 0;
}

static const char *tables_string(const struct tables *tables, uint64_t index)
{
	return index && index < tables->strings.size ? (char *)tables->strings.data + index : NULL;
}

static char *copy_string(const struct tables *tables, int64_t tag)
{
	const char *text = tables_string(tables, dynamic_value(&tables->tags, tag));

	return text ? xstrndup(text, MAX_PATH_LIST) : NULL;
}

static void read_segments(const struct elf_file *file, struct dynamic *dynamic)
{
	const Elf64_Phdr *interpreter = elf_file_segment(file, PT_INTERP);
	struct blob path;

	for (size_t i = 0; i < file->segment_count; i++) {
		const Elf64_Phdr *segment = &file->segments[i];

		if (segment->p_type == PT_LOAD && segment->p_flags & PF_X)
			dynamic->code_pages += howmany(
				segment->p_vaddr % getpagesize() + segment->p_memsz, getpagesize());
	}
	if (interpreter && interpreter->p_filesz <= PATH_MAX &&
	    elf_file_read(file, interpreter->p_offset, interpreter->p_filesz, &path) == 0)
		dynamic->interpreter = (char *)path.data;
}

static void read_needed(const struct tables *tables, struct dynamic *dynamic)
{
	const Elf64_Dyn *tags = (const Elf64_Dyn *)tables->tags.data;
	size_t count = tables->tags.size / sizeof(*tags);

	for (size_t i = 0; i < count && tags[i].d_tag != DT_NULL; i++) {
		const char *name = tables_string(tables, tags[i].d_un.d_val);

		if (tags[i].d_tag == DT_NEEDED && name &&
		    dynamic->needed.count < DYNAMIC_MAX_NEEDED)
			vec_push(&dynamic->needed, xstrndup(name, PATH_MAX));
	}
}

int dynamic_load(struct binary *binary, struct dynamic **out, struct error *error)
{
	CLEANUP(tables_clear) struct tables tables = { 0 };
	struct dynamic *dynamic;

	if (!tables_read(binary->file, &tables))
		return error_set(error, ENOEXEC, "its dynamic segment is damaged");
	dynamic = xcalloc(1, sizeof(*dynamic));
	read_segments(binary->file, dynamic);
	read_needed(&tables, dynamic);
	dynamic->soname = copy_string(&tables, DT_SONAME);
	dynamic->rpath = copy_string(&tables, DT_RPATH);
	dynamic->runpath = copy_string(&tables, DT_RUNPATH);
	*out = dynamic;
	return 0;
}

void dynamic_free(struct dynamic *dynamic)
{
	if (!dynamic)
		return;
	vec_foreach(name, &dynamic->needed)
		free(*name);
	vec_free(&dynamic->needed);
	free(dynamic->interpreter);
	free(dynamic->soname);
	free(dynamic->rpath);
	free(dynamic->runpath);
	free(dynamic);
}

struct visitor {
	const struct elf_file *file;
	const struct tables *tables;
	void (*visit)(void *context, const struct dynamic_relocation *);
	void *context;
};

static bool visit_table(const struct visitor *visitor, uint64_t address, uint64_t size)
{
	AUTO_BLOB struct blob table = { 0 };
	AUTO_BLOB struct blob symbols = { 0 };
	size_t count = size / sizeof(Elf64_Rela);
	const Elf64_Rela *entries;
	uint64_t last_symbol = 0;

	if (!count || elf_file_read_address(visitor->file, address, size, &table) < 0)
		return !count;
	entries = (const Elf64_Rela *)table.data;
	for (size_t i = 0; i < count; i++)
		last_symbol = MAX(last_symbol, ELF64_R_SYM(entries[i].r_info));
	if (last_symbol &&
	    elf_file_read_address(visitor->file, dynamic_value(&visitor->tables->tags, DT_SYMTAB),
				  (last_symbol + 1) * sizeof(Elf64_Sym), &symbols) < 0)
		return false;
	for (size_t i = 0; i < count; i++) {
		uint64_t index = ELF64_R_SYM(entries[i].r_info);
		struct dynamic_relocation relocation = {
			.slot = entries[i].r_offset,
			.type = ELF64_R_TYPE(entries[i].r_info),
			.addend = entries[i].r_addend,
		};

		if (index && symbols.data) {
			const Elf64_Sym *symbol = (const Elf64_Sym *)symbols.data + index;

			relocation.name = tables_string(visitor->tables, symbol->st_name);
			relocation.value = symbol->st_shndx == SHN_UNDEF ? 0 : symbol->st_value;
			relocation.is_resolver = ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC;
		}
		visitor->visit(visitor->context, &relocation);
	}
	return true;
}

bool dynamic_visit_relocations(struct binary *binary,
			       void (*visit)(void *context, const struct dynamic_relocation *),
			       void *context)
{
	CLEANUP(tables_clear) struct tables tables = { 0 };
	struct visitor visitor = { binary->file, &tables, visit, context };
	const struct blob *tags = &tables.tags;

	if (!tables_read(binary->file, &tables))
		return false;
	if (!tags->size) {
		const Elf64_Shdr *section = elf_file_section(binary->file, ".rela.plt");

		return !section || visit_table(&visitor, section->sh_addr, section->sh_size);
	}
	return visit_table(&visitor, dynamic_value(tags, DT_RELA),
			   dynamic_value(tags, DT_RELASZ)) &&
	       visit_table(&visitor, dynamic_value(tags, DT_JMPREL),
			   dynamic_value(tags, DT_PLTRELSZ));
}
