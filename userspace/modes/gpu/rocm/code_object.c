#include "modes/gpu/rocm/code_object.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/text.h"

#include <ctype.h>
#include <elf.h>
#include <stdio.h>

#define DESCRIPTOR_SUFFIX ".kd"
#define MAX_DYNAMIC_ENTRIES 64

static char *decode_path(const char *text, size_t length)
{
	char *path = xmalloc(length + 1), *to = path;

	for (size_t i = 0; i < length; i++) {
		bool is_escape = text[i] == '%' && isxdigit((unsigned char)text[i + 1]) &&
				 isxdigit((unsigned char)text[i + 2]);

		*to++ = is_escape ? strtol((char[]){ text[i + 1], text[i + 2], '\0' }, NULL, 16)
				  : text[i];
		i += is_escape ? 2 : 0;
	}
	*to = '\0';
	return path;
}

bool code_object_parse_uri(const char *text, struct code_object_uri *uri)
{
	const char *path = text_after(text, "file://"), *range = text + strcspn(text, "#?");
	const char *offset = strstr(range, "offset="), *size = strstr(range, "size=");

	if (!path)
		return false;
	*uri = (struct code_object_uri){
		.path = decode_path(path, range - path),
		.offset = offset ? strtoull(strchr(offset, '=') + 1, NULL, 0) : 0,
		.size = size ? strtoull(strchr(size, '=') + 1, NULL, 0) : UINT64_MAX,
	};
	return true;
}

static bool read_offset(const struct code_object *object, uint64_t offset, void *data, size_t size)
{
	return offset <= object->size && size <= object->size - offset &&
	       pread_all(object->fd, data, size, object->start + offset) == (ssize_t)size;
}

static bool read_address(const struct code_object *object, uint64_t address, void *data,
			 size_t size)
{
	for (size_t i = 0; i < CODE_OBJECT_MAX_SEGMENTS; i++) {
		uint64_t into = address - object->segments[i].address;

		if (into < object->segments[i].size && size <= object->segments[i].size - into)
			return read_offset(object,
					   object->is_loaded ? address
							     : object->segments[i].offset + into,
					   data, size);
	}
	return false;
}

/* Only the dynamic section is there whether or not the object is loaded. */
static bool read_dynamic(struct code_object *object, Elf64_Dyn *entries)
{
	Elf64_Phdr segments[CODE_OBJECT_MAX_SEGMENTS], dynamic = { 0 };
	Elf64_Ehdr header;

	if (!read_offset(object, 0, &header, sizeof(header)) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_machine != EM_AMDGPU ||
	    header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_phnum > ARRAY_SIZE(segments) ||
	    !read_offset(object, header.e_phoff, segments, header.e_phnum * sizeof(*segments)))
		return false;
	for (size_t i = 0; i < header.e_phnum; i++) {
		if (segments[i].p_type == PT_DYNAMIC)
			dynamic = segments[i];
		if (segments[i].p_type != PT_LOAD)
			continue;
		object->segments[i].address = segments[i].p_vaddr;
		object->segments[i].offset = segments[i].p_offset;
		object->segments[i].size = segments[i].p_filesz;
	}
	return read_address(object, dynamic.p_vaddr, entries,
			    MIN(dynamic.p_filesz, MAX_DYNAMIC_ENTRIES * sizeof(*entries)));
}

bool code_object_read(struct code_object *object)
{
	Elf64_Dyn entries[MAX_DYNAMIC_ENTRIES] = { 0 };
	uint64_t values[DT_NUM] = { 0 };
	AUTO_FREE Elf64_Sym *symbols = NULL;
	struct {
		uint32_t buckets, symbols;
	} hash;

	if (!read_dynamic(object, entries))
		return false;
	for (size_t i = 0; i < MAX_DYNAMIC_ENTRIES && entries[i].d_tag != DT_NULL; i++)
		if ((uint64_t)entries[i].d_tag < DT_NUM)
			values[entries[i].d_tag] = entries[i].d_un.d_val;
	if (!values[DT_HASH] || !read_address(object, values[DT_HASH], &hash, sizeof(hash)) ||
	    !hash.symbols || hash.symbols > CODE_OBJECT_MAX_SYMBOLS)
		return false;
	symbols = xmalloc(hash.symbols * sizeof(*symbols));
	if (!read_address(object, values[DT_SYMTAB], symbols, hash.symbols * sizeof(*symbols)))
		return false;
	object->strings = values[DT_STRTAB];
	object->strings_size = values[DT_STRSZ];
	for (const Elf64_Sym *symbol = symbols; symbol < symbols + hash.symbols; symbol++)
		if (ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT && symbol->st_shndx != SHN_UNDEF &&
		    symbol->st_name < object->strings_size)
			idmap_set(&object->names, symbol->st_value, (uint64_t)symbol->st_name + 1);
	return true;
}

void code_object_clear(struct code_object *object)
{
	idmap_clear(&object->names);
}

char *kernel_of_descriptor(const char *symbol)
{
	size_t length = strlen(symbol) - strlen(DESCRIPTOR_SUFFIX);

	return text_ends_with(symbol, DESCRIPTOR_SUFFIX) && length
		       ? xasprintf("%.*s", (int)length, symbol)
		       : NULL;
}

/* In growing pieces, since a card's memory is slow to read. */
char *code_object_kernel(const struct code_object *object, uint64_t address)
{
	uint64_t place = idmap_get(&object->names, address) - 1;
	char name[CODE_OBJECT_MAX_NAME];

	for (size_t size = 256; place < object->strings_size && size <= sizeof(name); size *= 8) {
		size_t length = MIN(size, object->strings_size - place);

		if (!read_address(object, object->strings + place, name, length))
			return NULL;
		if (memchr(name, '\0', length))
			return kernel_of_descriptor(name);
	}
	return NULL;
}
