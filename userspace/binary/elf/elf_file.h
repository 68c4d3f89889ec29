/*
 * One ELF file, be it a program or its debug file, with every read checked. The structures of a
 * 32-bit file are widened to those of a 64-bit one. Private to binary/.
 */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"

#include <libelf.h>
#include <stdbool.h>
#include <stdint.h>

#define ELF_MAX_SEGMENTS 1024
#define ELF_MAX_SECTIONS (1 << 17)
/* Of any one table that is read whole. */
#define ELF_MAX_TABLE_SIZE (UINT64_C(1) << 30)
#define ELF_MAX_BUILD_ID 64

struct elf_file {
	int fd;
	uint64_t size;
	Elf *elf;
	Elf64_Ehdr header;
	Elf64_Phdr *segments;
	size_t segment_count;
	bool is_compat;		   /* it has 32 bits */
	Elf64_Shdr *wide_sections; /* of such a file */
	char build_id[2 * ELF_MAX_BUILD_ID + 1];
	bool truncated;
};

/* Bytes of a file, followed by a NUL, for their holder to free. */
struct blob {
	uint8_t *data;
	size_t size;
};

static inline void blob_free(struct blob *blob)
{
	free(blob->data);
	*blob = (struct blob){ 0 };
}

#define AUTO_BLOB CLEANUP(blob_free)

/* `fd` is duplicated. */
int elf_file_open(int fd, struct elf_file **out, struct error *error);
int elf_file_from_memory(const void *data, size_t size, struct elf_file **out, struct error *error);
void elf_file_free(struct elf_file *file);
DEFINE_CLEANUP(struct elf_file *, elf_file_free)

/* These fail with -ENODATA for bytes that the file lacks, and with -EFBIG past the limit. */
int elf_file_read(const struct elf_file *file, uint64_t offset, uint64_t size, struct blob *out);
int elf_file_read_section(const struct elf_file *file, const Elf64_Shdr *section, struct blob *out);
int elf_file_read_address(const struct elf_file *file, uint64_t address, uint64_t size,
			  struct blob *out);

/* The header of a compressed section. Returns its size in the file, or 0 if it cannot be read. */
size_t elf_file_read_compression(const struct elf_file *file, const Elf64_Shdr *section,
				 Elf64_Chdr *header);

/* NULL if there is none. */
const Elf64_Shdr *elf_file_section(const struct elf_file *file, const char *name);
const Elf64_Shdr *elf_file_section_of_type(const struct elf_file *file, uint32_t type);
const Elf64_Shdr *elf_file_section_at(const struct elf_file *file, size_t index);
const Elf64_Phdr *elf_file_segment(const struct elf_file *file, uint32_t type);

/* The loaded segment that has `address` among its bytes in the file. */
const Elf64_Phdr *elf_file_segment_at(const struct elf_file *file, uint64_t address);

bool elf_file_offset_to_address(const struct elf_file *file, uint64_t offset, uint64_t *address);

/* The offset of a range that lies wholly in an executable segment. */
bool elf_file_code_offset(const struct elf_file *file, uint64_t address, uint64_t size,
			  uint64_t *offset);

/* False for a debug file, which has the headers of the code but not its bytes. */
bool elf_file_has_code(const struct elf_file *file);

/*
 * Gives a debug file's segments the offsets that they had in the binary, which objcopy does not
 * keep, by laying them out as linkers do. Those from the first writable one on are left empty.
 */
void elf_file_infer_layout(struct elf_file *file);

/* Empty for a static program. dynamic_value() gives 0 for a tag that is absent. */
struct blob elf_file_dynamic(const struct elf_file *file);
uint64_t dynamic_value(const struct blob *dynamic, int64_t tag);

/*
 * Fills in the pointers among `data`, which was read from `address`, as the loader would with the
 * file at 0: lld leaves them empty. False if there are none.
 */
bool elf_file_relocate(const struct elf_file *file, uint64_t address, struct blob *data);

/* Leaves "" for an id that is too long. */
void build_id_format(char text[2 * ELF_MAX_BUILD_ID + 1], const uint8_t *id, size_t size);
