#include "arch/x86/frame_state.h"

#include "arch/x86/compat_flow.h"
#include "arch/x86/rule_packing.h"
#include "base/macros.h"

#include <string.h>

#define SP UNWIND_REG_SP
#define BP UNWIND_REG_BP
#define MAX_OFFSET (1 << 30)
/* A copy of rsp from before the realignment is at most the saved registers away from the CFA. */
#define MAX_SPILLED_DEPTH 64

static const uint8_t callee_saved[] = { UNWIND_REG_BX, BP, 12, 13, 14, 15 };
static const struct frame_value unknown = { .origin = ORIGIN_UNKNOWN };
static const struct frame_value callers = { .origin = ORIGIN_CALLER };
/* Of a saved register at the start of a block that no known path leads to, until it is written. */
static const struct frame_value unseen = { .offset = 1, .origin = ORIGIN_UNKNOWN };

bool x86_is_unfit_for_programs(const ZydisDecodedInstruction *instruction)
{
	return instruction->meta.category == ZYDIS_CATEGORY_IO ||
	       instruction->meta.category == ZYDIS_CATEGORY_IOSTRINGOP ||
	       instruction->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR ||
	       instruction->mnemonic == ZYDIS_MNEMONIC_IRETD ||
	       instruction->mnemonic == ZYDIS_MNEMONIC_CLI ||
	       instruction->mnemonic == ZYDIS_MNEMONIC_STI;
}

/* Of the general register that holds this one, or X86_NO_REGISTER. */
static uint8_t dwarf_number(ZydisRegister name, bool compat)
{
	static const uint8_t first_eight[] = { 0, 2, 1, 3, 7, 6, 4, 5 };
	uint8_t number = x86_register_number(name);

	if (number >= ARRAY_SIZE(first_eight))
		return number;
	return compat ? unwind_register(number, true) : first_eight[number];
}

static uint8_t whole_register(const ZydisDecodedOperand *operand, bool compat)
{
	return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->size == (compat ? 32 : 64)
		       ? dwarf_number(operand->reg.value, compat)
		       : X86_NO_REGISTER;
}

/* The register of a memory operand that has only that and a displacement. */
static uint8_t plain_base(const ZydisDecodedOperand *operand, bool compat)
{
	if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY || operand->mem.index ||
	    ZydisRegisterGetClass(operand->mem.base) !=
		    (compat ? ZYDIS_REGCLASS_GPR32 : ZYDIS_REGCLASS_GPR64))
		return X86_NO_REGISTER;
	return dwarf_number(operand->mem.base, compat);
}

static bool set_effect(struct frame_effect *effect, enum effect_kind kind, uint8_t to, uint8_t from,
		       int64_t amount)
{
	if (to == X86_NO_REGISTER || from == X86_NO_REGISTER || amount != (int32_t)amount)
		return false;
	*effect = (struct frame_effect){ amount, 0, kind, to, from, effect->base };
	return true;
}

/* False for an instruction of which only the registers that it writes matter. */
static bool read_effect(const struct x86_operands *decoded, bool compat,
			struct frame_effect *effect)
{
	const ZydisDecodedOperand *first = &decoded->operands[0], *second = &decoded->operands[1];
	uint8_t count = decoded->instruction.operand_count_visible;
	uint8_t to = count > 0 ? whole_register(first, compat) : X86_NO_REGISTER;
	uint8_t from = count > 1 ? whole_register(second, compat) : X86_NO_REGISTER;
	bool is_whole_word = decoded->instruction.operand_width == decoded->instruction.stack_width;

