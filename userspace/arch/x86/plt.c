#include "binary/elf/plt.h"

#include "binary/elf/cursor.h"

#define MAX_SECTION_SIZE (64 << 20)
#define ENDBR64 "\xf3\x0f\x1e\xfa"
#define ENDBR32 "\xf3\x0f\x1e\xfb"
#define BND "\xf2"
#define JUMP_THROUGH "\xff\x25"
#define JUMP_THROUGH_EBX "\xff\xa3"
#define PUSH_FROM "\xff\x35"
#define PUSH_INDEX "\x68"
#define MOV_TO_R11D "\x41\xbb"
#define TWO_BYTE_NOP "\x66\x90"

static bool accept_bytes(struct byte_cursor *code, const char *bytes)
{
	size_t size = strlen(bytes);

	if (bytes_left(code) < size || memcmp(code->at, bytes, size) != 0)
		return false;
	code->at += size;
	return true;
}

/* i386 gives the slot by its address, or by its distance from the GOT, to which ebx points. */
static struct plt_stub decode_compat_stub(struct byte_cursor code, uint64_t got)
{
	struct plt_stub stub = { .kind = PLT_UNKNOWN, .size = 16 };

	accept_bytes(&code, ENDBR32);
	if (accept_bytes(&code, JUMP_THROUGH))
		stub.slot = bytes_unsigned(&code, 4);
	else if (accept_bytes(&code, JUMP_THROUGH_EBX))
		stub.slot = got + bytes_signed(&code, 4);
	if (stub.slot && accept_bytes(&code, TWO_BYTE_NOP))
		stub.size = 8;
	return stub;
}

static struct plt_stub decode_stub(struct byte_cursor code, uint64_t address)
{
	struct plt_stub stub = { .kind = PLT_UNKNOWN, .size = 16 };
	const uint8_t *start = code.at;

	accept_bytes(&code, ENDBR64);
	if (accept_bytes(&code, PUSH_FROM)) {
		stub.kind = PLT_HEADER;
		stub.pushed_at = code.at + 4 - start;
		return stub;
	}
	/* mold passes the index in a register. */
	if (accept_bytes(&code, MOV_TO_R11D))
		bytes_take(&code, 4);
	accept_bytes(&code, BND);
	if (accept_bytes(&code, JUMP_THROUGH)) {
		int64_t distance = bytes_signed(&code, 4);

		stub.kind = PLT_JUMP;
		stub.slot = address + (code.at - start) + distance;
		if (code.at - start == 6 && accept_bytes(&code, TWO_BYTE_NOP)) {
			stub.size = 8;
			return stub;
		}
	}
	if (accept_bytes(&code, PUSH_INDEX)) {
		stub.kind = PLT_LAZY;
		stub.pushed_at = code.at + 4 - start;
	}
	return stub;
}

void plt_visit(const struct elf_file *file,
	       void (*visit)(void *context, const struct plt_stub *stub), void *context)
{
	static const char *const names[] = { ".plt", ".plt.got", ".plt.sec", ".iplt" };
	AUTO_BLOB struct blob dynamic =
		file->is_compat ? elf_file_dynamic(file) : (struct blob){ 0 };
	uint64_t got = dynamic_value(&dynamic, DT_PLTGOT);

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		const Elf64_Shdr *section = elf_file_section(file, names[i]);
		AUTO_BLOB struct blob code = { 0 };
		uint64_t offset;

		if (!section || section->sh_size > MAX_SECTION_SIZE ||
		    !elf_file_code_offset(file, section->sh_addr, section->sh_size, &offset) ||
		    elf_file_read_section(file, section, &code) < 0)
			continue;
		for (size_t at = 0; at < code.size;) {
			struct byte_cursor bytes = bytes_at(code.data, code.size, at);
			struct plt_stub stub = file->is_compat
						       ? decode_compat_stub(bytes, got)
						       : decode_stub(bytes, section->sh_addr + at);

			if (stub.size > code.size - at)
				break;
			stub.offset = offset + at;
			visit(context, &stub);
			at += stub.size;
		}
	}
}
