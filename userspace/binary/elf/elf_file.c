#include "binary/elf/elf_file.h"

#include "arch/abi.h"
#include "base/alloc.h"
#include "base/io.h"
#include "base/text.h"
#include "binary/elf/cursor.h"
#include "binary/elf/widen.h"

#include <fcntl.h>
#include <gelf.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define MAX_NOTES_SIZE (64 << 10)
#define MAX_DYNAMIC_SIZE (1 << 20)

static bool holds(const struct elf_file *file, uint64_t offset, uint64_t size)
{
	return offset <= file->size && size <= file->size - offset;
}

int elf_file_read(const struct elf_file *file, uint64_t offset, uint64_t size, struct blob *out)
{
	AUTO_FREE uint8_t *data = NULL;
	ssize_t n;

	if (!holds(file, offset, size))
		return -ENODATA;
	/* Not xmalloc(): under a memory cap, one file is refused and the capture goes on. */
	if (size > ELF_MAX_TABLE_SIZE || !(data = malloc(size + 1)))
		return -EFBIG;
	n = pread_all(file->fd, data, size, offset);
	if (n != (ssize_t)size)
		return n < 0 ? n : -ENODATA;
	data[size] = '\0';
	*out = (struct blob){ TAKE(data), size };
	return 0;
}

int elf_file_read_section(const struct elf_file *file, const Elf64_Shdr *section, struct blob *out)
{
	if (!section || section->sh_type == SHT_NOBITS || (section->sh_flags & SHF_COMPRESSED))
		return -ENODATA;
	return elf_file_read(file, section->sh_offset, section->sh_size, out);
}

int elf_file_read_address(const struct elf_file *file, uint64_t address, uint64_t size,
			  struct blob *out)
{
	const Elf64_Phdr *segment = elf_file_segment_at(file, address);

	if (!segment || size > segment->p_filesz - (address - segment->p_vaddr))
		return -ENODATA;
	return elf_file_read(file, address - segment->p_vaddr + segment->p_offset, size, out);
}

size_t elf_file_read_compression(const struct elf_file *file, const Elf64_Shdr *section,
				 Elf64_Chdr *header)
{
	size_t size = elf_entry_size(file, ELF_T_CHDR);
	AUTO_BLOB struct blob bytes = { 0 };

	if (elf_file_read(file, section->sh_offset, size, &bytes) < 0 ||
	    elf_widen(file, ELF_T_CHDR, &bytes) < 0)
		return 0;
	memcpy(header, bytes.data, sizeof(*header));
	return size;
}

static const Elf64_Shdr *header_of(const struct elf_file *file, Elf_Scn *scn)
{
	return scn && file->is_compat ? &file->wide_sections[elf_ndxscn(scn)] : elf64_getshdr(scn);
}

const Elf64_Shdr *elf_file_section(const struct elf_file *file, const char *name)
{
	size_t names;

	if (elf_getshdrstrndx(file->elf, &names) < 0)
		return NULL;
	for (Elf_Scn *scn = NULL; (scn = elf_nextscn(file->elf, scn));) {
		const Elf64_Shdr *section = header_of(file, scn);
		const char *found = section ? elf_strptr(file->elf, names, section->sh_name) : NULL;

		if (found && streq(found, name))
			return section;
	}
	return NULL;
}

const Elf64_Shdr *elf_file_section_of_type(const struct elf_file *file, uint32_t type)
{
	for (Elf_Scn *scn = NULL; (scn = elf_nextscn(file->elf, scn));) {
		const Elf64_Shdr *section = header_of(file, scn);

		if (section && section->sh_type == type)
			return section;
	}
	return NULL;
}

const Elf64_Shdr *elf_file_section_at(const struct elf_file *file, size_t index)
{
	return header_of(file, elf_getscn(file->elf, index));
}

const Elf64_Phdr *elf_file_segment(const struct elf_file *file, uint32_t type)
{
	for (size_t i = 0; i < file->segment_count; i++)
		if (file->segments[i].p_type == type)
			return &file->segments[i];
	return NULL;
}

const Elf64_Phdr *elf_file_segment_at(const struct elf_file *file, uint64_t address)
{
	for (size_t i = 0; i < file->segment_count; i++) {
		const Elf64_Phdr *segment = &file->segments[i];

		if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
			return segment;
	}
	return NULL;
}

bool elf_file_offset_to_address(const struct elf_file *file, uint64_t offset, uint64_t *address)
{
	for (size_t i = 0; i < file->segment_count; i++) {
		const Elf64_Phdr *segment = &file->segments[i];

		if (segment->p_type == PT_LOAD && offset - segment->p_offset < segment->p_filesz) {
			*address = offset - segment->p_offset + segment->p_vaddr;
			return true;
		}
	}
	return false;
}

