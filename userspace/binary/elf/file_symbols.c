#include "binary/elf/file_symbols.h"

#include "base/text.h"

#include <gelf.h>
#include <limits.h>

#define TABLE_SIZE_MAX (256 << 20)

struct search {
	const char *const *names;
	struct file_symbol *found;
	size_t count, missing;
};

static void search_table(Elf *elf, Elf_Scn *section, size_t strings, struct search *search)
{
	Elf_Data *data = elf_getdata(section, NULL);
	GElf_Sym symbol;

	for (int i = 0; data && search->missing && i < INT_MAX && gelf_getsym(data, i, &symbol);
	     i++) {
		const char *name = symbol.st_shndx == SHN_UNDEF || !symbol.st_value
					   ? NULL
					   : elf_strptr(elf, strings, symbol.st_name);

		for (size_t wanted = 0; name && wanted < search->count; wanted++)
			if (!search->found[wanted].address && streq(name, search->names[wanted])) {
				search->found[wanted] =
					(struct file_symbol){ symbol.st_value, symbol.st_size };
				search->missing--;
			}
	}
}

static void search_tables(Elf *elf, uint32_t type, struct search *search)
{
	for (Elf_Scn *section = NULL; search->missing && (section = elf_nextscn(elf, section));) {
		GElf_Shdr header, strings;

		if (!gelf_getshdr(section, &header) || header.sh_type != type)
			continue;
		if (header.sh_size <= TABLE_SIZE_MAX &&
		    gelf_getshdr(elf_getscn(elf, header.sh_link), &strings) &&
		    strings.sh_size <= TABLE_SIZE_MAX)
			search_table(elf, section, header.sh_link, search);
		return;
	}
}

void file_symbols_find(struct binary *binary, const char *const *names, size_t count,
		       struct file_symbol *out)
{
	struct search search = { names, out, count, count };

	memset(out, 0, count * sizeof(*out));
	search_tables(binary_elf(binary), SHT_DYNSYM, &search);
	search_tables(binary_elf(binary), SHT_SYMTAB, &search);
}

uint64_t file_word_at(const struct binary *binary, uint64_t address)
{
	uint64_t offset, word;

	if (!address || !binary_address_to_offset(binary, address, &offset) ||
	    binary_read(binary, offset, &word, sizeof(word)) < 0)
		return 0;
	return word;
}
