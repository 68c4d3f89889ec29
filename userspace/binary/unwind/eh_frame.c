#include "binary/unwind/eh_frame.h"

#include "base/alloc.h"
#include "binary/elf/sort.h"
#include "bpf/arch/unwind_rule.h"

#include <dwarf.h>
#include <zlib.h>

/* No deflate stream inflates to more than this many times its size. */
#define MAX_INFLATION 1032

static uint64_t read_encoded(struct byte_cursor *cursor, uint8_t encoding, bool is_compat)
{
	switch (encoding & 0x0f) {
	case DW_EH_PE_absptr:
		return bytes_unsigned(cursor, unwind_word_size(is_compat));
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return bytes_unsigned(cursor, 8);
	case DW_EH_PE_udata4:
		return bytes_unsigned(cursor, 4);
	case DW_EH_PE_sdata4:
		return bytes_signed(cursor, 4);
	case DW_EH_PE_udata2:
		return bytes_unsigned(cursor, 2);
	case DW_EH_PE_sdata2:
		return bytes_signed(cursor, 2);
	case DW_EH_PE_uleb128:
		return bytes_uleb(cursor);
	case DW_EH_PE_sleb128:
		return bytes_sleb(cursor);
	default:
		cursor->failed = true;
		return 0;
	}
}

/* `here` is the address of the pointer itself. */
static uint64_t read_pointer(struct byte_cursor *cursor, uint8_t encoding, uint64_t here,
			     bool is_compat)
{
	uint64_t value = read_encoded(cursor, encoding, is_compat);

	if ((encoding & 0xf0) == DW_EH_PE_pcrel)
		return value ? here + value : 0;
	cursor->failed |= (encoding & 0xf0) != DW_EH_PE_absptr;
	return value;
}

static struct byte_cursor take_record(struct byte_cursor *cursor)
{
	uint64_t length = bytes_unsigned(cursor, 4);

	return bytes_take(cursor, length == UINT32_MAX ? bytes_unsigned(cursor, 8) : length);
}

static struct byte_cursor record_at(const struct eh_frame *frame, uint64_t position)
{
	struct byte_cursor cursor = bytes_at(frame->section.data, frame->section.size, position);

	return take_record(&cursor);
}

static bool parse_augmentation(const char *letters, struct byte_cursor data, struct cie *cie)
{
	for (; *letters; letters++) {
		if (*letters == 'R')
			cie->pointer_encoding = bytes_unsigned(&data, 1);
		else if (*letters == 'P')
			read_encoded(&data, bytes_unsigned(&data, 1), cie->is_compat);
		else if (*letters == 'L')
			cie->lsda_encoding = bytes_unsigned(&data, 1);
		else if (*letters == 'S')
			cie->is_signal_frame = true;
		else
			return false;
	}
	return !data.failed;
}

static bool parse_cie(const struct eh_frame *frame, struct byte_cursor record, struct cie *cie)
{
	const char *augmentation;
	uint8_t version;

	if (bytes_left(&record) > EH_FRAME_MAX_CIE_SIZE ||
	    bytes_unsigned(&record, 4) != (frame->is_debug_frame ? UINT32_MAX : 0))
		return false;
	version = bytes_unsigned(&record, 1);
	augmentation = bytes_string(&record);
	*cie = (struct cie){ .has_augmentation_data = augmentation[0] == 'z',
			     .lsda_encoding = DW_EH_PE_omit,
			     .is_compat = frame->is_compat };
	/* Version 4 gives the sizes of an address and of a segment selector. */
	if (version == 4 &&
	    bytes_unsigned(&record, 2) != (uint64_t)unwind_word_size(cie->is_compat))
		return false;
	cie->code_factor = bytes_uleb(&record);
	cie->data_factor = bytes_sleb(&record);
	if ((version != 1 && version != 3 && version != 4) ||
	    unwind_register(bytes_uleb(&record), cie->is_compat) != UNWIND_REG_RETURN)
		return false;
	if (augmentation[0] &&
	    (!cie->has_augmentation_data ||
	     !parse_augmentation(augmentation + 1, bytes_take(&record, bytes_uleb(&record)), cie)))
		return false;
	cie->instructions = record;
	return !record.failed;
}