bool elf_file_code_offset(const struct elf_file *file, uint64_t address, uint64_t size,
			  uint64_t *offset)
{
	const Elf64_Phdr *segment = elf_file_segment_at(file, address);

	if (!segment || !(segment->p_flags & PF_X) ||
	    size > segment->p_filesz - (address - segment->p_vaddr))
		return false;
	*offset = address - segment->p_vaddr + segment->p_offset;
	/* Tables keep offsets in 32 bits. */
	return *offset < UINT32_MAX && size < UINT32_MAX - *offset;
}

bool elf_file_has_code(const struct elf_file *file)
{
	const Elf64_Shdr *text = elf_file_section(file, ".text");

	return elf_file_segment(file, PT_LOAD) && (!text || text->sh_type != SHT_NOBITS);
}

void elf_file_infer_layout(struct elf_file *file)
{
	bool is_known = true;
	uint64_t end = 0;

	for (size_t i = 0; i < file->segment_count; i++) {
		Elf64_Phdr *segment = &file->segments[i];

		if (segment->p_type != PT_LOAD) {
			segment->p_type = PT_NULL;
			continue;
		}
		is_known &= !(segment->p_flags & PF_W);
		segment->p_offset = end + (segment->p_vaddr - end) % MAX(segment->p_align, 1);
		segment->p_filesz = is_known ? segment->p_memsz : 0;
		end = segment->p_offset + segment->p_filesz;
	}
}

struct blob elf_file_dynamic(const struct elf_file *file)
{
	const Elf64_Phdr *segment = elf_file_segment(file, PT_DYNAMIC);
	struct blob dynamic = { 0 };

	if (segment)
		elf_file_read(file, segment->p_offset, MIN(segment->p_filesz, MAX_DYNAMIC_SIZE),
			      &dynamic);
	elf_widen(file, ELF_T_DYN, &dynamic);
	return dynamic;
}

uint64_t dynamic_value(const struct blob *dynamic, int64_t tag)
{
	const Elf64_Dyn *entries = (const Elf64_Dyn *)dynamic->data;

	for (size_t i = 0; i < dynamic->size / sizeof(*entries) && entries[i].d_tag != DT_NULL; i++)
		if (entries[i].d_tag == tag)
			return entries[i].d_un.d_val;
	return 0;
}

bool elf_file_relocate(const struct elf_file *file, uint64_t address, struct blob *data)
{
	AUTO_BLOB struct blob dynamic = elf_file_dynamic(file);
	AUTO_BLOB struct blob table = { 0 };
	const Elf64_Rela *entries;
	bool changed = false;

	elf_file_read_address(file, dynamic_value(&dynamic, DT_RELA),
			      dynamic_value(&dynamic, DT_RELASZ), &table);
	entries = (const Elf64_Rela *)table.data;
	for (size_t i = 0; i < table.size / sizeof(*entries); i++) {
		uint64_t at = entries[i].r_offset - address;

		if (ELF64_R_TYPE(entries[i].r_info) != ARCH_RELOC_RELATIVE || at >= data->size ||
		    data->size - at < sizeof(entries[i].r_addend))
			continue;
		memcpy(data->data + at, &entries[i].r_addend, sizeof(entries[i].r_addend));
		changed = true;
	}
	return changed;
}

void build_id_format(char text[2 * ELF_MAX_BUILD_ID + 1], const uint8_t *id, size_t size)
{
	text[0] = '\0';
	for (size_t i = 0; size <= ELF_MAX_BUILD_ID && i < size; i++)
		snprintf(text + 2 * i, 3, "%02x", id[i]);
}

static void find_build_id(struct elf_file *file, uint64_t offset, uint64_t size, uint64_t align)
{
	AUTO_BLOB struct blob notes = { 0 };
	struct byte_cursor cursor;

	if (file->build_id[0] || elf_file_read(file, offset, MIN(size, MAX_NOTES_SIZE), &notes) < 0)
		return;
	align = align == 8 ? 8 : 4;
	for (cursor = bytes_at(notes.data, notes.size, 0); bytes_left(&cursor);) {
		uint32_t name_size = bytes_unsigned(&cursor, 4);
		uint32_t id_size = bytes_unsigned(&cursor, 4);
		uint32_t type = bytes_unsigned(&cursor, 4);
		struct byte_cursor name = bytes_take(&cursor, name_size), id;

		bytes_take(&cursor, (notes.data - cursor.at) & (align - 1));
		id = bytes_take(&cursor, id_size);
		if (!id.failed && type == NT_GNU_BUILD_ID && streq(bytes_string(&name), "GNU")) {
			build_id_format(file->build_id, id.at, id_size);
			return;
		}
		bytes_take(&cursor, (notes.data - cursor.at) & (align - 1));
	}
}

/* Sections come first: the segments of a debug file need not say where its bytes are. */
static void read_build_id(struct elf_file *file)
{
	const Elf64_Shdr *section = elf_file_section(file, ".note.gnu.build-id");

	if (section && section->sh_type == SHT_NOTE)
		find_build_id(file, section->sh_offset, section->sh_size, section->sh_addralign);
	for (size_t i = 0; i < file->segment_count; i++) {
		const Elf64_Phdr *segment = &file->segments[i];

		if (segment->p_type == PT_NOTE)
			find_build_id(file, segment->p_offset, segment->p_filesz, segment->p_align);
	}
}

