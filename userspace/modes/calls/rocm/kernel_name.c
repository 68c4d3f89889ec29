#include "modes/calls/rocm/kernel_name.h"

#include "base/alloc.h"
#include "base/idmap.h"
#include "base/intern.h"
#include "base/text.h"
#include "binary/symbols/demangle.h"
#include "probes/file_parts.h"

#include <gelf.h>

#define MAX_TABLE_SIZE (256 << 20)
#define MAX_HANDLES (1 << 20)
#define MAX_NAME 4096

/* The variables of a file that are the size of a pointer. */
struct handles {
	uint64_t code_shift; /* from an offset in its first code segment to the address there */
	uint64_t code_start, code_end; /* offsets */
	struct idmap by_address;
	struct intern names;
};

static void find_code(Elf *elf, struct handles *handles)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type == PT_LOAD && segment.p_flags & PF_X) {
			handles->code_shift = segment.p_vaddr - segment.p_offset;
			handles->code_start = segment.p_offset;
			handles->code_end = segment.p_offset + segment.p_filesz;
			return;
		}
	}
}

static void add_table(Elf *elf, Elf_Scn *section, size_t strings, struct handles *handles)
{
	Elf_Data *data = elf_getdata(section, NULL);
	GElf_Sym symbol;

	for (int i = 0;
	     data && handles->by_address.count < MAX_HANDLES && gelf_getsym(data, i, &symbol);
	     i++) {
		const char *name;

		if (GELF_ST_TYPE(symbol.st_info) != STT_OBJECT ||
		    symbol.st_size != sizeof(uint64_t) || symbol.st_shndx == SHN_UNDEF ||
		    intern_memory(&handles->names) > MAX_TABLE_SIZE)
			continue;
		name = elf_strptr(elf, strings, symbol.st_name);
		if (name && *name && strnlen(name, MAX_NAME) < MAX_NAME)
			idmap_set(&handles->by_address, symbol.st_value,
				  intern_string(&handles->names, name));
	}
}

static bool has_modest_size(Elf_Scn *section, GElf_Shdr *header)
{
	return gelf_getshdr(section, header) && header->sh_size <= MAX_TABLE_SIZE &&
	       !(header->sh_flags & SHF_COMPRESSED);
}

static int handles_load(struct binary *binary, void **part, struct error *error UNUSED)
{
	struct handles *handles = xcalloc(1, sizeof(*handles));
	Elf *elf = binary_elf(binary);
	GElf_Shdr header, strings;

	find_code(elf, handles);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (has_modest_size(section, &header) &&
		    (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM) &&
		    has_modest_size(elf_getscn(elf, header.sh_link), &strings))
			add_table(elf, section, header.sh_link, handles);
	*part = handles;
	return 0;
}

static void handles_free(void *part)
{
	struct handles *handles = part;

	idmap_clear(&handles->by_address);
	intern_clear(&handles->names);
	free(handles);
}

static size_t handles_memory(const void *part)
{
	const struct handles *handles = part;

	return handles->by_address.capacity * sizeof(struct idmap_entry) +
	       intern_memory(&handles->names);
}

static const struct file_part handles_part = { .load = handles_load,
					       .free = handles_free,
					       .memory = handles_memory };

static void read_names(void *file)
{
	const struct dynamic *dynamic = file_dynamic(file);

	for (size_t i = 0; dynamic && i < dynamic->needed.count; i++)
		if (text_after(dynamic->needed.items[i], "libamdhip64") &&
		    mapped_file_symbols(file))
			mapped_file_part(file, &handles_part, NULL);
}

static void release_file(void *file)
{
	mapped_file_unref(file);
}

void hip_read_names_ahead(const struct mode_host *host, const struct target_change *change)
{
	bool all = change->kind == CHANGE_RESCAN ||
		   (change->kind == CHANGE_PROCESS && !change->parent);

	for (size_t i = 0; change->space && i < change->space->count; i++) {
		const struct mapping *mapping = &change->space->mappings[i];

		if (mapping->kind == MAPPING_FILE && (all || mapping == change->mapping))
			mode_offload(host, read_names, release_file,
				     mapped_file_ref(mapping->file));
	}
}

static const char *stub_symbol(const struct mapping *mapping, uint64_t address)
{
	const struct symbols *symbols = mapped_file_symbols(mapping->file);
	uint64_t offset = address - mapping->start + mapping->offset;
	const struct symbol *symbol = symbols ? symbols_find(symbols, offset) : NULL;

	return symbol && symbol->offset == offset ? symbol->name : NULL;
}

/* `code` is the nearest mapping below the address, since a file's data lie above its code. */
static const char *handle_symbol(const struct mapping *code, uint64_t address)
{
	const struct handles *handles = mapped_file_part(code->file, &handles_part, NULL);
	uint32_t name;

	if (!handles || code->offset >= handles->code_end ||
	    code->offset + (code->end - code->start) <= handles->code_start)
		return NULL;
	name = idmap_get(&handles->by_address,
			 address - code->start + code->offset + handles->code_shift);
	return name ? intern_data(&handles->names, name) : NULL;
}

char *hip_kernel_name(const struct address_space *space, uint64_t address)
{
	const struct mapping *below = NULL;
	const char *symbol;

	for (size_t i = 0; i < space->count && space->mappings[i].start <= address; i++)
		below = &space->mappings[i];
	if (!below || below->kind != MAPPING_FILE)
		return NULL;
	symbol = address < below->end ? stub_symbol(below, address) : handle_symbol(below, address);
	return symbol ? demangle(symbol) ?: xstrdup(symbol) : NULL;
}
