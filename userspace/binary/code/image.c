#include "binary/code/image.h"

#include "arch/abi.h"
#include "base/alloc.h"
#include "base/units.h"
#include "binary/elf/debug_file.h"
#include "binary/elf/dynamic.h"

#include <stdatomic.h>

#define MAX_DECODE_ROUNDS 16
#define MIN_DECODE_BUDGET (16 << 20)

struct loader {
	struct image *image;
	const struct elf_file *file;
	uint64_t bytes;
	const Elf64_Shdr *got;
};

/* The loader goes by segments, so they and not the sections say where a probe lands. */
static int add_area(struct loader *loader, uint64_t address, uint64_t size, bool is_code,
		    struct error *error)
{
	const Elf64_Phdr *segment = elf_file_segment_at(loader->file, address);
	struct image_area area = { .address = address, .size = size, .is_code = is_code };

	if (!size || !segment || address + size < address ||
	    size > segment->p_filesz - (address - segment->p_vaddr))
		return 0;
	if (size > IMAGE_MAX_BYTES - loader->bytes || loader->image->areas.count == IMAGE_MAX_AREAS)
		return error_set(error, EFBIG, "it has more than %s or %d sections of code",
				 size_text(IMAGE_MAX_BYTES).text, IMAGE_MAX_AREAS);
	area.offset = segment->p_offset + (address - segment->p_vaddr);
	loader->bytes += size;
	vec_push(&loader->image->areas, area);
	return 0;
}

static int read_areas(struct loader *loader, struct error *error)
{
	vec_foreach(area, &loader->image->areas) {
		struct blob bytes;
		int result = elf_file_read(loader->file, area->offset, area->size, &bytes);

		if (result < 0)
			return error_set(error, result, "its code is cut short, or too large");
		area->bytes = bytes.data;
	}
	return 0;
}

/* Sections spare us the symbol and unwind tables that share a segment with the code. */
static int add_sections(struct loader *loader, struct error *error)
{
	const Elf64_Shdr *section;
	int result = 0;

	for (size_t i = 1; !result && (section = elf_file_section_at(loader->file, i)); i++)
		if (section->sh_type == SHT_PROGBITS && section->sh_flags & SHF_EXECINSTR)
			result = add_area(loader, section->sh_addr, section->sh_size, true, error);
	section = elf_file_section(loader->file, ".rodata");
	if (!result && section && loader->image->areas.count)
		result = add_area(loader, section->sh_addr, section->sh_size, false, error);
	return result;
}

static int add_segments(struct loader *loader, struct error *error)
{
	int result = 0;

	for (size_t i = 0; !result && i < loader->file->segment_count; i++) {
		const Elf64_Phdr *segment = &loader->file->segments[i];

		if (segment->p_type == PT_LOAD && (segment->p_flags & (PF_X | PF_W)) != PF_W)
			result = add_area(loader, segment->p_vaddr, segment->p_filesz,
					  segment->p_flags & PF_X, error);
	}
	return result;
}

static void add_slot(void *context, const struct dynamic_relocation *relocation)
{
	struct loader *loader = context;
	struct image *image = loader->image;
	struct image_slot slot = { .address = relocation->addend };

	switch (relocation->type) {
	case ARCH_RELOC_JUMP_SLOT:
	case ARCH_RELOC_GLOB_DAT:
		if (!relocation->name)
			return;
		slot.name =
			intern_data(&image->names, intern_string(&image->names, relocation->name));
		slot.address = relocation->value;
		slot.is_resolver = relocation->is_resolver && relocation->value;
		break;
	case ARCH_RELOC_IRELATIVE:
		slot.is_resolver = true;
		break;
	case ARCH_RELOC_RELATIVE:
		/* Elsewhere it is a pointer that the program may change. */
		if (!loader->got || relocation->slot - loader->got->sh_addr >= loader->got->sh_size)
			return;
		break;
	default:
		return;
	}
	vec_push(&image->slots, slot);
	idmap_set(&image->slot_numbers, relocation->slot, image->slots.count);
}

