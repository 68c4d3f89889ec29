#include "binary/symbols/dwarf_file.h"

#include "base/alloc.h"
#include "base/io.h"
#include "base/text.h"
#include "binary/elf/debug_file.h"

#include <endian.h>

static bool is_needed(const char *name)
{
	static const char *const needed[] = { "info",	     "abbrev", "line",	 "line_str", "str",
					      "str_offsets", "addr",   "ranges", "rnglists" };
	const char *rest = text_after(name, ".debug_") ?: text_after(name, ".zdebug_");

	for (size_t i = 0; rest && i < ARRAY_SIZE(needed); i++)
		if (streq(rest, needed[i]))
			return true;
	return false;
}

static int measure_section(const struct elf_file *file, const Elf64_Shdr *section, const char *name,
			   uint64_t *size, struct error *error)
{
	Elf64_Chdr header = { 0 };

	*size = section->sh_size;
	if (section->sh_flags & SHF_COMPRESSED) {
		pread_all(file->fd, &header, sizeof(header), section->sh_offset);
		*size = MAX(*size, header.ch_size);
	} else if (text_after(name, ".zdebug_")) {
		/* "ZLIB", and then the size in big-endian order. */
		pread_all(file->fd, &header.ch_size, 8, section->sh_offset + 4);
		*size = MAX(*size, be64toh(header.ch_size));
	}
	if (*size > DWARF_MAX_SIZE)
		return error_set(error, EFBIG, "its %s is over the limit of 4 GiB", name);
	return 0;
}

/*
 * libdw reads every section that it knows, and opens the file that .gnu_debugaltlink names, without
 * regard to the target's root. So all that lines do not need is hidden from it, in our own copy of
 * the section headers.
 */
static int choose_sections(const struct elf_file *source, struct dwarf_file *file,
			   struct error *error)
{
	size_t names = 0;

	elf_getshdrstrndx(file->elf, &names);
	for (Elf_Scn *scn = NULL; (scn = elf_nextscn(file->elf, scn));) {
		Elf64_Shdr *section = elf64_getshdr(scn);
		const char *name = section ? elf_strptr(file->elf, names, section->sh_name) : NULL;
		uint64_t size;
		int r;

		if (!name || elf_ndxscn(scn) == names)
			continue;
		if (!is_needed(name) || section->sh_type == SHT_NOBITS) {
			section->sh_type = SHT_NOBITS;
			continue;
		}
		r = measure_section(source, section, name, &size, error);
		if (r < 0)
			return r;
		file->size += size;
		if (file->size > DWARF_MAX_SIZE)
			return error_set(error, EFBIG, "its DWARF is over the limit of 4 GiB");
		/* libdw would pass over a section that it cannot inflate in silence. */
		if ((section->sh_flags & SHF_COMPRESSED) && elf_compress(scn, 0, 0) < 0)
			return error_set(error, ENOEXEC, "cannot decompress its %s: %s", name,
					 elf_errmsg(-1));
	}
	return 0;
}

static int open_dwarf(const struct elf_file *source, struct dwarf_file **out, struct error *error)
{
	CLEANUP(dwarf_file_freep) struct dwarf_file *file = xcalloc(1, sizeof(*file));
	int r;

	file->elf = elf_begin(source->fd, ELF_C_READ, NULL);
	if (!file->elf)
		return error_set(error, ENOEXEC, "it is damaged: %s", elf_errmsg(-1));
	r = choose_sections(source, file, error);
	if (r < 0)
		return r;
	file->dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
	if (!file->dwarf)
		return error_set(error, ENOEXEC, "its DWARF is damaged: %s", dwarf_errmsg(-1));
	elf_cntl(file->elf, ELF_C_FDDONE);
	*out = TAKE(file);
	return 0;
}

static void attach_shared(struct binary *binary, struct dwarf_file *file)
{
	const struct elf_file *shared = debug_file_find_shared(binary);

	if (shared && open_dwarf(shared, &file->shared, NULL) == 0) {
		dwarf_setalt(file->dwarf, file->shared->dwarf);
		file->size += file->shared->size;
		return;
	}
	notify(binary->notifier,
	       "%s has inline frames without names: its debug information needs a dwz file that is "
	       "missing or unreadable",
	       binary_name(binary));
}

int dwarf_file_load(struct binary *binary, struct dwarf_file **out, struct error *error)
{
	const struct elf_file *source = debug_file_find_dwarf(binary);
	int r;

	if (!source)
		return error_set(error, ENODATA, "it has no line information");
	r = open_dwarf(source, out, error);
	if (r == 0 && elf_file_section(source, ".gnu_debugaltlink"))
		attach_shared(binary, *out);
	return r;
}

void dwarf_file_free(struct dwarf_file *file)
{
	if (!file)
		return;
	dwarf_end(file->dwarf);
	elf_end(file->elf);
	dwarf_file_free(file->shared);
	free(file);
}
