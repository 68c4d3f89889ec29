#include "binary/symbols/dwarf_file.h"

#include "base/alloc.h"
#include "base/io.h"
#include "binary/elf/cursor.h"

#include <endian.h>
#include <libdeflate.h>
#include <zstd.h>

#ifndef ELFCOMPRESS_ZSTD
#define ELFCOMPRESS_ZSTD 2
#endif

#define MAX_NAME 32
/* More than zlib can do. DWARF shrinks by about 4. */
#define MAX_COMPRESSION 4096

static const char *const part_names[DEBUG_PART_COUNT] = {
	[DEBUG_INFO] = "info",	       [DEBUG_ABBREV] = "abbrev",
	[DEBUG_STR] = "str",	       [DEBUG_STR_OFFSETS] = "str_offsets",
	[DEBUG_RNGLISTS] = "rnglists", [DEBUG_RANGES] = "ranges",
	[DEBUG_ADDR] = "addr",	       [DEBUG_LINE] = "line",
	[DEBUG_LINE_STR] = "line_str", [DEBUG_CU_INDEX] = "cu_index",
	[DEBUG_LOC] = "loc",	       [DEBUG_LOCLISTS] = "loclists",
};

/* An ELF file with an empty section for each part. */
struct elf_image {
	Elf64_Ehdr header;
	Elf64_Shdr none, name_table, sections[DEBUG_PART_COUNT];
	char names[DEBUG_PART_COUNT][MAX_NAME];
};

struct packing {
	uint32_t method; /* 0 if the section is not compressed */
	uint64_t size, header_size;
};

static struct packing read_packing(const struct elf_file *file, const Elf64_Shdr *section,
				   const char *name)
{
	size_t word = file->header.e_ident[EI_CLASS] == ELFCLASS32 ? 4 : 8;
	uint8_t header[sizeof(Elf64_Chdr)] = { 0 };
	struct byte_cursor cursor = bytes_at(header, sizeof(header), 0);
	uint32_t method;

	if (!(section->sh_flags & SHF_COMPRESSED) && name[1] != 'z')
		return (struct packing){ .size = section->sh_size };
	pread_all(file->fd, header, sizeof(header), section->sh_offset);
	if (section->sh_flags & SHF_COMPRESSED) {
		method = bytes_unsigned(&cursor, word);
		return (struct packing){ method ?: UINT32_MAX, bytes_unsigned(&cursor, word),
					 3 * word };
	}
	/* A .zdebug section starts with "ZLIB" and its size in big-endian order. */
	bytes_take(&cursor, 4);
	return (struct packing){ ELFCOMPRESS_ZLIB, be64toh(bytes_unsigned(&cursor, 8)), 12 };
}

/* Not xmalloc(): under a memory cap, one file is refused and the capture goes on. */
static bool allocate(struct blob *blob, size_t size)
{
	*blob = (struct blob){ calloc(1, size + 1), size };
	return blob->data;
}

static bool unpack(const struct blob *stored, struct packing packing, struct blob *out)
{
	struct byte_cursor in = bytes_at(stored->data, stored->size, packing.header_size);
	struct libdeflate_decompressor *inflater;
	bool is_done;

	if (in.failed)
		return false;
	if (packing.method == ELFCOMPRESS_ZSTD)
		return ZSTD_decompress(out->data, out->size, in.at, bytes_left(&in)) == out->size;
	if (packing.method != ELFCOMPRESS_ZLIB || !(inflater = libdeflate_alloc_decompressor()))
		return false;
	is_done = libdeflate_zlib_decompress(inflater, in.at, bytes_left(&in), out->data, out->size,
					     NULL) == LIBDEFLATE_SUCCESS;
	libdeflate_free_decompressor(inflater);
	return is_done;
}

static int read_section(const struct elf_file *file, const Elf64_Shdr *section, const char *name,
			uint64_t *total, struct blob *out, struct error *error)
{
	struct packing packing = read_packing(file, section, name);
	uint64_t size = MAX(packing.size, section->sh_size);
	AUTO_BLOB struct blob stored = { 0 };

	if (size > DWARF_MAX_SIZE)
		return error_set(error, EFBIG, "its %s is over the limit of 4 GiB", name);
	if (*total + size > DWARF_MAX_SIZE)
		return error_set(error, EFBIG, "its DWARF is over the limit of 4 GiB");
	if (section->sh_size > file->size)
		return error_set(error, ENOEXEC, "its %s is cut short", name);
	if (packing.size > MAX_COMPRESSION * section->sh_size)
		return error_set(error, EFBIG,
				 "its %s is compressed by more than the limit of %d to 1", name,
				 MAX_COMPRESSION);
	*total += size;
	if (!allocate(&stored, section->sh_size) ||
	    (packing.method && !allocate(out, packing.size)))
		return error_set(error, ENOMEM, "there is no memory for its %s", name);
	if (pread_all(file->fd, stored.data, stored.size, section->sh_offset) !=
	    (ssize_t)stored.size)
		return error_set(error, ENOEXEC, "its %s is cut short", name);
	if (!packing.method)
		*out = (struct blob){ TAKE(stored.data), stored.size };
	else if (!unpack(&stored, packing, out))
		return error_set(error, ENOEXEC, "cannot decompress its %s", name);
	return 0;
}

