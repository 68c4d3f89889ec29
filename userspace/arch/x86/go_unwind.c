/*
 * Go's table gives the size of the frame at each instruction. What it cannot say is how to get past
 * the few functions of the runtime that switch stacks, so those are known by name.
 */
#include "binary/unwind/go_unwind.h"

#include "base/text.h"
#include "binary/symbols/go_table.h"

#include <Zydis/Zydis.h>

#define MAX_DECODED (16 << 10) /* bytes of one function of assembly */
#define MAX_RANGES (16 << 20)

enum role {
	ROLE_PLAIN,
	/*
	 * Runs something on the thread's own stack for a goroutine, whose frame rbp still points
	 * to.
	 */
	ROLE_BORROWS_STACK,
	/* Gives the goroutine up, or moves its stack: from the switch on, it has no caller. */
	ROLE_LEAVES_STACK,
	/* Sets rsp in a way that is not known. */
	ROLE_UNKNOWN_STACK,
	ROLE_FIRST,
	ROLE_SIGNAL_RETURN,
	/* Never runs: its address stands for the place where a goroutine went off its stack. */
	ROLE_PLACEHOLDER,
};

static const struct {
	const char *name;
	enum role role;
} roles[] = {
	{ "runtime.systemstack", ROLE_BORROWS_STACK },
	{ "runtime.asmcgocall", ROLE_BORROWS_STACK },
	{ "runtime.asmcgocall_no_g", ROLE_BORROWS_STACK },
	{ "runtime.nanotime1", ROLE_BORROWS_STACK },
	{ "runtime.vgetrandom1", ROLE_BORROWS_STACK },
	{ "runtime.callCgoMmap", ROLE_BORROWS_STACK },
	{ "runtime.callCgoMunmap", ROLE_BORROWS_STACK },
	{ "runtime.callCgoSigaction", ROLE_BORROWS_STACK },
	{ "runtime.sigfwd", ROLE_BORROWS_STACK },
	{ "time.now", ROLE_BORROWS_STACK },
	{ "runtime.mcall", ROLE_LEAVES_STACK },
	{ "runtime.morestack", ROLE_LEAVES_STACK },
	{ "runtime.clone", ROLE_LEAVES_STACK },
	/* It lays out a frame of the same size on the goroutine's stack. */
	{ "runtime.cgocallback", ROLE_PLAIN },
	/* Marked as a first frame, but the kernel's signal frame lies behind it. */
	{ "runtime.sigtramp", ROLE_PLAIN },
	{ "runtime.sigreturn", ROLE_SIGNAL_RETURN },
	{ "runtime.sigreturn__sigaction", ROLE_SIGNAL_RETURN },
	{ "runtime.systemstack_switch", ROLE_PLACEHOLDER },
	{ "_rt0_amd64", ROLE_FIRST },
	{ "_rt0_amd64_linux", ROLE_FIRST },
};

struct shape {
	enum role role;
	uint32_t switched_at; /* the first instruction after rsp is set anew */
	bool saves_bp;
};

static enum role role_of(const struct go_function *function)
{
	/* A wrapper that the compiler made has the name of what it wraps. */
	for (size_t i = 0; (function->flags & GO_ASSEMBLY) && i < ARRAY_SIZE(roles); i++)
		if (streq(function->name, roles[i].name))
			return roles[i].role;
	if (function->flags & GO_TOP_FRAME)
		return ROLE_FIRST;
	return function->flags & GO_WRITES_SP ? ROLE_UNKNOWN_STACK : ROLE_PLAIN;
}

static bool is_register(const ZydisDecodedOperand *operand, ZydisRegister name)
{
	return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->reg.value == name;
}

static bool sets_sp(const ZydisDecodedInstruction *in, const ZydisDecodedOperand *operands)
{
	bool by_constant =
		(in->mnemonic == ZYDIS_MNEMONIC_ADD || in->mnemonic == ZYDIS_MNEMONIC_SUB) &&
		operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;

	return in->operand_count_visible == 2 && is_register(&operands[0], ZYDIS_REGISTER_RSP) &&
	       (operands[0].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) && !by_constant;
}

static uint32_t find_switch(const struct elf_file *file, const struct go_function *function)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	AUTO_BLOB struct blob code = { 0 };
	ZydisDecodedInstruction in;
	ZydisDecoder decoder;
	uint32_t at = 0;

	elf_file_read(file, function->offset, MIN(function->size, MAX_DECODED), &code);
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	while (at < code.size &&
	       ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code.data + at, code.size - at, &in,
						   operands))) {
		at += in.length;
		if (sets_sp(&in, operands))
			break;
	}
	return at;
}