	switch (decoded->instruction.mnemonic) {
	case ZYDIS_MNEMONIC_PUSH:
		if (is_whole_word && set_effect(effect, EFFECT_PUSH_MEMORY, SP,
						plain_base(first, compat), first->mem.disp.value))
			return true;
		__attribute__((fallthrough));
	case ZYDIS_MNEMONIC_PUSHFD:
	case ZYDIS_MNEMONIC_PUSHFQ:
		effect->kind = is_whole_word ? EFFECT_PUSH : EFFECT_OTHER;
		effect->from = to;
		return is_whole_word;
	case ZYDIS_MNEMONIC_POP:
	case ZYDIS_MNEMONIC_POPFD:
	case ZYDIS_MNEMONIC_POPFQ:
		effect->kind = is_whole_word ? EFFECT_POP : EFFECT_OTHER;
		effect->to = to;
		return is_whole_word;
	case ZYDIS_MNEMONIC_LEAVE:
		return is_whole_word && set_effect(effect, EFFECT_LEAVE, SP, BP, 0);
	case ZYDIS_MNEMONIC_CALL:
		effect->kind = EFFECT_CALL;
		effect->written = (uint16_t) ~(UNWIND_CALLEE_SAVED | 1u << SP);
		return true;
	case ZYDIS_MNEMONIC_ADD:
		return second->type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
		       set_effect(effect, EFFECT_COPY, to, to, second->imm.value.s);
	case ZYDIS_MNEMONIC_SUB:
		return second->type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
		       set_effect(effect, EFFECT_COPY, to, to, -second->imm.value.s);
	case ZYDIS_MNEMONIC_LEA:
		return set_effect(effect, EFFECT_COPY, to, plain_base(second, compat),
				  second->mem.disp.value);
	case ZYDIS_MNEMONIC_MOV:
		return set_effect(effect, EFFECT_COPY, to, from, 0) ||
		       set_effect(effect, EFFECT_LOAD, to, plain_base(second, compat),
				  second->mem.disp.value) ||
		       set_effect(effect, EFFECT_STORE, plain_base(first, compat), from,
				  first->mem.disp.value);
	case ZYDIS_MNEMONIC_XCHG:
		return (to == SP || from == SP) && set_effect(effect, EFFECT_SWAP, to, from, 0);
	case ZYDIS_MNEMONIC_CMP:
		return (to == SP || from == SP) &&
		       set_effect(effect, EFFECT_COMPARE, SP, to == SP ? from : to, 0);
	default:
		return false;
	}
}

struct frame_effect frame_effect_of(const struct x86_operands *decoded)
{
	struct frame_effect effect = { .base = X86_NO_REGISTER };
	bool compat = decoded->instruction.stack_width == 32;
	bool is_told = read_effect(decoded, compat, &effect);

