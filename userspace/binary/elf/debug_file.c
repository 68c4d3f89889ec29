#include "binary/elf/debug_file.h"

#include "base/alloc.h"
#include "base/io.h"
#include "base/procfs.h"
#include "base/text.h"
#include "base/vec.h"
#include "binary/elf/cursor.h"
#include "binary/elf/regular_file.h"

#include <fcntl.h>
#include <limits.h>
#include <lzma.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <zlib.h>

#define MAX_CHECKSUM_SIZE (UINT64_C(16) << 30)
#define MAX_LINK_SIZE (PATH_MAX + ELF_MAX_BUILD_ID)
#define OUR_ROOT (-1)

/* One search. The first file that matches ends it. */
struct quest {
	const struct binary *binary;
	const char *build_id;
	const struct elf_file *layout; /* whose code the file must describe, if any */
	_Atomic int *pin;	       /* optional */
	bool by_checksum;
	uint32_t checksum;
	struct elf_file *found;
	char *found_path;
	char *refused_path;
};

static bool has_checksum(const struct elf_file *file, uint32_t expected)
{
	enum {
		STEP = 256 << 10
	};
	AUTO_FREE uint8_t *buffer = xmalloc(STEP);
	uint32_t checksum = 0;

	if (file->size > MAX_CHECKSUM_SIZE)
		return false;
	for (uint64_t done = 0; done < file->size; done += STEP) {
		ssize_t n = pread_all(file->fd, buffer, STEP, done);

		if (n <= 0)
			return false;
		checksum = crc32(checksum, buffer, n);
	}
	return checksum == expected;
}

/* Builds can be given one id by hand, so the code must also be where the debug file says. */
static bool same_layout(const struct elf_file *a, const struct elf_file *b)
{
	const Elf64_Shdr *ours = elf_file_section(a, ".text");
	const Elf64_Shdr *theirs = elf_file_section(b, ".text");

	return !ours || !theirs ||
	       (ours->sh_addr == theirs->sh_addr && ours->sh_size == theirs->sh_size);
}

static bool matches(const struct quest *quest, const struct elf_file *file)
{
	if (quest->layout && !same_layout(quest->layout, file))
		return false;
	if (quest->by_checksum)
		return has_checksum(file, quest->checksum);
	return quest->build_id[0] && streq(quest->build_id, file->build_id);
}

static bool is_stripped(const struct elf_file *file)
{
	return !file->truncated && !elf_file_section_of_type(file, SHT_SYMTAB) &&
	       !elf_file_section(file, ".debug_info") && !elf_file_section(file, ".debug_str");
}

PRINTF_LIKE(3, 4) static void try_path(struct quest *quest, int root, const char *format, ...)
{
	CLEANUP(elf_file_freep) struct elf_file *file = NULL;
	AUTO_CLOSE int fd = -1;
	char path[PATH_MAX];
	va_list arguments;
	int length;

	va_start(arguments, format);
	length = vsnprintf(path, sizeof(path), format, arguments);
	va_end(arguments);
	if (quest->found || length >= (int)sizeof(path) || (fd = regular_file_open(root, path)) < 0)
		return;
	/* A debuglink may bear the binary's own name, and so lead back to it. */
	if (elf_file_open(fd, &file, NULL) == 0 && is_stripped(file))
		return;
	if (file && matches(quest, file)) {
		quest->found = TAKE(file);
		quest->found_path = xstrdup(path);
	} else if (!quest->refused_path) {
		quest->refused_path = xstrdup(path);
	}
}

static void try_build_id(struct quest *quest, int root)
{
	if (quest->build_id[0])
		try_path(quest, root, SYSTEM_DEBUG_DIR "/.build-id/%.2s/%s.debug", quest->build_id,
			 quest->build_id + 2);
}

static void try_pinned(struct quest *quest)
{
	char *refused_path = TAKE(quest->refused_path);

	if (quest->pin && *quest->pin >= 0)
		try_path(quest, OUR_ROOT, "%s", proc_fd_link(*quest->pin).text);
	/* That path would mean nothing to the user. */
	free(quest->refused_path);
	quest->refused_path = refused_path;
}

static void pin_found(const struct quest *quest)
{
	int none = -1, fd = open(proc_fd_link(quest->found->fd).text, O_PATH | O_CLOEXEC);

	if (!atomic_compare_exchange_strong(quest->pin, &none, fd))
		closep(&fd);
}

static void try_installed(struct quest *quest)
{
	try_pinned(quest);
	if (quest->binary->search.root >= 0)
		try_build_id(quest, quest->binary->search.root);
	try_build_id(quest, OUR_ROOT);
}

/* With its last slash; "" for a bare name. */
static char *folder_of(const char *path)
{
	return xstrndup(path, path_base(path) - path);
}

static void try_debuglink(struct quest *quest)
{
	const struct debug_search *search = &quest->binary->search;
	const Elf64_Shdr *section = elf_file_section(quest->binary->file, ".gnu_debuglink");
	AUTO_FREE char *folder = search->path ? folder_of(search->path) : NULL;
	AUTO_BLOB struct blob link = { 0 };
	struct byte_cursor cursor;
	const char *name;

	if (!section || section->sh_size > MAX_LINK_SIZE ||
	    elf_file_read_section(quest->binary->file, section, &link) < 0)
		return;
	name = path_base((const char *)link.data);
	cursor = bytes_at(link.data, link.size, roundup(strlen((const char *)link.data) + 1, 4));
	quest->checksum = bytes_unsigned(&cursor, 4);
	quest->by_checksum = true;
	try_pinned(quest);
	if (folder) {
		try_path(quest, search->root, "%s%s", folder, name);
		try_path(quest, search->root, "%s.debug/%s", folder, name);
		try_path(quest, search->root, SYSTEM_DEBUG_DIR "/%s%s", folder, name);
	}
	quest->by_checksum = false;
}