static const Elf64_Shdr *find_section(const struct elf_file *file, enum dwarf_part part,
				      char name[MAX_NAME])
{
	/* A .dwo file's names have a suffix, and it may be the object file itself. */
	bool is_split = !elf_file_segment(file, PT_LOAD) && part != DEBUG_CU_INDEX &&
			(elf_file_section(file, ".debug_info.dwo") ||
			 elf_file_section(file, ".zdebug_info.dwo"));
	const Elf64_Shdr *section = NULL, *other;

	for (int is_old = 0; is_old < 2 && !section; is_old++) {
		snprintf(name, MAX_NAME, ".%sdebug_%s%s", is_old ? "z" : "", part_names[part],
			 is_split ? ".dwo" : "");
		section = elf_file_section(file, name);
	}
	/* With -fdebug-types-section, gcc puts a section of the same name for each type first. */
	for (size_t i = 1; section && is_split && (other = elf_file_section_at(file, i)); i++)
		if (other->sh_name == section->sh_name)
			section = other;
	return section && section->sh_type != SHT_NOBITS ? section : NULL;
}

int dwarf_file_read(const struct elf_file *source, struct dwarf_reading *reading,
		    struct dwarf_file **out, struct error *error)
{
	CLEANUP(dwarf_file_freep) struct dwarf_file *file = xcalloc(1, sizeof(*file));

	for (int part = 0; part < DEBUG_PART_COUNT; part++) {
		char name[MAX_NAME];
		bool is_wanted =
			reading->with_locations || (part != DEBUG_LOC && part != DEBUG_LOCLISTS);
		const Elf64_Shdr *section = is_wanted ? find_section(source, part, name) : NULL;
		int r = section ? read_section(source, section, name, &reading->size,
					       &file->parts[part], error)
				: 0;

		if (r < 0)
			return r;
	}
	*out = TAKE(file);
	return 0;
}

static struct elf_image *image_new(void)
{
	struct elf_image *image = xcalloc(1, sizeof(*image));

	image->header = (Elf64_Ehdr){ .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64,
						   ELFDATA2LSB, EV_CURRENT },
				      .e_shoff = offsetof(struct elf_image, none),
				      .e_shentsize = sizeof(Elf64_Shdr),
				      .e_shnum = 2 + DEBUG_PART_COUNT,
				      .e_shstrndx = 1 };
	image->name_table = (Elf64_Shdr){ .sh_name = MAX_NAME - 1,
					  .sh_type = SHT_STRTAB,
					  .sh_offset = offsetof(struct elf_image, names),
					  .sh_size = sizeof(image->names) };
	for (int part = 0; part < DEBUG_PART_COUNT; part++) {
		image->sections[part].sh_name = part * MAX_NAME;
		image->sections[part].sh_type = SHT_PROGBITS;
		snprintf(image->names[part], MAX_NAME, ".debug_%s", part_names[part]);
	}
	return image;
}

int dwarf_file_begin(struct dwarf_file *file, const struct blob parts[DEBUG_PART_COUNT],
		     struct error *error)
{
	file->image = image_new();
	file->elf = elf_memory((char *)file->image, sizeof(*file->image));
	for (int part = 0; part < DEBUG_CU_INDEX; part++) {
		Elf_Scn *section = elf_getscn(file->elf, 2 + part);
		/* libdw 0.188 reads a section's converted data, and 0.192 its raw data. */
		Elf_Data *raw = elf_rawdata(section, NULL);
		Elf_Data *data = elf_getdata(section, NULL);

		if (!raw || !data)
			return error_set(error, ENOMEM, "libelf failed: %s", elf_errmsg(-1));
		raw->d_buf = data->d_buf = parts[part].data;
		raw->d_size = data->d_size = parts[part].size;
	}
	file->dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
	if (!file->dwarf)
		return error_set(error, ENOEXEC, "its DWARF is damaged: %s", dwarf_errmsg(-1));
	return 0;
}

void dwarf_file_adopt(struct dwarf_file *file, struct dwarf_file *needed)
{
	needed->next = file->next;
	file->next = needed;
}

void dwarf_file_free(struct dwarf_file *file)
{
	for (struct dwarf_file *next; file; file = next) {
		next = file->next;
		dwarf_end(file->dwarf);
		elf_end(file->elf);
		for (int part = 0; part < DEBUG_PART_COUNT; part++)
			blob_free(&file->parts[part]);
		free(file->image);
		free(file);
	}
}