	if (compat)
		effect.amount =
			MAX(MIN((int64_t)effect.amount * COMPAT_SCALE, INT32_MAX), INT32_MIN);
	for (size_t i = 0; i < decoded->instruction.operand_count; i++) {
		const ZydisDecodedOperand *operand = &decoded->operands[i];
		uint8_t number;

		if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
		    i < decoded->instruction.operand_count_visible)
			effect.base = dwarf_number(operand->mem.base, compat);
		if (is_told || operand->type != ZYDIS_OPERAND_TYPE_REGISTER ||
		    !(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
			continue;
		number = dwarf_number(operand->reg.value, compat);
		if (number != X86_NO_REGISTER)
			effect.written |= 1u << number;
	}
	/* The kernel's result. */
	if (decoded->instruction.mnemonic == ZYDIS_MNEMONIC_SYSCALL)
		effect.written |= 1u << UNWIND_REG_AX;
	return effect;
}

static bool is_on_stack(struct frame_value value)
{
	return value.origin >= ORIGIN_CFA;
}

static bool is_same_place(struct frame_value a, struct frame_value b)
{
	return is_on_stack(a) && a.origin == b.origin && a.offset == b.offset;
}

static struct frame_value plus(struct frame_value value, int64_t amount)
{
	amount += value.offset;
	if (!is_on_stack(value) || amount > MAX_OFFSET || amount < -MAX_OFFSET)
		return unknown;
	return (struct frame_value){ amount, value.origin };
}

static struct frame_value below_cfa(int32_t distance)
{
	return (struct frame_value){ -distance, ORIGIN_CFA };
}

static bool is_callee_saved(uint8_t number)
{
	return number < UNWIND_REG_PC && UNWIND_CALLEE_SAVED & 1u << number;
}

static bool holds_callers(const struct frame_state *state, uint8_t number)
{
	return number < UNWIND_REG_PC && state->registers[number].origin == ORIGIN_CALLER;
}

static bool has_frame_pointer(const struct frame_state *state)
{
	return is_same_place(state->registers[BP], below_cfa(16)) &&
	       is_same_place(state->saved_at[BP], below_cfa(16));
}

void frame_state_at_entry(struct frame_state *state)
{
	*state = (struct frame_state){ .origins = ORIGIN_FIRST_MOVED,
				       .body_depth = UNWIND_CFA_AT_ENTRY,
				       .return_register = X86_NO_REGISTER,
				       .compared = X86_NO_REGISTER,
				       .alignment = FRAME_ALIGNMENT,
				       .has_changed = true };
	state->registers[SP] = below_cfa(UNWIND_CFA_AT_ENTRY);
	state->registers[UNWIND_REG_AX] = callers;
	for (size_t i = 0; i < ARRAY_SIZE(callee_saved); i++)
		state->registers[callee_saved[i]] = callers;
}

bool frame_state_from_rule(struct frame_state *state, struct unwind_rule rule, int32_t depth)
{
	frame_state_at_entry(state);
	state->has_locals = state->has_called = true;
	state->body_depth = depth;
	state->registers[UNWIND_REG_AX] = unknown;
	for (size_t i = 0; i < ARRAY_SIZE(callee_saved); i++) {
		int slot = rule_slot(rule, callee_saved[i]);

		if (slot)
			state->registers[callee_saved[i]] = slot > 0 ? unseen : unknown;
		if (slot > 0)
			state->saved_at[callee_saved[i]] = below_cfa(8 * slot);
	}
	if (depth == FRAME_DEPTH_UNKNOWN)
		frame_state_forget_sp(state);
	else
		state->registers[SP] = below_cfa(depth);
	if (rule.kind == UNWIND_BP)
		state->registers[BP] = below_cfa(rule.offset);
	return rule.kind == UNWIND_BP || rule.kind == UNWIND_SP;
}

void frame_state_expect_prologue(struct frame_state *state)
{
	state->body_depth = UNWIND_CFA_AT_ENTRY;
	state->has_locals = state->has_called = false;
}

void frame_state_forget_sp(struct frame_state *state)
{
	state->registers[SP] = (struct frame_value){ .origin = state->origins++ };
	state->has_changed = true;
}

void frame_state_forget_saved(struct frame_state *state, unsigned int number)
{
	state->saved_at[number] = unknown;
	if (holds_callers(state, number))
		state->registers[number] = unknown;
}

int32_t frame_state_depth(const struct frame_state *state)
{
	struct frame_value sp = state->registers[SP];

	return sp.origin == ORIGIN_CFA && sp.offset <= 0 ? -sp.offset : FRAME_DEPTH_UNKNOWN;
}

static void set_register(struct frame_state *state, uint8_t number, struct frame_value value)
{
	if (is_callee_saved(number) && holds_callers(state, number) &&
	    !is_on_stack(state->saved_at[number]))
		state->breaks_convention = true;
	if (number >= ARRAY_SIZE(state->registers)) /* such as X86_NO_REGISTER */
		return;
	state->has_changed |=
		value.origin != ORIGIN_UNKNOWN || state->registers[number].origin != ORIGIN_UNKNOWN;
	if (number == SP && !is_on_stack(value))
		frame_state_forget_sp(state);
	else
		state->registers[number] = value;
}

/* Of several copies of the old rsp the newest is kept, as code that moves it along needs. */
static void note_spill(struct frame_state *state, struct frame_value place,
		       struct frame_value value)
{
	if (value.origin != ORIGIN_CFA ||
	    (place.origin == ORIGIN_CFA && value.offset < -MAX_SPILLED_DEPTH) ||
	    (state->spilled_at.origin > ORIGIN_CFA && !is_same_place(value, state->spilled)))
		return;
	/* In gcc's realigned frame, a second push of it only makes room for something else. */
	if (state->spilled_at.origin > ORIGIN_CFA && !value.offset &&
	    is_same_place(state->registers[BP], state->saved_at[BP]))
		return;
	state->spilled_at = place;
	state->spilled = value;
}

/* Returns whether this saves a register of the caller's. */
static bool store(struct frame_state *state, struct frame_value place, uint8_t number)
{
	struct frame_value value = number == X86_NO_REGISTER ? unknown : state->registers[number];

	if (!is_on_stack(place))
		return false;
	state->has_changed = true;
	for (size_t i = 0; i < ARRAY_SIZE(callee_saved); i++)
		if (is_same_place(place, state->saved_at[callee_saved[i]]))
			state->saved_at[callee_saved[i]] = unknown;
	if (is_same_place(place, state->spilled_at))
		state->spilled_at = unknown;
	note_spill(state, place, value);
	if (!is_callee_saved(number) || value.origin != ORIGIN_CALLER ||
	    is_on_stack(state->saved_at[number]))
		return false;
	state->saved_at[number] = place;
	return true;
}

static void load(struct frame_state *state, uint8_t number, struct frame_value place)
{
	if (is_callee_saved(number) && is_same_place(place, state->saved_at[number]))
		set_register(state, number, callers);
	else
		set_register(state, number,
			     is_same_place(place, state->spilled_at) ? state->spilled : unknown);
}

/*
 * Forgets the slots that the frame has given up. In a frame with a frame pointer they stay until
 * that is popped, as in a compiler's CFI: the red zone keeps them safe for so long.
 */
static void release_slots(struct frame_state *state, struct frame_value old_sp)
{
	struct frame_value sp = state->registers[SP];

	if (sp.origin != ORIGIN_CFA || has_frame_pointer(state))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(callee_saved); i++) {
		struct frame_value *slot = &state->saved_at[callee_saved[i]];
		struct frame_value *value = &state->registers[callee_saved[i]];
		bool was_in_red_zone = old_sp.origin == ORIGIN_CFA && slot->offset < old_sp.offset;

		/* Code that gives up the copy without a look at it knows the register to be
		 * unchanged. */
		if (slot->origin == ORIGIN_CFA && slot->offset < sp.offset && !was_in_red_zone &&
		    memcmp(value, &unseen, sizeof(unseen)) == 0)
			*value = callers;
		if (slot->origin != ORIGIN_CFA ||
		    (slot->offset < sp.offset &&
		     (!was_in_red_zone || holds_callers(state, callee_saved[i]))))
			*slot = unknown;
	}
}