static void try_locating(struct quest *quest)
{
	const struct debug_search *search = &quest->binary->search;
	const char *path;

	if (!quest->found && search->locate && quest->build_id[0] &&
	    (path = search->locate(search->context, quest->build_id)))
		try_path(quest, OUR_ROOT, "%s", path);
}

static struct elf_file *quest_end(struct quest *quest)
{
	if (!quest->found && quest->refused_path)
		notify(quest->binary->notifier,
		       "ignoring the debug file %s: it does not match %s; install the one from the "
		       "same build",
		       quest->refused_path, binary_name(quest->binary));
	if (quest->found && quest->pin)
		pin_found(quest);
	free(quest->refused_path);
	free(quest->found_path);
	return quest->found;
}

const struct elf_file *debug_file_find(struct binary *binary)
{
	struct quest quest = { .binary = binary,
			       .build_id = binary->file->build_id,
			       .layout = binary->file,
			       .pin = binary->search.pins ? &binary->search.pins->debug : NULL };

	if (binary->debug_sought)
		return binary->debug;
	try_installed(&quest);
	try_debuglink(&quest);
	try_locating(&quest);
	binary->debug_sought = true;
	binary->debug_path = TAKE(quest.found_path);
	binary->debug = quest_end(&quest);
	return binary->debug;
}

static bool has_lines(const struct elf_file *file)
{
	const Elf64_Shdr *section =
		elf_file_section(file, ".debug_line") ?: elf_file_section(file, ".zdebug_line");

	return section && section->sh_type != SHT_NOBITS;
}

const struct elf_file *debug_file_find_dwarf(struct binary *binary)
{
	if (has_lines(binary->file))
		return binary->file;
	return debug_file_find(binary) && has_lines(binary->debug) ? binary->debug : NULL;
}

static struct elf_file *open_shared(struct binary *binary, const struct elf_file *dwarf)
{
	const Elf64_Shdr *section = elf_file_section(dwarf, ".gnu_debugaltlink");
	const struct debug_search *search = &binary->search;
	const char *beside = dwarf == binary->debug ? binary->debug_path : search->path;
	char build_id[2 * ELF_MAX_BUILD_ID + 1];
	struct quest quest = { .binary = binary,
			       .build_id = build_id,
			       .pin = search->pins ? &search->pins->shared : NULL };
	AUTO_BLOB struct blob link = { 0 };
	AUTO_FREE char *folder = NULL;
	struct byte_cursor cursor;
	const char *path;

	if (!section || section->sh_size > MAX_LINK_SIZE ||
	    elf_file_read_section(dwarf, section, &link) < 0)
		return NULL;
	cursor = bytes_at(link.data, link.size, 0);
	path = bytes_string(&cursor);
	build_id_format(build_id, cursor.at, bytes_left(&cursor));
	folder = folder_of(beside && path[0] != '/' ? beside : "");

	try_installed(&quest);
	try_path(&quest, search->root, "%s%s", folder, path);
	/* A target's file may send us only to that part of our own root which is there for this. */
	if (search->root >= 0 && !strstr(path, "..") &&
	    text_after(folder[0] ? folder : path, SYSTEM_DEBUG_DIR "/") && !strstr(folder, ".."))
		try_path(&quest, OUR_ROOT, "%s%s", folder, path);
	try_locating(&quest);
	return quest_end(&quest);
}

const struct elf_file *debug_file_find_shared(struct binary *binary)
{
	const struct elf_file *dwarf = debug_file_find_dwarf(binary);

	if (dwarf && !binary->shared_sought)
		binary->shared = open_shared(binary, dwarf);
	binary->shared_sought = true;
	return binary->shared;
}

static bool decompress_xz(const struct blob *packed, struct blob *out)
{
	AUTO_VEC VEC(uint8_t) data = { 0 };
	lzma_stream stream = { .next_in = packed->data, .avail_in = packed->size };
	lzma_ret r = lzma_stream_decoder(&stream, MINI_DEBUG_MAX_SIZE, 0);

	while (r == LZMA_OK && data.count < MINI_DEBUG_MAX_SIZE) {
		vec_reserve(&data, data.count + 4096);
		stream.next_out = data.items + data.count;
		stream.avail_out = MIN(data.capacity, MINI_DEBUG_MAX_SIZE) - data.count;
		r = lzma_code(&stream, LZMA_FINISH);
		data.count = stream.total_out;
	}
	lzma_end(&stream);
	if (r != LZMA_STREAM_END)
		return false;
	*out = (struct blob){ TAKE(data.items), data.count };
	return true;
}

struct elf_file *debug_file_open_mini(struct binary *binary)
{
	const Elf64_Shdr *section = elf_file_section(binary->file, ".gnu_debugdata");
	AUTO_BLOB struct blob packed = { 0 };
	AUTO_BLOB struct blob image = { 0 };
	struct elf_file *file = NULL;

	if (!section || section->sh_type == SHT_NOBITS)
		return NULL;
	if (elf_file_read_section(binary->file, section, &packed) == 0 &&
	    decompress_xz(&packed, &image) &&
	    elf_file_from_memory(image.data, image.size, &file, NULL) == 0 &&
	    same_layout(binary->file, file))
		return file;
	notify(binary->notifier,
	       "ignoring the MiniDebugInfo of %s: it is damaged, from another build or over %d MiB",
	       binary_name(binary), MINI_DEBUG_MAX_SIZE >> 20);
	elf_file_free(file);
	return NULL;
}
