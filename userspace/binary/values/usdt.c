#include "binary/values/usdt.h"

#include "base/alloc.h"
#include "base/idmap.h"
#include "base/text.h"
#include "binary/elf/cursor.h"
#include "binary/elf/debug_file.h"
#include "binary/elf/file_symbols.h"
#include "options/probe_kind.h"

#define NOTE_TYPE 3
#define NOTE_OWNER "stapsdt"
#define LONGEST_INSTRUCTION 16
#define MAX_SYMBOL_SEARCHES 256 /* each goes through a whole table */

struct note_reader {
	struct binary *binary;
	struct usdt_notes *notes;
	uint64_t base; /* the address of .stapsdt.base, or 0 */
	size_t symbol_searches;
};

static struct value_path locate(struct note_reader *reader, const char *text, uint64_t address,
				unsigned int size)
{
	struct usdt_operand operand;
	struct file_symbol symbol = { 0 };

	if (!usdt_operand_parse(text, &operand))
		return (struct value_path){ 0 };
	if (*operand.symbol && reader->symbol_searches++ < MAX_SYMBOL_SEARCHES)
		file_symbols_find(reader->binary, &(const char *){ operand.symbol }, 1, &symbol);
	if (*operand.symbol && !symbol.address)
		return (struct value_path){ 0 };
	if (symbol.address)
		operand.path.offset = (uint64_t)operand.path.offset + symbol.address - address;
	return operand.in_memory ? path_load(operand.path, 0, size) : operand.path;
}

/* "-4@%eax" is a signed number of 4 bytes, and "8f@" a double. The oldest notes give no size. */
static struct usdt_argument read_argument(struct note_reader *reader, const char *text,
					  uint64_t address)
{
	const char *at = strchr(text, '@');
	long size = at ? strtol(text, NULL, 10) : (long)sizeof(uint64_t);
	struct usdt_argument argument = { .format = size < 0 ? FORMAT_SIGNED : FORMAT_UNSIGNED };

	if (size < -8 || size > 8 || __builtin_popcount(labs(size)) != 1)
		return argument;
	argument.size = labs(size);
	if (at && at > text && at[-1] == 'f')
		argument.format = FORMAT_REAL;
	else if (size == sizeof(uint64_t))
		argument.format = FORMAT_UNSIGNED_WORD;
	argument.path = locate(reader, at ? at + 1 : text, address, argument.size);
	/* A register may be named by a part that is narrower than the argument. */
	if (argument.format != FORMAT_REAL || argument.size >= sizeof(float))
		argument.path =
			path_part(argument.path, 0, MIN(8 * argument.size, argument.path.bits),
				  size < 0 && argument.format != FORMAT_REAL);
	else
		argument.path.bits = 0;
	return argument;
}

static void read_arguments(struct note_reader *reader, struct usdt_site *site, const char *operands,
			   uint64_t address)
{
	AUTO_FREE char *copy = xstrndup(operands, USDT_MAX_TEXT);
	char *rest = NULL;

	for (char *word = strtok_r(copy, " ", &rest);
	     word && site->arguments.count < USDT_MAX_ARGUMENTS; word = strtok_r(NULL, " ", &rest))
		vec_push(&site->arguments, read_argument(reader, word, address));
}

static const char *find_semaphore(const struct binary *binary, uint64_t address, uint64_t *offset)
{
	const Elf64_Phdr *segment = elf_file_segment_at(binary->file, address);

	if (segment && segment->p_flags & PF_W && address % sizeof(uint16_t) == 0 &&
	    binary_address_to_offset(binary, address, offset))
		return NULL;
	return "its semaphore is not among the file's writable data";
}

static const char *check_instruction(const struct binary *binary, uint64_t offset)
{
	uint8_t code[LONGEST_INSTRUCTION];
	size_t size = MIN(sizeof(code), binary->file->size - offset);

	if (binary_read(binary, offset, code, size) == 0 && usdt_is_nop(code, size))
		return NULL;
	return "its note does not lead to a nop";
}

