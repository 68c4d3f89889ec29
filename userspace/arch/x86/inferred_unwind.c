#include "binary/unwind/inferred_unwind.h"

#include "base/alloc.h"
#include "base/idmap.h"
#include "binary/elf/plt.h"
#include "binary/elf/sort.h"
#include "binary/unwind/cfi.h"
#include "binary/unwind/go_unwind.h"

#include <Zydis/Zydis.h>

#define MAX_INSTRUCTIONS 4096 /* of one function */
#define MAX_FUNCTIONS 256
#define MAX_ENTRY_SIZE 256
#define MAX_FRAME_SIZE (1 << 20)

/*
 * As the offset of an UNWIND_COMPLEX rule, marks the instructions after clone's system call, which
 * both threads run: the new one, whose rax is 0, has no caller. Other such rules cannot be
 * followed.
 */
#define INFERRED_AFTER_CLONE 1

struct prover {
	const struct elf_file *file;
	const struct eh_frame *frame;
	struct inferred_unwind *code;
	ZydisDecoder decoder;
	VEC(uint64_t) functions; /* the addresses that are known to be called */
	struct blob window;
	uint64_t window_offset;
};

struct instruction {
	ZydisDecodedInstruction info;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	uint64_t offset;
	uint64_t target; /* of a direct branch or call, or 0 */
};

struct path {
	uint64_t address;
	struct unwind_rule rule;
};

static const struct unwind_rule at_entry = { .kind = UNWIND_SP, .offset = 8 };

static void add_range(struct prover *p, uint64_t offset, uint64_t size, struct unwind_rule rule)
{
	vec_push(&p->code->ranges, (struct inferred_range){ offset, size, rule });
}

static bool is_bare(const struct prover *p, uint64_t address)
{
	uint64_t offset;

	return elf_file_code_offset(p->file, address, 1, &offset) &&
	       !eh_frame_find(p->frame, offset);
}

static bool decode(struct prover *p, uint64_t address, struct instruction *in)
{
	uint64_t at;

	if (!elf_file_code_offset(p->file, address, 1, &in->offset) || in->offset >= p->file->size)
		return false;
	at = in->offset - p->window_offset;
	if (at >= p->window.size || p->window.size - at < ZYDIS_MAX_INSTRUCTION_LENGTH) {
		blob_free(&p->window);
		p->window_offset = in->offset;
		at = 0;
		if (elf_file_read(p->file, in->offset, MIN(p->file->size - in->offset, 512),
				  &p->window) < 0)
			return false;
	}
	if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&p->decoder, p->window.data + at,
						 p->window.size - at, &in->info, in->operands)))
		return false;
	in->target = in->info.raw.imm[0].is_relative
			     ? address + in->info.length + in->info.raw.imm[0].value.s
			     : 0;
	return true;
}

static bool is_register(const ZydisDecodedOperand *operand, ZydisRegister name)
{
	return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->reg.value == name;
}

static bool writes(const struct instruction *in, ZydisRegister name)
{
	for (size_t i = 0; i < in->info.operand_count; i++) {
		const ZydisDecodedOperand *operand = &in->operands[i];

		if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
		    (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) &&
		    ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64,
						     operand->reg.value) == name)
			return true;
	}
	return false;
}

/* Where a callee-saved register is after `in`, which leaves the CFA `depth` bytes above rsp. */
static int track_slot(const struct instruction *in, ZydisRegister name, int slot, int lost,
		      int depth)
{
	bool named = is_register(&in->operands[0], name);

	if (in->info.mnemonic == ZYDIS_MNEMONIC_PUSH && named && !slot)
		return MIN(depth / 8, lost);
	if (in->info.mnemonic == ZYDIS_MNEMONIC_POP && named && slot == depth / 8 + 1)
		return 0;
	return (!slot && writes(in, name)) || slot * 8 > depth ? lost : slot;
}