/* Neighbours mostly share a CIE: `cie_position` says which one `fde` holds already. */
static bool parse_fde(const struct eh_frame *frame, struct byte_cursor record, struct fde *fde,
		      uint64_t *cie_position)
{
	uint64_t position = record.at - frame->section.data;
	uint64_t pointer = bytes_unsigned(&record, 4);
	uint64_t cie_at = frame->is_debug_frame ? pointer : position - pointer;

	/* A CIE's own mark, in either format, leads to no earlier record. */
	if (cie_at >= position || bytes_left(&record) > EH_FRAME_MAX_FDE_SIZE)
		return false;
	if (*cie_position != cie_at) {
		*cie_position = UINT64_MAX;
		if (!parse_cie(frame, record_at(frame, cie_at), &fde->cie))
			return false;
		*cie_position = cie_at;
	}
	fde->address = read_pointer(&record, fde->cie.pointer_encoding,
				    frame->address + position + 4, frame->is_compat);
	fde->size = read_encoded(&record, fde->cie.pointer_encoding, frame->is_compat);
	fde->lsda = 0;
	if (fde->cie.has_augmentation_data) {
		struct byte_cursor data = bytes_take(&record, bytes_uleb(&record));

		if (fde->cie.lsda_encoding != DW_EH_PE_omit)
			fde->lsda = read_pointer(&data, fde->cie.lsda_encoding,
						 frame->address + (data.at - frame->section.data),
						 frame->is_compat);
	}
	fde->instructions = record;
	fde->bias = frame->address - (uintptr_t)frame->section.data;
	return !record.failed;
}

struct fde eh_frame_fde(const struct eh_frame *frame, const struct fde_range *range)
{
	uint64_t cie_position = UINT64_MAX;
	struct fde fde = { 0 };

	parse_fde(frame, record_at(frame, range->position), &fde, &cie_position);
	return fde;
}

uint64_t fde_read_address(const struct fde *fde, struct byte_cursor *code)
{
	return read_pointer(code, fde->cie.pointer_encoding, (uintptr_t)code->at + fde->bias,
			    fde->cie.is_compat);
}

/* With no section headers, its end is known only from its terminator. */
static int read_by_segment(const struct elf_file *file, struct eh_frame *frame)
{
	const Elf64_Phdr *segment = elf_file_segment(file, PT_GNU_EH_FRAME);
	AUTO_BLOB struct blob header = { 0 };
	struct byte_cursor cursor;
	uint64_t skipped, offset;

	if (!segment || elf_file_read(file, segment->p_offset, 12, &header) < 0)
		return -ENODATA;
	cursor = bytes_at(header.data, header.size, 4);
	frame->address =
		read_pointer(&cursor, header.data[1], segment->p_vaddr + 4, file->is_compat);
	segment = elf_file_segment_at(file, frame->address);
	if (cursor.failed || header.data[0] != 1 || !segment)
		return -ENODATA;
	skipped = frame->address - segment->p_vaddr;
	offset = segment->p_offset + skipped;
	return elf_file_read(file, offset, MIN(segment->p_filesz - skipped, file->size - offset),
			     &frame->section);
}

static int read_section(const struct elf_file *file, struct eh_frame *frame)
{
	const Elf64_Shdr *section = elf_file_section(file, ".eh_frame");
	int r = elf_file_read_section(file, section, &frame->section);

	if (r == 0)
		frame->address = section->sh_addr;
	return r == -ENODATA ? read_by_segment(file, frame) : r;
}