/* The prologue saves registers, makes room for locals and aligns. Pushes after it are arguments. */
static void note_growth(struct frame_state *state, bool is_part_of_frame)
{
	if (!state->has_called && (is_part_of_frame || state->body_depth % state->alignment))
		state->body_depth = frame_state_depth(state);
}

static void push(struct frame_state *state, uint8_t number)
{
	struct frame_value place = plus(state->registers[SP], -8);
	bool saves = store(state, place, number);

	if (number == state->return_register)
		state->return_register = X86_NO_REGISTER;
	set_register(state, SP, place);
	note_growth(state, saves);
}

static void push_memory(struct frame_state *state, struct frame_value source)
{
	bool is_spill = is_same_place(source, state->spilled_at);

	push(state, X86_NO_REGISTER);
	if (is_spill)
		note_spill(state, state->registers[SP], state->spilled);
}

static void swap(struct frame_state *state, uint8_t a, uint8_t b)
{
	struct frame_value old_a = plus(state->registers[a], 0);

	set_register(state, a, plus(state->registers[b], 0));
	set_register(state, b, old_a);
}

static void pop(struct frame_state *state, uint8_t number)
{
	struct frame_value place = state->registers[SP];
	bool takes_return = frame_state_depth(state) == UNWIND_CFA_AT_ENTRY;

	set_register(state, SP, plus(place, 8));
	load(state, number, place);
	release_slots(state, place);
	if (takes_return && !is_callee_saved(number) && number != SP)
		state->return_register = number;
}