/* False for an instruction whose effect on rsp is not a known number. */
static bool track_stack(const struct instruction *in, struct unwind_rule *rule)
{
	const ZydisDecodedOperand *first = &in->operands[0], *second = &in->operands[1];
	ZydisMnemonic mnemonic = in->info.mnemonic;
	bool is_whole_word = in->info.operand_width == 64;
	int64_t depth = rule->offset;

	if (mnemonic == ZYDIS_MNEMONIC_PUSH && is_whole_word)
		depth += 8;
	else if (mnemonic == ZYDIS_MNEMONIC_POP && is_whole_word &&
		 !is_register(first, ZYDIS_REGISTER_RSP))
		depth -= 8;
	else if ((mnemonic == ZYDIS_MNEMONIC_SUB || mnemonic == ZYDIS_MNEMONIC_ADD) &&
		 is_register(first, ZYDIS_REGISTER_RSP) &&
		 second->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		depth +=
			mnemonic == ZYDIS_MNEMONIC_SUB ? second->imm.value.s : -second->imm.value.s;
	else if (mnemonic != ZYDIS_MNEMONIC_CALL && writes(in, ZYDIS_REGISTER_RSP))
		return false;
	if (depth < 8 || depth > MAX_FRAME_SIZE || depth % 8)
		return false;
	rule->offset = depth;
	rule->bp_slot = track_slot(in, ZYDIS_REGISTER_RBP, rule->bp_slot, UNWIND_BP_LOST, depth);
	rule->bx_slot = track_slot(in, ZYDIS_REGISTER_RBX, rule->bx_slot, UNWIND_BX_LOST, depth);
	return true;
}

static uint64_t rule_bits(struct unwind_rule rule)
{
	uint64_t bits;

	memcpy(&bits, &rule, sizeof(bits));
	return bits;
}

static void add_function(struct prover *p, uint64_t address)
{
	vec_foreach(known, &p->functions)
		if (*known == address)
			return;
	if (address && p->functions.count < MAX_FUNCTIONS && is_bare(p, address))
		vec_push(&p->functions, address);
}

/*
 * Follows every path from a function's entry. Its rules stand only if paths that meet agree, and
 * each one leaves with the stack as it came: one that runs on past a call that never returns fails.
 */
static bool follow_paths(struct prover *p, uint64_t entry, struct idmap *seen)
{
	AUTO_VEC VEC(struct path) paths = { 0 };
	struct instruction in;

	vec_push(&paths, (struct path){ entry, at_entry });
	while (paths.count) {
		struct path path = paths.items[--paths.count];
		uint64_t bits = rule_bits(path.rule), before = idmap_get(seen, path.address);
		bool is_balanced = bits == rule_bits(at_entry);
		ZydisInstructionCategory category;

		if (before == bits || (is_balanced && !is_bare(p, path.address)))
			continue;
		if (before || seen->count == MAX_INSTRUCTIONS || !is_bare(p, path.address) ||
		    !decode(p, path.address, &in))
			return false;
		idmap_set(seen, path.address, bits);
		add_range(p, in.offset, in.info.length, path.rule);
		category = in.info.meta.category;
		if (category == ZYDIS_CATEGORY_RET ||
		    (category == ZYDIS_CATEGORY_UNCOND_BR && !in.target)) {
			if (!is_balanced)
				return false;
			continue;
		}
		if (!track_stack(&in, &path.rule))
			return false;
		if (category == ZYDIS_CATEGORY_CALL)
			add_function(p, in.target);
		else if (in.target)
			vec_push(&paths, (struct path){ in.target, path.rule });
		if (category != ZYDIS_CATEGORY_UNCOND_BR)
			vec_push(&paths, (struct path){ path.address + in.info.length, path.rule });
	}
	return true;
}

static void prove_functions(struct prover *p)
{
	for (size_t i = 0; i < p->functions.count; i++) {
		size_t ranges = p->code->ranges.count, functions = p->functions.count;
		struct idmap seen = { 0 };

		if (!follow_paths(p, p->functions.items[i], &seen)) {
			p->code->ranges.count = ranges;
			p->functions.count = functions;
		}
		idmap_clear(&seen);
	}
}

static void add_array(struct prover *p, const struct blob *dynamic, int address_tag, int size_tag,
		      const char *name)
{
	const Elf64_Shdr *section = elf_file_section(p->file, name);
	uint64_t address = section ? section->sh_addr : dynamic_value(dynamic, address_tag);
	uint64_t size = section ? section->sh_size : dynamic_value(dynamic, size_tag);
	AUTO_BLOB struct blob array = { 0 };
	const uint64_t *slots;

	if (size < 8 || elf_file_read_address(p->file, address, MIN(size, 64 << 10), &array) < 0)
		return;
	slots = (const uint64_t *)array.data;
	if (!slots[0])
		elf_file_relocate(p->file, address, &array);
	for (size_t i = 0; i < array.size / 8; i++)
		add_function(p, slots[i]);
}

static void add_hook(struct prover *p, const struct blob *dynamic, int tag, const char *name)
{
	const Elf64_Shdr *section = elf_file_section(p->file, name);

	add_function(p, section ? section->sh_addr : dynamic_value(dynamic, tag));
}

static void add_plt_stub(void *context, const struct plt_stub *stub)
{
	struct prover *p = context;
	struct unwind_rule rule = at_entry;

	if (stub->kind == PLT_UNKNOWN || eh_frame_find(p->frame, stub->offset) ||
	    stub->pushed_at >= stub->size)
		return;
	if (stub->kind == PLT_HEADER) {
		add_range(p, stub->offset, stub->pushed_at,
			  (struct unwind_rule){ .kind = UNWIND_SP, .offset = 16 });
		add_range(p, stub->offset + stub->pushed_at, stub->size - stub->pushed_at,
			  (struct unwind_rule){ .kind = UNWIND_SP, .offset = 24 });
		return;
	}
	if (stub->kind == PLT_LAZY)
		rule = (struct unwind_rule){ .kind = UNWIND_PLT, .offset = stub->pushed_at };
	if (stub->kind == PLT_JUMP || stub->offset % 16 == 0)
		add_range(p, stub->offset, stub->size, rule);
}

/* The entry point's straight run of instructions. One that returns is no program's entry. */
static void add_entry(struct prover *p)
{
	uint64_t entry = p->file->header.e_entry, end = entry, limit = entry + MAX_ENTRY_SIZE;
	struct instruction in;
	uint64_t offset;

	while (end < limit && is_bare(p, end) && decode(p, end, &in)) {
		ZydisInstructionCategory category = in.info.meta.category;

		if (category == ZYDIS_CATEGORY_RET || category == ZYDIS_CATEGORY_COND_BR)
			return;
		end += in.info.length;
		if (category == ZYDIS_CATEGORY_UNCOND_BR || in.info.mnemonic == ZYDIS_MNEMONIC_HLT)
			break;
		if (in.target >= end)
			limit = MIN(limit, in.target);
	}
	if (entry && end > entry && elf_file_code_offset(p->file, entry, end - entry, &offset))
		add_range(p, offset, end - entry, (struct unwind_rule){ .kind = UNWIND_END });
}

static bool starts_thread(const struct eh_frame *frame, const struct fde_range *range)
{
	struct cfi_machine machine;

	cfi_begin(&machine, frame, range);
	return cfi_next_row(&machine) && cfi_compile(&machine).kind == UNWIND_END;
}

/* glibc ends clone's FDE before: syscall; test %rax,%rax; jl error; jz thread_start; ret. */
static void add_clone_gaps(struct prover *p)
{
	static const uint8_t head[] = { 0x0f, 0x05, 0x48, 0x85, 0xc0, 0x7c };
	static const uint8_t tail[] = { 0x74, 0x01, 0xc3 };
	const size_t size = sizeof(head) + 1 + sizeof(tail);

	for (size_t i = 1; i < p->frame->ranges.count; i++) {
		const struct fde_range *next = &p->frame->ranges.items[i];
		uint32_t gap = next[-1].offset + next[-1].size;
		AUTO_BLOB struct blob code = { 0 };

		if (next->offset - gap != size || !starts_thread(p->frame, next) ||
		    elf_file_read(p->file, gap, size, &code) < 0 ||
		    memcmp(code.data, head, sizeof(head)) != 0 ||
		    memcmp(code.data + sizeof(head) + 1, tail, sizeof(tail)) != 0)
			continue;
		add_range(p, gap, 2, at_entry);
		add_range(p, gap + 2, size - 2,
			  (struct unwind_rule){ .kind = UNWIND_COMPLEX,
						.offset = INFERRED_AFTER_CLONE });
	}
}

/* Joins neighbours with one rule. Of two that overlap, the earlier stands. */
static void merge_ranges(struct inferred_unwind *code)
{
	struct inferred_range *ranges = code->ranges.items, *last = NULL;

	sort_by_offset(ranges, code->ranges.count, sizeof(*ranges));
	vec_foreach(range, &code->ranges) {
		if (last && range->offset < last->offset + last->size)
			continue;
		if (last && range->offset == last->offset + last->size &&
		    rule_bits(range->rule) == rule_bits(last->rule)) {
			last->size += range->size;
			continue;
		}
		last = last ? last + 1 : ranges;
		*last = *range;
	}
	code->ranges.count = code->ranges.capacity = last ? last - ranges + 1 : 0;
	code->ranges.items = xreallocarray(ranges, code->ranges.count + 1, sizeof(*ranges));
}

void inferred_unwind_load(const struct elf_file *file, const struct eh_frame *frame,
			  struct inferred_unwind *code)
{
	struct prover p = { .file = file, .frame = frame, .code = code };
	AUTO_BLOB struct blob dynamic = elf_file_dynamic(file);

	ZydisDecoderInit(&p.decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	go_unwind_add(file, code);
	plt_visit(file, add_plt_stub, &p);
	add_clone_gaps(&p);
	add_hook(&p, &dynamic, DT_INIT, ".init");
	add_hook(&p, &dynamic, DT_FINI, ".fini");
	add_array(&p, &dynamic, DT_INIT_ARRAY, DT_INIT_ARRAYSZ, ".init_array");
	add_array(&p, &dynamic, DT_FINI_ARRAY, DT_FINI_ARRAYSZ, ".fini_array");
	prove_functions(&p);
	add_entry(&p);
	merge_ranges(code);
	vec_free(&p.functions);
	blob_free(&p.window);
}

int inferred_unwind_step(struct unwind_rule rule, const struct stack_memory *memory,
			 struct unwind_registers *registers)
{
	const uint32_t needed = 1u << UNWIND_REG_AX | 1u << UNWIND_REG_SP;
	uint64_t return_address;

	if (rule.kind != UNWIND_COMPLEX || rule.offset != INFERRED_AFTER_CLONE ||
	    (registers->known & needed) != needed)
		return -EINVAL;
	if (!registers->value[UNWIND_REG_AX])
		return UNWIND_STEP_END;
	if (!memory->read(memory->context, registers->value[UNWIND_REG_SP], &return_address))
		return -EFAULT;
	registers->value[UNWIND_REG_PC] = return_address;
	registers->value[UNWIND_REG_SP] += 8;
	registers->known &= ~(1u << UNWIND_REG_AX);
	registers->interrupted = false;
	return 0;
}
