#include "binary/code/frame_notes.h"

#include "binary/unwind/cfi.h"

#include <dwarf.h>

int compare_addresses(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static bool starts_inside_frame(const struct eh_frame *frame, const struct fde_range *range)
{
	struct cfi_machine machine;
	const struct cfi_rule *cfa = &machine.state.cfa;

	cfi_begin(&machine, frame, range);
	while (cfi_next_row(&machine))
		if (machine.end)
			return cfa->kind != CFI_IS_REGISTER || cfa->source != UNWIND_REG_SP ||
			       cfa->offset != UNWIND_CFA_AT_ENTRY;
	return false;
}

static uint64_t read_call_site_field(struct byte_cursor *cursor, uint8_t encoding)
{
	if (encoding == DW_EH_PE_uleb128)
		return bytes_uleb(cursor);
	if (encoding != DW_EH_PE_udata4 && encoding != DW_EH_PE_sdata4)
		cursor->failed = true;
	return bytes_unsigned(cursor, 4);
}

/* `table` is at a function's language-specific data, in the layout of gcc, clang and rustc. */
static void add_landing_pads(struct frame_notes *notes, struct byte_cursor table,
			     const struct fde *fde)
{
	struct byte_cursor sites;
	uint8_t encoding;

	/* No compiler gives the pads another base than the function's start, by default. */
	if (bytes_unsigned(&table, 1) != DW_EH_PE_omit)
		return;
	if (bytes_unsigned(&table, 1) != DW_EH_PE_omit)
		bytes_uleb(&table); /* where the types are */
	encoding = bytes_unsigned(&table, 1);
	sites = bytes_take(&table, bytes_uleb(&table));
	/* A call site takes at least a byte of code, which bounds the work for a hostile file. */
	for (uint64_t i = 0; i < fde->size && !sites.failed && bytes_left(&sites); i++) {
		uint64_t pad;

		read_call_site_field(&sites, encoding); /* start */
		read_call_site_field(&sites, encoding); /* length */
		pad = read_call_site_field(&sites, encoding);
		bytes_uleb(&sites); /* action */
		if (pad && pad < fde->size && !sites.failed &&
		    notes->landing_pads.count < FRAME_NOTES_MAX_PADS)
			vec_push(&notes->landing_pads, fde->address + pad);
	}
}

void frame_notes_load(const struct elf_file *file, struct frame_notes *notes)
{
	CLEANUP(eh_frame_clear) struct eh_frame frame = { 0 };
	const Elf64_Shdr *section = elf_file_section(file, ".gcc_except_table");
	AUTO_BLOB struct blob tables = { 0 };

	if (eh_frame_load(file, &frame, NULL) < 0)
		return;
	if (section && elf_file_read_section(file, section, &tables) < 0)
		section = NULL;
	vec_foreach(range, &frame.ranges) {
		struct fde fde = eh_frame_fde(&frame, range);

		if (starts_inside_frame(&frame, range))
			idmap_set(&notes->inner_starts, range->offset, true);
		if (section && fde.lsda)
			add_landing_pads(
				notes,
				bytes_at(tables.data, tables.size, fde.lsda - section->sh_addr),
				&fde);
	}
	vec_sort(&notes->landing_pads, compare_addresses);
}

void frame_notes_clear(struct frame_notes *notes)
{
	idmap_clear(&notes->inner_starts);
	vec_free(&notes->landing_pads);
}

size_t frame_notes_seek_pad(const struct frame_notes *notes, uint64_t address)
{
	size_t low = 0, high = notes->landing_pads.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (notes->landing_pads.items[middle] < address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}
