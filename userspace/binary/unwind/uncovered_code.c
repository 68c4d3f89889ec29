#include "binary/unwind/uncovered_code.h"

#include "base/macros.h"
#include "binary/elf/sort.h"

/* What compilers align functions to by default. */
#define FUNCTION_ALIGNMENT 16

static void add_if_code(const struct elf_file *file, uint64_t address, uint64_t size,
			code_ranges *ranges)
{
	uint64_t offset;

	if (size && elf_file_code_offset(file, address, size, &offset) && offset < file->size)
		vec_push(ranges, (struct code_range){ offset, MIN(size, file->size - offset) });
}

void code_ranges_of_file(const struct elf_file *file, code_ranges *ranges)
{
	const Elf64_Shdr *section;
	uint32_t end = 0;
	size_t kept = 0;

	for (size_t i = 1; (section = elf_file_section_at(file, i)); i++)
		if (section->sh_flags & SHF_EXECINSTR && section->sh_type != SHT_NOBITS)
			add_if_code(file, section->sh_addr, section->sh_size, ranges);
	if (!elf_file_section_at(file, 1))
		for (size_t i = 0; i < file->segment_count; i++)
			if (file->segments[i].p_type == PT_LOAD)
				add_if_code(file, file->segments[i].p_vaddr,
					    file->segments[i].p_filesz, ranges);
	sort_by_offset(ranges->items, ranges->count, sizeof(*ranges->items));
	vec_foreach(range, ranges) {
		if (range->offset < end)
			continue;
		end = range->offset + range->size;
		ranges->items[kept++] = *range;
	}
	ranges->count = kept;
}

void code_ranges_subtract(code_ranges *ranges, code_ranges *covered)
{
	code_ranges left = { 0 };
	uint32_t at = 0;
	size_t next = 0;

	sort_by_offset(covered->items, covered->count, sizeof(*covered->items));
	vec_foreach(range, ranges) {
		uint32_t end = range->offset + range->size;

		at = MAX(at, range->offset);
		for (; next < covered->count && covered->items[next].offset < end; next++) {
			struct code_range cover = covered->items[next];

			if (cover.offset > at && (cover.offset - at >= FUNCTION_ALIGNMENT ||
						  cover.offset % FUNCTION_ALIGNMENT))
				vec_push(&left, (struct code_range){ at, cover.offset - at });
			at = MAX(at, cover.offset + cover.size);
		}
		if (at < end)
			vec_push(&left, (struct code_range){ at, end - at });
	}
	vec_free(ranges);
	*ranges = left;
}

uint64_t code_ranges_size(const code_ranges *ranges)
{
	uint64_t size = 0;

	vec_foreach(range, ranges)
		size += range->size;
	return size;
}

void uncovered_code_read(const struct elf_file *file, const code_ranges *ranges,
			 struct uncovered_code *code)
{
	uint64_t end = 0;

	code->is_compat = file->is_compat;
	vec_foreach(range, ranges) {
		struct code_gap gap = { code->bytes.count, range->size, range->offset, 0 };
		AUTO_BLOB struct blob bytes = { 0 };
		enum gap_content content;

		if (!gap.size || !elf_file_offset_to_address(file, gap.offset, &gap.address) ||
		    gap.address < end || gap.address + gap.size < gap.address ||
		    elf_file_read(file, gap.offset, gap.size, &bytes) < 0)
			continue;
		content = gap_content_of(bytes.data, bytes.size, file->is_compat);
		if (content == GAP_RUNTIME)
			vec_push(&code->of_runtimes, *range);
		if (content != GAP_FUNCTIONS)
			continue;
		end = gap.address + gap.size;
		vec_extend(&code->bytes, gap.position + gap.size);
		memcpy(code->bytes.items + gap.position, bytes.data, gap.size);
		vec_push(&code->gaps, gap);
	}
}

void uncovered_code_clear(struct uncovered_code *code)
{
	vec_free(&code->gaps);
	vec_free(&code->bytes);
	vec_free(&code->of_runtimes);
}

uint32_t uncovered_code_position(const struct uncovered_code *code, uint64_t address)
{
	const struct code_gap *gap = code->gaps.items;

	if (!code->gaps.count)
		return NO_POSITION;
	for (size_t count = code->gaps.count; count > 1; count -= count / 2)
		if (gap[count / 2].address <= address)
			gap += count / 2;
	return address - gap->address < gap->size ? gap->position + (address - gap->address)
						  : NO_POSITION;
}

const struct code_gap *uncovered_code_gap(const struct uncovered_code *code, uint32_t position)
{
	const struct code_gap *gaps = code->gaps.items;

	return &gaps[count_up_to_offset(gaps, code->gaps.count, sizeof(*gaps), position) - 1];
}