int image_load(struct binary *binary, struct image **out, struct error *error)
{
	CLEANUP(image_freep) struct image *image = xcalloc(1, sizeof(*image));
	const struct elf_file *file = binary->file;
	struct loader loader = { .image = image,
				 .file = file,
				 .got = elf_file_section(file, ".got") };
	int result;

	if (file->header.e_machine != ARCH_ELF_MACHINE)
		return error_set(error, ENOEXEC, "only " ARCH_NAME " code can be probed");
	image->entry_point = file->header.e_entry;
	image->is_fixed = file->header.e_type == ET_EXEC;
	image->is_go =
		elf_file_section(file, ".go.buildinfo") || elf_file_section(file, ".gopclntab");
	result = add_sections(&loader, error);
	if (result == 0 && !image->areas.count)
		result = add_segments(&loader, error);
	if (result == 0)
		result = read_areas(&loader, error) ?: symbols_load(binary, &image->symbols, error);
	if (result < 0)
		return result;
	/* A slot that is missing only makes a call unknown, which is the safe side. */
	dynamic_visit_relocations(binary, add_slot, &loader);
	frame_notes_load(file, &image->notes);
	image->decode_budget = xmalloc(sizeof(*image->decode_budget));
	*image->decode_budget = MIN_DECODE_BUDGET + MAX_DECODE_ROUNDS * loader.bytes;
	*out = TAKE(image);
	return 0;
}

void image_free(struct image *image)
{
	if (!image)
		return;
	vec_foreach(area, &image->areas)
		free(area->bytes);
	vec_free(&image->areas);
	vec_free(&image->slots);
	idmap_clear(&image->slot_numbers);
	intern_clear(&image->names);
	frame_notes_clear(&image->notes);
	symbols_free(image->symbols);
	free(image->decode_budget);
	free(image);
}

size_t image_memory(const struct image *image)
{
	size_t bytes = symbols_memory(image->symbols) + intern_memory(&image->names) +
		       image->slots.capacity * sizeof(struct image_slot) +
		       image->slot_numbers.capacity * sizeof(struct idmap_entry);

	vec_foreach(area, &image->areas)
		bytes += area->size;
	return bytes;
}

const struct image_area *image_area(const struct image *image, uint64_t address)
{
	vec_foreach(area, &image->areas)
		if (address - area->address < area->size)
			return area;
	return NULL;
}

const uint8_t *image_bytes(const struct image *image, uint64_t address, uint64_t size)
{
	const struct image_area *area = image_area(image, address);

	if (!area || size > area->size - (address - area->address))
		return NULL;
	return area->bytes + (address - area->address);
}

uint64_t image_address(const struct image *image, uint64_t offset)
{
	vec_foreach(area, &image->areas)
		if (area->is_code && offset - area->offset < area->size)
			return area->address + (offset - area->offset);
	return 0;
}

uint64_t image_offset(const struct image *image, uint64_t address)
{
	const struct image_area *area = image_area(image, address);

	return area && area->is_code ? area->offset + (address - area->address) : 0;
}

const struct symbol *image_function(const struct image *image, uint64_t address, uint64_t *start)
{
	uint64_t offset = image_offset(image, address);
	const struct symbol *symbol = offset ? symbols_find(image->symbols, offset) : NULL;

	if (symbol && symbol->flags & SYMBOL_INFERRED)
		symbol = NULL;
	*start = symbol ? address - (offset - symbol->offset) : 0;
	return symbol;
}

bool image_may_decode(const struct image *image, uint64_t size)
{
	if (image->abandoned && *image->abandoned)
		return false;
	return atomic_fetch_sub(image->decode_budget, size) >= (int64_t)size;
}

const struct image_slot *image_slot(const struct image *image, uint64_t address)
{
	uint64_t number = idmap_get(&image->slot_numbers, address);

	return number ? &image->slots.items[number - 1] : NULL;
}

bool image_is_part(const struct image *image, const struct symbol *symbol)
{
	const char *suffix = symbol->name ? strstr(symbol->name, ".cold") : NULL;

	if (!symbol->name)
		return idmap_get(&image->notes.inner_starts, symbol->offset);
	return suffix && (!suffix[5] || (suffix[5] == '.' && suffix[6] >= '0' && suffix[6] <= '9'));
}