static void copy(struct frame_state *state, const struct frame_effect *effect)
{
	struct frame_value old_sp = state->registers[SP];

	state->breaks_convention |= holds_callers(state, effect->from);
	set_register(state, effect->to, plus(state->registers[effect->from], effect->amount));
	if (effect->to != SP)
		return;
	if (effect->from != SP || effect->amount > 0) {
		int32_t depth = frame_state_depth(state);

		release_slots(state, old_sp);
		/* The room for the first call's arguments may have been made with the frame. */
		if (state->has_called && depth > 0 && depth % state->alignment == 0)
			state->body_depth = MIN(state->body_depth, depth);
		return;
	}
	note_growth(state, !state->has_locals && effect->amount != -8);
	state->has_locals = true;
}

/* Whether a pop would give one of the caller's registers the value of another. */
static bool mixes_up_saved(const struct frame_state *state, uint8_t number)
{
	for (size_t i = 0; is_callee_saved(number) && i < ARRAY_SIZE(callee_saved); i++)
		if (callee_saved[i] != number &&
		    is_same_place(state->registers[SP], state->saved_at[callee_saved[i]]))
			return true;
	return false;
}

bool frame_state_apply(struct frame_state *state, const struct frame_effect *effect)
{
	struct frame_value old_sp = state->registers[SP];
	uint8_t popped_into = state->return_register;

	state->breaks_convention |= holds_callers(state, effect->base);
	state->compared = effect->kind == EFFECT_COMPARE ? effect->from : X86_NO_REGISTER;
	switch (effect->kind) {
	case EFFECT_PUSH:
		push(state, effect->from);
		break;
	case EFFECT_PUSH_MEMORY:
		push_memory(state, plus(state->registers[effect->from], effect->amount));
		break;
	case EFFECT_SWAP:
		swap(state, effect->to, effect->from);
		break;
	case EFFECT_POP:
		if (mixes_up_saved(state, effect->to))
			return false;
		pop(state, effect->to);
		break;
	case EFFECT_COPY:
		copy(state, effect);
		break;
	case EFFECT_LOAD:
		load(state, effect->to, plus(state->registers[effect->from], effect->amount));
		if (effect->to == SP || holds_callers(state, effect->to))
			release_slots(state, old_sp);
		break;
	case EFFECT_STORE:
		store(state, plus(state->registers[effect->to], effect->amount), effect->from);
		break;
	case EFFECT_LEAVE:
		state->breaks_convention |= holds_callers(state, BP);
		set_register(state, SP, state->registers[BP]);
		pop(state, BP);
		break;
	case EFFECT_CALL:
		if (!state->has_called || frame_state_depth(state) < state->body_depth)
			state->body_depth = MIN(state->body_depth, frame_state_depth(state));
		state->has_called = true;
		if (effect->amount)
			set_register(state, SP, plus(old_sp, effect->amount));
		break;
	default:
		break;
	}
	for (unsigned int left = effect->written; left; left &= left - 1)
		set_register(state, __builtin_ctz(left), unknown);

	if (state->return_register != X86_NO_REGISTER)
		return frame_state_depth(state) == 0 &&
		       !(effect->written & 1u << state->return_register) &&
		       (popped_into == X86_NO_REGISTER || effect->kind == EFFECT_OTHER ||
			effect->to != popped_into);
	return state->registers[SP].origin != ORIGIN_CFA ||
	       state->registers[SP].offset <= -UNWIND_CFA_AT_ENTRY;
}

