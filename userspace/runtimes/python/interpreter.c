#include "runtimes/python/interpreter.h"

#include "base/text.h"
#include "runtimes/python/layouts.h"

#include <gelf.h>
#include <limits.h>

#define TABLE_SIZE_MAX (256 << 20)

enum wanted {
	EVALUATOR,
	RUNTIME,
	VERSION,
	CODE_TYPE,
	WANTED_COUNT,
};

static const char *const names[WANTED_COUNT] = { PYTHON_EVALUATOR, "_PyRuntime", "Py_Version",
						 "PyCode_Type" };

static void search_table(Elf *elf, Elf_Scn *section, size_t strings, uint64_t *addresses)
{
	Elf_Data *data = elf_getdata(section, NULL);
	GElf_Sym symbol;

	for (int i = 0; data && i < INT_MAX && gelf_getsym(data, i, &symbol); i++) {
		const char *name = symbol.st_shndx == SHN_UNDEF
					   ? NULL
					   : elf_strptr(elf, strings, symbol.st_name);

		for (int wanted = 0; name && wanted < WANTED_COUNT; wanted++)
			if (streq(name, names[wanted]))
				addresses[wanted] = symbol.st_value;
	}
}

static void search_tables(Elf *elf, uint32_t type, uint64_t *addresses)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		GElf_Shdr header, strings;

		if (!gelf_getshdr(section, &header) || header.sh_type != type)
			continue;
		if (header.sh_size <= TABLE_SIZE_MAX &&
		    gelf_getshdr(elf_getscn(elf, header.sh_link), &strings) &&
		    strings.sh_size <= TABLE_SIZE_MAX)
			search_table(elf, section, header.sh_link, addresses);
		return;
	}
}

/* 0 if the file lacks it. */
static uint64_t word_at(const struct binary *binary, uint64_t address)
{
	uint64_t offset, word;

	if (!address || !binary_address_to_offset(binary, address, &offset) ||
	    binary_read(binary, offset, &word, sizeof(word)) < 0)
		return 0;
	return word;
}

void python_interpreter_read(struct binary *binary, struct python_interpreter *out)
{
	uint64_t addresses[WANTED_COUNT] = { 0 }, offset;

	*out = (struct python_interpreter){ 0 };
	search_tables(binary_elf(binary), SHT_DYNSYM, addresses);
	if (!addresses[EVALUATOR])
		search_tables(binary_elf(binary), SHT_SYMTAB, addresses);
	if (!addresses[EVALUATOR] ||
	    !binary_address_to_offset(binary, addresses[EVALUATOR], &offset))
		return;
	out->evaluator_offset = offset;
	out->runtime_distance = (int64_t)(addresses[RUNTIME] - addresses[EVALUATOR]);
	out->version = word_at(binary, addresses[VERSION]);
	out->layout = addresses[RUNTIME] ? python_layout_of(out->version) : NULL;
	/* A free-threaded build, or one that traces references, has larger objects. */
	if (out->layout &&
	    word_at(binary, addresses[CODE_TYPE] + PYTHON_TYPE_SIZES) != out->layout->code_size)
		out->layout = NULL;
}
