/*
 * Judges the inference against real CFI. A library is copied without its unwind sections, and the
 * rules that are inferred for the copy are compared with the original's at every instruction.
 *
 * With paths as arguments it prints each disagreement in those files instead.
 */
#include "tests/unit/unit.h"

#include "arch/x86/decode.h"
#include "arch/x86/rule_packing.h"
#include "base/alloc.h"
#include "base/io.h"
#include "binary/elf/debug_file.h"
#include "binary/unwind/eh_frame.h"
#include "binary/unwind/unwind_table.h"
#include "tests/unit/fixture.h"

#include <sys/mman.h>

enum verdict {
	RIGHT,
	WRONG,
	NO_RULE,
	/* The two find the CFA from different registers, so they cannot be compared. */
	OTHER_BASE,
	/* The function's CFI contradicts its own instructions. */
	BAD_CFI,
	VERDICT_COUNT
};

struct oracle {
	struct unwind_table *real, *inferred;
	struct x86_decoder decoder;
	struct blob bytes;
	size_t counts[VERDICT_COUNT];
	int word;
	bool is_verbose;
};

static struct unwind_table *load_without_cfi(const struct elf_file *file, const struct blob *bytes)
{
	const Elf64_Shdr *section = elf_file_section(file, ".eh_frame");
	AUTO_CLOSE int fd = memfd_create("copy", MFD_CLOEXEC);
	AUTO_FREE uint8_t *copy = xmemdup(bytes->data, bytes->size);
	CLEANUP(binary_freep) struct binary *binary = NULL;
	struct unwind_table *table;

	memset(copy + section->sh_offset, 0, section->sh_size);
	assert_int_equal(write_all(fd, copy, bytes->size), 0);
	assert_int_equal(binary_open(fd, NULL, NULL, &binary, NULL), 0);
	assert_int_equal(unwind_table_load(binary, &table, NULL), 0);
	return table;
}

/*
 * A register that was just saved or restored is in its slot and in itself, and compilers name
 * either. So the inference is wrong only if it names another slot, or none while the real one is
 * still part of the frame.
 */
static bool slots_agree(struct unwind_rule real, struct unwind_rule inferred, int word)
{
	for (unsigned int number = 0; number < UNWIND_REG_PC && !real.from_sp; number++) {
		int expected, found;

		if (!(UNWIND_CALLEE_SAVED & 1u << number))
			continue;
		expected = rule_slot(real, number);
		found = rule_slot(inferred, number);
		if (expected <= 0 || found == SLOT_LOST || found == expected)
			continue;
		if (found || real.kind != UNWIND_SP || word * expected <= real.offset)
			return false;
	}
	return true;
}

static bool has_same_base(struct unwind_rule a, struct unwind_rule b)
{
	bool names_base = a.kind == UNWIND_REGISTER || a.kind == UNWIND_DEREF;

	return a.kind == b.kind && (!names_base || a.base == b.base);
}

static enum verdict judge(struct unwind_rule real, struct unwind_rule inferred, int word)
{
	if (inferred.kind == UNWIND_NONE)
		return NO_RULE;
	if (has_same_base(real, inferred))
		return real.offset == inferred.offset && slots_agree(real, inferred, word) ? RIGHT
											   : WRONG;
	if (real.kind == UNWIND_END || inferred.kind == UNWIND_END || real.kind == UNWIND_SIGNAL ||
	    inferred.kind == UNWIND_SIGNAL)
		return WRONG;
	return OTHER_BASE;
}

/* The pushes and pops of registers, and the lea that pads i386 code. */
static void describe_compat(const uint8_t *bytes, struct instruction *in)
{
	static const char *const padding[] = { "\x8d\x76\0", "\x8d\x74\x26\0", "",
					       "\x8d\xb6\0\0\0\0", "\x8d\xb4\x26\0\0\0\0" };

	in->stack = (bytes[0] & 0xf0) == 0x50 ? STACK_EFFECT_GROW : STACK_EFFECT_NONE;
	in->amount = bytes[0] & 8 ? -4 : 4;
	if (in->length >= 3 && in->length <= 7 && in->length != 5 &&
	    memcmp(bytes, padding[in->length - 3], in->length) == 0)
		in->flags |= INSTRUCTION_PADDING;
}

static bool decode(const struct oracle *o, const struct fde_range *range, uint64_t offset,
		   struct instruction *out)
{
	uint64_t end = range->offset + range->size;

	if (offset >= end ||
	    !x86_decode(&o->decoder, o->bytes.data + offset, end - offset, offset, out))
		return false;
	if (o->word == 4)
		describe_compat(o->bytes.data + offset, out);
	return true;
}

static bool moves_a_slot(struct unwind_rule before, struct unwind_rule after)
{
	for (unsigned int number = 0; number < UNWIND_REG_PC; number++)
		if (UNWIND_CALLEE_SAVED & 1u << number && rule_slot(before, number) > 0 &&
		    rule_slot(after, number) > 0 &&
		    rule_slot(before, number) != rule_slot(after, number))
			return true;
	return false;
}

/* Some hand-written CFI puts a push down to a register that is saved already. */
static bool confuses_registers(const struct oracle *o, const struct fde_range *range)
{
	struct instruction in;

	for (uint64_t at = range->offset; decode(o, range, at, &in); at += in.length)
		if (in.stack == STACK_EFFECT_GROW && in.amount == o->word &&
		    moves_a_slot(unwind_table_find(o->real, at),
				 unwind_table_find(o->real, at + in.length)))
			return true;
	return false;
}

/*
 * Some is wrong about the CFA: an instruction moves rsp and a rule that counts from rsp does not
 * follow, or the rule at a return is not that of a return.
 */