static void add_site(struct note_reader *reader, struct byte_cursor note)
{
	uint64_t address = bytes_unsigned(&note, 8), base = bytes_unsigned(&note, 8);
	uint64_t semaphore = bytes_unsigned(&note, 8);
	/* Tools that move a linked file's sections leave the notes as they were. */
	uint64_t moved = reader->base ? reader->base - base : 0;
	const char *provider = bytes_string(&note), *name = bytes_string(&note);
	const char *operands = bytes_string(&note);
	AUTO_FREE char *full =
		xasprintf(USDT_PREFIX "%.*s:%.*s", USDT_MAX_TEXT, provider, USDT_MAX_TEXT, name);
	struct usdt_site site = { 0 };

	/* The linker keeps the notes of code that it has dropped. */
	if (note.failed || !address ||
	    !elf_file_code_offset(reader->binary->file, address + moved, 1, &site.offset))
		return;
	site.symbol = (struct symbol){ .flags = SYMBOL_ALIAS,
				       .name = intern_keep(&reader->notes->names, full) };
	site.skip = check_instruction(reader->binary, site.offset);
	if (semaphore && !site.skip)
		site.skip = find_semaphore(reader->binary, semaphore + moved, &site.semaphore);
	read_arguments(reader, &site, operands, address + moved);
	vec_push(&reader->notes->sites, site);
}

static struct byte_cursor take_padded(struct byte_cursor *section, uint64_t size)
{
	struct byte_cursor part = bytes_take(section, size);

	bytes_take(section, MIN(-size % 4, bytes_left(section)));
	return part;
}

static int compare_sites(const void *left, const void *right)
{
	const struct usdt_site *a = left, *b = right;

	return COMPARE(a->offset, b->offset) ?: strcmp(a->symbol.name, b->symbol.name);
}

static void put_in_order(struct usdt_notes *notes)
{
	CLEANUP(idmap_clear) struct idmap firsts = { 0 };
	size_t kept = 0;

	vec_sort(&notes->sites, compare_sites);
	vec_foreach(site, &notes->sites) {
		if (kept && notes->sites.items[kept - 1].offset == site->offset) {
			vec_free(&site->arguments);
			continue;
		}
		site->symbol.offset =
			idmap_get(&firsts, (uintptr_t)site->symbol.name) ?: site->offset;
		idmap_set(&firsts, (uintptr_t)site->symbol.name, site->symbol.offset);
		notes->sites.items[kept++] = *site;
	}
	notes->sites.count = kept;
}

int usdt_notes_load(struct binary *binary, struct usdt_notes **out, struct error *error)
{
	CLEANUP(usdt_notes_freep) struct usdt_notes *notes = xcalloc(1, sizeof(*notes));
	const Elf64_Shdr *section = elf_file_section(binary->file, ".note.stapsdt");
	const Elf64_Shdr *base = elf_file_section(binary->file, ".stapsdt.base");
	struct note_reader reader = { binary, notes, base ? base->sh_addr : 0, 0 };
	AUTO_BLOB struct blob bytes = { 0 };
	int r = section ? elf_file_read_section(binary->file, section, &bytes) : 0;

	if (r < 0)
		return error_set(error, r, "its USDT notes are cut short, or too large");
	for (struct byte_cursor rest = bytes_at(bytes.data, bytes.size, 0); bytes_left(&rest);) {
		uint64_t owner_size = bytes_unsigned(&rest, 4), size = bytes_unsigned(&rest, 4);
		uint64_t type = bytes_unsigned(&rest, 4);
		struct byte_cursor owner = take_padded(&rest, owner_size);
		struct byte_cursor note = take_padded(&rest, size);

		if (type == NOTE_TYPE && streq(bytes_string(&owner), NOTE_OWNER))
			add_site(&reader, note);
		if (notes->sites.count > USDT_MAX_SITES)
			return error_set(error, E2BIG,
					 "it has more than the limit of %d USDT sites",
					 USDT_MAX_SITES);
	}
	put_in_order(notes);
	*out = TAKE(notes);
	return 0;
}

void usdt_notes_free(struct usdt_notes *notes)
{
	if (!notes)
		return;
	vec_foreach(site, &notes->sites)
		vec_free(&site->arguments);
	vec_free(&notes->sites);
	intern_clear(&notes->names);
	free(notes);
}

size_t usdt_notes_memory(const struct usdt_notes *notes)
{
	size_t size = sizeof(*notes) + intern_memory(&notes->names);

	vec_foreach(site, &notes->sites)
		size += sizeof(*site) + site->arguments.capacity * sizeof(struct usdt_argument);
	return size;
}