/* The compiler saves rbp in every frame. Assembly may push other things, so its code is read. */
static bool saves_bp(const struct elf_file *file, const struct go_table *table,
		     const struct go_function *function)
{
	struct go_values sizes = go_values_begin(table, function, function->frame_sizes);
	AUTO_BLOB struct blob code = { 0 };
	const uint8_t *at;

	if (!(function->flags & GO_ASSEMBLY))
		return true;
	while (go_values_next(&sizes) && !sizes.value)
		continue;
	if (sizes.value <= 0 ||
	    elf_file_read(file, function->offset + sizes.start - 1, 5, &code) < 0)
		return false;
	at = code.data;
	/* Just after push %rbp, or at mov %rbp,N(%rsp). */
	return (sizes.value == 8 && at[0] == 0x55) ||
	       (at[1] == 0x48 && at[2] == 0x89 && (at[3] & 0x3f) == 0x2c && at[4] == 0x24);
}

static struct unwind_rule rule_of(enum unwind_kind kind, int32_t offset, bool bp_is_saved)
{
	/* No register but rbp survives a call in Go. */
	return (struct unwind_rule){ .kind = kind,
				     .offset = offset,
				     .bx_slot = UNWIND_BX_LOST,
				     .bp_slot = bp_is_saved ? 2 : 0,
				     .high_slots = UNWIND_ALL_HIGH_LOST };
}

static struct unwind_rule switched_rule(const struct shape *shape, int32_t frame_size)
{
	if (shape->role == ROLE_LEAVES_STACK)
		return (struct unwind_rule){ .kind = UNWIND_END };
	if (shape->role == ROLE_UNKNOWN_STACK)
		return (struct unwind_rule){ .kind = UNWIND_COMPLEX };
	if (shape->saves_bp && !frame_size)
		return rule_of(UNWIND_SP, 8, false);
	/* Before Go 1.21 some have no frame, so rbp is their caller's, which is passed over. */
	return rule_of(UNWIND_BP, 16, true);
}

static void add_range(struct inferred_unwind *code, const struct go_function *function,
		      int64_t start, int64_t end, struct unwind_rule rule)
{
	if (start < end && code->ranges.count < MAX_RANGES)
		vec_push(&code->ranges,
			 (struct inferred_range){ function->offset + start, end - start, rule });
}

static void add_frames(struct inferred_unwind *code, const struct go_table *table,
		       const struct go_function *function, const struct shape *shape)
{
	struct go_values sizes = go_values_begin(table, function, function->frame_sizes);
	bool had_frame = false;

	while (go_values_next(&sizes) && sizes.value >= 0 && sizes.value < INT32_MAX - 8) {
		uint32_t start = sizes.start, switched_at = MIN(shape->switched_at, sizes.end);
		int32_t depth = sizes.value + 8;

		/* Older prologues make the frame first, and save rbp with the next instruction. */
		if (sizes.value > 8 && !had_frame && start < switched_at) {
			add_range(code, function, start, start + 1,
				  rule_of(UNWIND_SP, depth, false));
			start++;
		}
		had_frame |= sizes.value > 0;
		add_range(code, function, start, switched_at,
			  rule_of(UNWIND_SP, depth, sizes.value && shape->saves_bp));
		add_range(code, function, MAX(start, switched_at), sizes.end,
			  switched_rule(shape, sizes.value));
	}
}

/* A return address that is a function's first byte is looked up in the padding before it. */
static void add_byte_before(struct inferred_unwind *code, const struct go_function *function,
			    struct unwind_rule rule)
{
	if (function->offset)
		add_range(code, function, -1, 0, rule);
}

static void add_function(struct inferred_unwind *code, const struct elf_file *file,
			 const struct go_table *table, const struct go_function *function)
{
	struct shape shape = { .role = role_of(function), .switched_at = UINT32_MAX };
	struct unwind_rule whole = { .kind = shape.role == ROLE_FIRST ? UNWIND_END
								      : UNWIND_SIGNAL };

	if (shape.role == ROLE_SIGNAL_RETURN)
		add_byte_before(code, function, whole);
	if (shape.role == ROLE_FIRST || shape.role == ROLE_SIGNAL_RETURN) {
		add_range(code, function, 0, go_code_size(table, function), whole);
		return;
	}
	if (shape.role == ROLE_PLACEHOLDER)
		add_byte_before(code, function, rule_of(UNWIND_SP, 8, false));
	else if (shape.role != ROLE_PLAIN && (function->flags & GO_WRITES_SP))
		shape.switched_at = find_switch(file, function);
	shape.saves_bp = saves_bp(file, table, function);
	add_frames(code, table, function, &shape);
}

void go_unwind_add(const struct elf_file *file, struct inferred_unwind *code)
{
	CLEANUP(go_table_clear) struct go_table table = { 0 };
	struct go_function function;

	if (!go_table_load(file, &table))
		return;
	for (size_t i = 0; i < table.count; i++)
		if (go_table_function(&table, i, &function))
			add_function(code, file, &table, &function);
}