static int index_records(const struct elf_file *file, struct eh_frame *frame)
{
	struct byte_cursor cursor = bytes_at(frame->section.data, frame->section.size, 0);
	uint64_t cie_position = UINT64_MAX, offset;
	struct fde fde = { 0 };

	frame->is_compat = file->is_compat;
	for (;;) {
		uint32_t position = cursor.at - frame->section.data;
		struct byte_cursor record = take_record(&cursor);

		if (!bytes_left(&record)) {
			frame->section.size = position;
			frame->section.data = xreallocarray(frame->section.data, position + 1, 1);
			return 0;
		}
		if (!parse_fde(frame, record, &fde, &cie_position) || !fde.size ||
		    !elf_file_code_offset(file, fde.address, fde.size, &offset))
			continue;
		if (frame->ranges.count == EH_FRAME_MAX_FUNCTIONS)
			return -EFBIG;
		vec_push(&frame->ranges, (struct fde_range){ offset, fde.size, position });
	}
}

static void sort_ranges(struct eh_frame *frame)
{
	struct fde_range *ranges = frame->ranges.items;
	size_t kept = 0;

	sort_by_offset(ranges, frame->ranges.count, sizeof(*ranges));
	for (size_t i = 0; i < frame->ranges.count; i++)
		if (!kept || ranges[i].offset >= ranges[kept - 1].offset + ranges[kept - 1].size)
			ranges[kept++] = ranges[i];
	frame->ranges.items = xreallocarray(ranges, kept + 1, sizeof(*ranges));
	frame->ranges.count = frame->ranges.capacity = kept;
}

int eh_frame_load(const struct elf_file *file, struct eh_frame *frame, struct error *error)
{
	int r = read_section(file, frame);

	if (r == -ENODATA)
		return 0;
	if (r == 0)
		r = index_records(file, frame);
	if (r == -EFBIG)
		return error_set(
			error, r,
			"its unwind data is over the limit of 1 GiB and %d functions, or of memory",
			EH_FRAME_MAX_FUNCTIONS);
	if (r < 0)
		return error_set(error, r, "cannot read its unwind data: %m");
	sort_ranges(frame);
	return 0;
}

static bool read_compressed(const struct elf_file *file, const Elf64_Shdr *section,
			    struct blob *out)
{
	AUTO_BLOB struct blob packed = { 0 };
	Elf64_Chdr header;
	size_t skipped = elf_file_read_compression(file, section, &header);
	uLongf size;

	if (!skipped || section->sh_size < skipped ||
	    elf_file_read(file, section->sh_offset, section->sh_size, &packed) < 0)
		return false;
	size = header.ch_size;
	if (header.ch_type != ELFCOMPRESS_ZLIB ||
	    size > MIN(ELF_MAX_TABLE_SIZE, packed.size * MAX_INFLATION) ||
	    !(out->data = malloc(size + 1)) ||
	    uncompress(out->data, &size, packed.data + skipped, packed.size - skipped) != Z_OK)
		return false;
	out->size = size;
	return true;
}

void debug_frame_load(const struct elf_file *file, struct eh_frame *frame)
{
	const Elf64_Shdr *section = elf_file_section(file, ".debug_frame");
	bool is_read = section && section->sh_flags & SHF_COMPRESSED
			       ? read_compressed(file, section, &frame->section)
			       : elf_file_read_section(file, section, &frame->section) == 0;

	frame->is_debug_frame = true;
	if (is_read && index_records(file, frame) == 0)
		sort_ranges(frame);
	else
		eh_frame_clear(frame);
}

void eh_frame_clear(struct eh_frame *frame)
{
	blob_free(&frame->section);
	vec_free(&frame->ranges);
}

size_t eh_frame_seek(const struct eh_frame *frame, uint64_t offset)
{
	const struct fde_range *ranges = frame->ranges.items;
	size_t after = count_up_to_offset(ranges, frame->ranges.count, sizeof(*ranges), offset);

	return after && offset - ranges[after - 1].offset < ranges[after - 1].size ? after - 1
										   : after;
}

const struct fde_range *eh_frame_find(const struct eh_frame *frame, uint64_t offset)
{
	size_t i = eh_frame_seek(frame, offset);

	if (i == frame->ranges.count || frame->ranges.items[i].offset > offset)
		return NULL;
	return &frame->ranges.items[i];
}
