#include "binary/elf/widen.h"

#include <string.h>

size_t elf_entry_size(const struct elf_file *file, Elf_Type type)
{
	return (file->is_compat ? elf32_fsize : elf64_fsize)(type, 1, EV_CURRENT);
}

void elf_widen_header(Elf64_Ehdr *header)
{
	Elf32_Ehdr narrow;

	memcpy(&narrow, header, sizeof(narrow));
	header->e_entry = narrow.e_entry;
	header->e_phoff = narrow.e_phoff;
	header->e_shoff = narrow.e_shoff;
	/* The fields from here on are alike. */
	memcpy((char *)header + offsetof(Elf64_Ehdr, e_flags),
	       (char *)&narrow + offsetof(Elf32_Ehdr, e_flags),
	       sizeof(narrow) - offsetof(Elf32_Ehdr, e_flags));
}

static void widen_entry(Elf_Type type, const void *from, void *to)
{
	const Elf32_Phdr *p = from;
	const Elf32_Sym *s = from;
	const Elf32_Dyn *d = from;
	const Elf32_Chdr *c = from;
	const Elf32_Rel *r = from;

	if (type == ELF_T_PHDR)
		*(Elf64_Phdr *)to =
			(Elf64_Phdr){ p->p_type,  p->p_flags,  p->p_offset, p->p_vaddr,
				      p->p_paddr, p->p_filesz, p->p_memsz,  p->p_align };
	else if (type == ELF_T_SYM)
		*(Elf64_Sym *)to = (Elf64_Sym){ s->st_name,  s->st_info,  s->st_other,
						s->st_shndx, s->st_value, s->st_size };
	else if (type == ELF_T_DYN)
		*(Elf64_Dyn *)to = (Elf64_Dyn){ d->d_tag, { d->d_un.d_val } };
	else if (type == ELF_T_CHDR)
		*(Elf64_Chdr *)to = (Elf64_Chdr){ c->ch_type, 0, c->ch_size, c->ch_addralign };
	else
		*(Elf64_Rela *)to =
			(Elf64_Rela){ r->r_offset,
				      ELF64_R_INFO(ELF32_R_SYM(r->r_info), ELF32_R_TYPE(r->r_info)),
				      0 };
}

int elf_widen(const struct elf_file *file, Elf_Type type, struct blob *table)
{
	size_t narrow = elf32_fsize(type, 1, EV_CURRENT), count = table->size / narrow;
	size_t wide = elf64_fsize(type == ELF_T_REL ? ELF_T_RELA : type, 1, EV_CURRENT);
	uint8_t *data;

	if (!file->is_compat)
		return 0;
	data = count * wide > ELF_MAX_TABLE_SIZE ? NULL : calloc(count * wide + 1, 1);
	for (size_t i = 0; data && i < count; i++)
		widen_entry(type, table->data + i * narrow, data + i * wide);
	blob_free(table);
	*table = (struct blob){ data, data ? count * wide : 0 };
	return data ? 0 : -EFBIG;
}