void frame_state_branch(struct frame_state *state, bool is_equal)
{
	if (state->compared == X86_NO_REGISTER)
		return;
	state->has_changed = true;
	if (is_equal && is_on_stack(state->registers[state->compared]))
		state->registers[SP] = state->registers[state->compared];
	else if (!is_equal && state->registers[state->compared].origin == ORIGIN_CFA)
		frame_state_forget_sp(state);
}

static struct unwind_rule rule_by_register(const struct frame_state *state, unsigned int base)
{
	struct frame_value value = state->registers[base];

	return value.origin == ORIGIN_CFA ? rule_from_register(base, -value.offset)
					  : (struct unwind_rule){ .kind = UNWIND_COMPLEX };
}

static struct unwind_rule rule_by_spill(const struct frame_state *state, unsigned int base)
{
	struct frame_value value = state->registers[base];
	int64_t displacement = (int64_t)state->spilled_at.offset - value.offset;

	if (!is_on_stack(value) || value.origin != state->spilled_at.origin)
		return (struct unwind_rule){ .kind = UNWIND_COMPLEX };
	if (base == BP && !state->spilled.offset && is_same_place(value, state->saved_at[BP]))
		return (struct unwind_rule){ .kind = UNWIND_BP_DEREF, .offset = displacement };
	return rule_from_memory(UNWIND_DEREF, base, displacement, -state->spilled.offset);
}

/* What lasts longest comes first: a call leaves only memory and the callee-saved registers. */
static struct unwind_rule cfa_rule(const struct frame_state *state)
{
	struct unwind_rule rule = rule_by_register(state, has_frame_pointer(state) ? BP : SP);

	if (state->return_register != X86_NO_REGISTER)
		return (struct unwind_rule){ .kind = UNWIND_POPPED,
					     .base = state->return_register };
	if (rule.kind == UNWIND_COMPLEX)
		rule = rule_by_spill(state, BP);
	if (rule.kind == UNWIND_COMPLEX)
		rule = rule_by_spill(state, SP);
	for (size_t i = 0; rule.kind == UNWIND_COMPLEX && i < ARRAY_SIZE(callee_saved); i++)
		rule = rule_by_register(state, callee_saved[i]);
	for (size_t i = 0; rule.kind == UNWIND_COMPLEX && i < UNWIND_REG_PC; i++)
		rule = rule_by_register(state, i);
	return rule;
}

struct unwind_rule frame_state_rule(const struct frame_state *state)
{
	struct unwind_rule rule = cfa_rule(state);

	if (rule.kind == UNWIND_COMPLEX)
		return (struct unwind_rule){ .kind = UNWIND_NONE };
	rule.inferred = true;
	for (size_t i = 0; i < ARRAY_SIZE(callee_saved); i++) {
		struct frame_value slot = state->saved_at[callee_saved[i]];

		if (slot.origin == ORIGIN_CFA && slot.offset < 0 && slot.offset % 8 == 0)
			rule_set_slot(&rule, callee_saved[i], slot.offset / -8);
		else if (!holds_callers(state, callee_saved[i]))
			rule_set_slot(&rule, callee_saved[i], SLOT_LOST);
	}
	if (rule.kind == UNWIND_BP_DEREF)
		rule.bp_slot = 0;
	return rule;
}

bool frame_state_fits(const struct frame_state *state, struct unwind_rule rule)
{
	struct unwind_rule own;

	switch (rule.kind) {
	case UNWIND_SP:
	case UNWIND_BP:
		own = rule_by_register(state, rule.kind == UNWIND_SP ? SP : BP);
		break;
	case UNWIND_REGISTER:
		own = rule_by_register(state, rule.base);
		break;
	case UNWIND_DEREF:
		own = rule_by_spill(state, rule.base);
		break;
	default:
		own = cfa_rule(state);
	}
	return own.kind == rule.kind && own.offset == rule.offset;
}