/* Checked before libelf sees the file, since it allocates by the number of sections. */
static int read_header(struct elf_file *file, struct error *error)
{
	Elf64_Ehdr *header = &file->header;
	AUTO_BLOB struct blob first = { 0 };
	ssize_t n = pread_all(file->fd, header, sizeof(*header), 0);
	size_t section_size;

	if (n < 0)
		return error_set(error, n, "%m");
	if (n != sizeof(*header) || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
		return error_set(error, ENOEXEC, "it is not an ELF file");
	file->is_compat = header->e_machine == ARCH_ELF_COMPAT_MACHINE;
	if (header->e_ident[EI_CLASS] != (file->is_compat ? ELFCLASS32 : ELFCLASS64) ||
	    header->e_ident[EI_DATA] != ELFDATA2LSB ||
	    (header->e_machine != ARCH_ELF_MACHINE && !file->is_compat))
		return error_set(error, ENOEXEC, "it is not built for " ARCH_NAME);
	if (file->is_compat)
		elf_widen_header(header);
	section_size = elf_entry_size(file, ELF_T_SHDR);
	if (header->e_phnum > ELF_MAX_SEGMENTS)
		return error_set(error, EFBIG, "it has more than %d segments", ELF_MAX_SEGMENTS);
	if (header->e_shoff && !header->e_shnum &&
	    elf_file_read(file, header->e_shoff, section_size, &first) == 0 &&
	    (file->is_compat ? ((Elf32_Shdr *)first.data)->sh_size
			     : ((Elf64_Shdr *)first.data)->sh_size) > ELF_MAX_SECTIONS)
		return error_set(error, EFBIG, "it has more than %d sections", ELF_MAX_SECTIONS);
	file->truncated = !holds(file, header->e_shoff, header->e_shnum * section_size);
	return 0;
}

static int read_segments(struct elf_file *file, struct error *error)
{
	const Elf64_Ehdr *header = &file->header;
	struct blob table;

	if (!header->e_phnum)
		return 0;
	if (header->e_phentsize != elf_entry_size(file, ELF_T_PHDR) ||
	    elf_file_read(file, header->e_phoff, (size_t)header->e_phnum * header->e_phentsize,
			  &table) < 0 ||
	    elf_widen(file, ELF_T_PHDR, &table) < 0)
		return error_set(error, ENOEXEC, "its program headers are damaged or cut short");
	file->segments = (Elf64_Phdr *)table.data;
	file->segment_count = header->e_phnum;
	for (size_t i = 0; i < file->segment_count; i++) {
		const Elf64_Phdr *segment = &file->segments[i];

		if (segment->p_type == PT_LOAD && segment->p_filesz &&
		    !holds(file, segment->p_offset, segment->p_filesz))
			file->truncated = true;
	}
	return 0;
}

static void widen_sections(struct elf_file *file)
{
	size_t count = 0;

	elf_getshdrnum(file->elf, &count);
	file->wide_sections = xcalloc(count + 1, sizeof(*file->wide_sections));
	for (size_t i = 0; i < count; i++)
		gelf_getshdr(elf_getscn(file->elf, i), &file->wide_sections[i]);
}

int elf_file_open(int fd, struct elf_file **out, struct error *error)
{
	CLEANUP(elf_file_freep) struct elf_file *file = xcalloc(1, sizeof(*file));
	struct stat status;
	int r;

	file->fd = fcntl(fd, F_DUPFD_CLOEXEC, 3);
	if (file->fd < 0 || fstat(file->fd, &status) < 0)
		return error_set(error, errno, "%m");
	if (!S_ISREG(status.st_mode))
		return error_set(error, ENOEXEC, "it is not a regular file");
	file->size = status.st_size;
	r = read_header(file, error);
	if (r == 0)
		r = read_segments(file, error);
	if (r < 0)
		return r;
	elf_version(EV_CURRENT);
	file->elf = elf_begin(file->fd, ELF_C_READ, NULL);
	if (!file->elf)
		return error_set(error, ENOEXEC, "it is damaged: %s", elf_errmsg(-1));
	if (file->is_compat)
		widen_sections(file);
	/* eu-strip leaves a debug file the binary's segments, which then reach past its end. */
	file->truncated &= elf_file_has_code(file);
	read_build_id(file);
	*out = TAKE(file);
	return 0;
}

int elf_file_from_memory(const void *data, size_t size, struct elf_file **out, struct error *error)
{
	AUTO_CLOSE int fd = memfd_create("elf", MFD_CLOEXEC);
	int r = fd < 0 ? -errno : write_all(fd, data, size);

	return r < 0 ? error_set(error, r, "%m") : elf_file_open(fd, out, error);
}

void elf_file_free(struct elf_file *file)
{
	if (!file)
		return;
	elf_end(file->elf);
	closep(&file->fd);
	free(file->segments);
	free(file->wide_sections);
	free(file);
}