static bool contradicts_itself(const struct oracle *o, const struct fde_range *range)
{
	struct instruction in;

	for (uint64_t at = range->offset; decode(o, range, at, &in); at += in.length) {
		struct unwind_rule before = unwind_table_find(o->real, at), after;

		if (before.kind != UNWIND_SP)
			continue;
		if (in.flow == FLOW_RETURN && before.offset != o->word)
			return true;
		if (in.stack == STACK_EFFECT_NONE || in.stack == STACK_EFFECT_SET_FRAME ||
		    at + in.length == range->offset + range->size)
			continue;
		after = unwind_table_find(o->real, at + in.length);
		if (after.kind == UNWIND_SP &&
		    (in.stack == STACK_EFFECT_GROW ? after.offset - before.offset != in.amount
						   : after.offset == before.offset))
			return true;
	}
	return false;
}

/* From rsp to the CFA after the instruction, if the next is reached from it; else 0. */
static int32_t depth_after(const struct instruction *in, int32_t depth)
{
	if (!depth || in->flow >= FLOW_JUMP || in->stack > STACK_EFFECT_SET_FRAME)
		return 0;
	return in->stack == STACK_EFFECT_GROW ? depth + in->amount : depth;
}

static void judge_function(struct oracle *o, const struct fde_range *range)
{
	static const char *const names[] = { "", "wrong", "no rule", "other base", "bad CFI" };
	bool is_bad = contradicts_itself(o, range), has_bad_slots = confuses_registers(o, range);
	int32_t depth = 0;
	struct instruction in;

	for (uint64_t at = range->offset; decode(o, range, at, &in); at += in.length) {
		struct unwind_rule real = unwind_table_find(o->real, at);
		struct unwind_rule inferred = unwind_table_find(o->inferred, at);
		enum verdict verdict;

		if (has_bad_slots)
			real.bx_slot = real.bp_slot = real.high_slots = 0;
		/* CFI that has gone over to a copy of rsp still tells where rsp is, up to a jump.
		 */
		if (real.kind == UNWIND_SP)
			depth = real.offset;
		if (real.kind == UNWIND_REGISTER && inferred.kind == UNWIND_SP && depth &&
		    o->word == 8) {
			real.kind = UNWIND_SP;
			real.offset = depth;
		}
		depth = depth_after(&in, depth);
		verdict = is_bad ? BAD_CFI : judge(real, inferred, o->word);
		/* Padding hardly ever runs, but a rule for it must be right too. */
		if (in.flags & INSTRUCTION_PADDING && verdict != WRONG)
			continue;
		o->counts[verdict]++;
		if (o->is_verbose && verdict != RIGHT)
			printf("%s: %lx in %x: real kind %d%+d, inferred kind %d%+d\n",
			       names[verdict], at, range->offset, real.kind, real.offset,
			       inferred.kind, inferred.offset);
	}
}

static struct oracle judge_file(const char *path, bool is_verbose)
{
	CLEANUP(binary_freep) struct binary *binary = fixture_open(path);
	CLEANUP(eh_frame_clear) struct eh_frame frame = { 0 };
	struct oracle o = { .is_verbose = is_verbose };

	o.word = unwind_word_size(binary->file->is_compat);
	x86_decoder_init_for(&o.decoder, binary->file->is_compat);
	assert_int_equal(elf_file_read(binary->file, 0, binary->file->size, &o.bytes), 0);
	assert_int_equal(eh_frame_load(binary->file, &frame, NULL), 0);
	assert_int_equal(unwind_table_load(binary, &o.real, NULL), 0);
	o.inferred = load_without_cfi(binary->file, &o.bytes);
	/* The stubs of the PLT get their rules by their shape, and would flatter the figures. */
	vec_foreach(range, &frame.ranges)
		if (unwind_table_find(o.real, range->offset + range->size - 1).kind != UNWIND_PLT)
			judge_function(&o, range);
	printf("%s: %zu right, %zu wrong, %zu with no rule, %zu by another base, %zu with bad "
	       "CFI\n",
	       path, o.counts[RIGHT], o.counts[WRONG], o.counts[NO_RULE], o.counts[OTHER_BASE],
	       o.counts[BAD_CFI]);
	unwind_table_free(o.real);
	unwind_table_free(o.inferred);
	blob_free(&o.bytes);
	return o;
}

/* What cannot be judged counts as having no rule. */
static void agrees_with_cfi(void **state)
{
	struct oracle o = judge_file(*state, false);
	size_t judged = o.counts[RIGHT] + o.counts[WRONG];
	size_t all = judged + o.counts[NO_RULE] + o.counts[OTHER_BASE] + o.counts[BAD_CFI];

	assert_true(all > 100000);
	assert_true(judged * 100 >= all * 98);
	assert_true(o.counts[WRONG] * 10000 < judged);
}

static void i386_agrees_with_cfi(void **state)
{
	require(access(*state, R_OK) == 0, "lib32stdc++6 is not installed");
	agrees_with_cfi(state);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		{ "libc", agrees_with_cfi, .initial_state = SYSTEM_LIBRARY("libc.so.6") },
		{ "libsqlite3", agrees_with_cfi,
		  .initial_state = SYSTEM_LIBRARY("libsqlite3.so.0") },
		{ "libcrypto", agrees_with_cfi, .initial_state = SYSTEM_LIBRARY("libcrypto.so.3") },
		{ "libstdc++", agrees_with_cfi, .initial_state = SYSTEM_LIBRARY("libstdc++.so.6") },
		{ "i386 libstdc++", i386_agrees_with_cfi,
		  .initial_state = "/usr/lib32/libstdc++.so.6" },
	};

	for (int i = 1; i < argc; i++)
		judge_file(argv[i], true);
	return argc > 1 ? 0 : cmocka_run_group_tests(tests, NULL, NULL);
}
