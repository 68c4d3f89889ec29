/* Rules for the 32-bit code of glibc and the vDSO whose CFI is missing or wrong. */
#include "binary/unwind/cfi.h"
#include "binary/unwind/inferred_unwind.h"

#include <Zydis/Zydis.h>

#define MAX_CLONE_GAP 32
#define MAX_ENTRY_SIZE 128
#define MEMCPY_SIZE 101

static void add_range(struct inferred_unwind *code, uint32_t offset, uint32_t size,
		      struct unwind_rule rule)
{
	vec_push(&code->ranges, (struct inferred_range){ offset, size, rule });
}

static struct unwind_rule first_rule(const struct eh_frame *frame, const struct fde_range *range)
{
	struct cfi_machine machine;

	cfi_begin(&machine, frame, range);
	return cfi_next_row(&machine) ? cfi_compile(&machine)
				      : (struct unwind_rule){ .kind = UNWIND_NONE };
}

/* glibc ends clone's FDE before `int $0x80`. Its last row holds there, and on the return. */
static void add_clone_gaps(const struct elf_file *file, const struct eh_frame *frame,
			   struct inferred_unwind *code)
{
	for (size_t i = 1; i < frame->ranges.count; i++) {
		const struct fde_range *next = &frame->ranges.items[i];
		uint32_t gap = next[-1].offset + next[-1].size;
		struct unwind_rule rule = { .kind = UNWIND_NONE };
		AUTO_BLOB struct blob bytes = { 0 };
		struct cfi_machine machine;

		if (next->offset - gap < 3 || next->offset - gap > MAX_CLONE_GAP ||
		    first_rule(frame, next).kind != UNWIND_END ||
		    elf_file_read(file, gap, 2, &bytes) < 0 ||
		    memcmp(bytes.data, "\xcd\x80", 2) != 0)
			continue;
		for (cfi_begin(&machine, frame, next - 1); cfi_next_row(&machine);)
			rule = cfi_compile(&machine);
		if (rule.kind != UNWIND_SP)
			continue;
		add_range(code, gap, 2, rule);
		rule.kind = UNWIND_CLONE;
		add_range(code, gap + 2, 1, rule);
	}
}

/*
 * The loader's first instructions are a first frame up to their jump to the program. A library's
 * entry point can be any function, so this one must start with mov %esp,%eax or xor %ebp,%ebp.
 */
static void add_entry(const struct elf_file *file, const struct eh_frame *frame,
		      struct inferred_unwind *code)
{
	AUTO_BLOB struct blob bytes = { 0 };
	ZydisDecodedInstruction next;
	ZydisDecoder decoder;
	uint64_t offset;
	size_t size = 0;

	if (!elf_file_code_offset(file, file->header.e_entry, 1, &offset) ||
	    eh_frame_find(frame, offset) ||
	    elf_file_read(file, offset, MAX_ENTRY_SIZE, &bytes) < 0 ||
	    (memcmp(bytes.data, "\x89\xe0", 2) != 0 && memcmp(bytes.data, "\x31\xed", 2) != 0))
		return;
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_COMPAT_32, ZYDIS_STACK_WIDTH_32);
	do {
		if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, bytes.data + size,
								bytes.size - size, &next)) ||
		    next.mnemonic == ZYDIS_MNEMONIC_RET)
			return;
		size += next.length;
	} while (next.mnemonic != ZYDIS_MNEMONIC_JMP && next.mnemonic != ZYDIS_MNEMONIC_HLT);
	add_range(code, offset, size, (struct unwind_rule){ .kind = UNWIND_END });
}

/* A return address is looked up by the byte before it, which recent vDSOs leave out of the FDE. */
static void add_signal_lead(const struct eh_frame *frame, const struct fde_range *range,
			    struct inferred_unwind *code)
{
	if (range->offset && eh_frame_fde(frame, range).cie.is_signal_frame &&
	    !eh_frame_find(frame, range->offset - 1))
		add_range(code, range->offset - 1, 1, first_rule(frame, range));
}

/* glibc's plain memcpy pushes eax around its copy, and its CFI does not say so. */
static bool replace_memcpy(const struct elf_file *file, const struct fde_range *range,
			   struct inferred_unwind *code)
{
	static const char copy[] =
		"\x50\x89\xc8\xc1\xe9\x02\x83\xe0\x03\xf3\xa5\x89\xc1\xf3\xa4\x58";
	struct unwind_rule rule = { .kind = UNWIND_SP,
				    .offset = 4,
				    .high_slots = UNWIND_ALL_HIGH_LOST };
	AUTO_BLOB struct blob bytes = { 0 };
	uint32_t pushed, popped;
	const uint8_t *found;

	if (range->size != MEMCPY_SIZE ||
	    elf_file_read(file, range->offset, range->size, &bytes) < 0 ||
	    memcmp(bytes.data, "\x89\xf8", 2) != 0 ||
	    !(found = memmem(bytes.data, bytes.size, copy, strlen(copy))))
		return false;
	pushed = found - bytes.data + 1;
	popped = found - bytes.data + strlen(copy);
	add_range(code, range->offset, pushed, rule);
	add_range(code, range->offset + popped, range->size - popped, rule);
	rule.offset += 4;
	add_range(code, range->offset + pushed, popped - pushed, rule);
	return true;
}

void compat_unwind_add(const struct elf_file *file, struct eh_frame *frame,
		       struct inferred_unwind *code)
{
	size_t kept = 0;

	add_clone_gaps(file, frame, code);
	add_entry(file, frame, code);
	vec_foreach(range, &frame->ranges)
		add_signal_lead(frame, range, code);
	vec_foreach(range, &frame->ranges)
		if (!replace_memcpy(file, range, code))
			frame->ranges.items[kept++] = *range;
	frame->ranges.count = kept;
}
