/* Finds the entry site: an instruction that the kernel emulates, and that runs once per call. */
#include "arch/x86/body.h"

#include "base/alloc.h"

#include <emmintrin.h>

#define MAX_ENTRY_INSTRUCTIONS 32
#define GO_MAX_CHECK_INSTRUCTIONS 8
#define SHORT_JUMP_REACH 130

/* `at` is the last byte of an opcode, which a 32-bit distance follows. */
static void visit_far_jump(const struct image_area *area, size_t at, far_jump_visitor visit,
			   void *context)
{
	int32_t distance;

	memcpy(&distance, area->bytes + at + 1, sizeof(distance));
	visit(context, area->address + at, area->address + at + 5 + distance);
}

/* A bit for each of 16 bytes that is a call or jump, or ends the opcode of a conditional one. */
static unsigned int find_far_opcodes(const uint8_t *bytes)
{
	typedef uint8_t sixteen __attribute__((vector_size(16)));
	sixteen here, before;

	memcpy(&here, bytes, sizeof(here));
	memcpy(&before, bytes - 1, sizeof(before));
	return _mm_movemask_epi8(
		(__m128i)(((here & 0xfe) == 0xe8) | (((here & 0xf0) == 0x80) & (before == 0x0f))));
}

static void scan_area(const struct image_area *area, far_jump_visitor visit, void *context)
{
	const uint8_t *bytes = area->bytes;

	for (size_t at = 0; at + 5 <= area->size;) {
		if (at && at + 16 + 4 <= area->size) {
			for (unsigned int found = find_far_opcodes(bytes + at); found;
			     found &= found - 1)
				visit_far_jump(area, at + __builtin_ctz(found), visit, context);
			at += 16;
			continue;
		}
		if ((bytes[at] & 0xfe) == 0xe8 ||
		    (at && (bytes[at] & 0xf0) == 0x80 && bytes[at - 1] == 0x0f))
			visit_far_jump(area, at, visit, context);
		at++;
	}
}

void image_find_far_jumps(const struct image *image, far_jump_visitor visit, void *context)
{
	vec_foreach(area, &image->areas)
		if (area->is_code)
			scan_area(area, visit, context);
}

/* Bytes that only look like a jump add targets, which at worst costs a faster site. */
static void mark_far_target(void *context, UNUSED uint64_t source, uint64_t target)
{
	struct far_targets *targets = context;
	uint64_t at = target - targets->start;

	if (at < targets->size)
		targets->bits[at / 8] |= 1u << at % 8;
}

void far_targets_find(const struct image *image, struct far_targets *targets)
{
	uint64_t start = UINT64_MAX, end = 0;

	vec_foreach(area, &image->areas) {
		if (area->is_code) {
			start = MIN(start, area->address);
			end = MAX(end, area->address + area->size);
		}
	}
	targets->start = start;
	targets->size = end > start ? MIN(end - start, IMAGE_MAX_BYTES) : 0;
	targets->bits = xcalloc(targets->size / 8 + 1, 1);
	image_find_far_jumps(image, mark_far_target, targets);
}

static bool may_be_far_target(const struct far_targets *targets, uint64_t address)
{
	uint64_t at = address - targets->start;

	return at >= targets->size || targets->bits[at / 8] & 1u << at % 8;
}

/* Decodes the function around `address` up to there. In doubt, yes. */
static bool may_start_instruction(const struct body *body, uint64_t address)
{
	uint64_t at;
	const struct symbol *symbol = image_function(body->image, address, &at);
	const uint8_t *bytes = symbol ? image_bytes(body->image, at, symbol->size) : NULL;
	uint64_t start = at;
	struct instruction instruction;

	if (!bytes || symbol->size > BODY_MAX_BYTES ||
	    !image_may_decode(body->image, address - start))
		return true;
	for (; at < address; at += instruction.length)
		if (!x86_decode(&body->decoder, bytes + (at - start), symbol->size - (at - start),
				at, &instruction))
			return true;
	return at == address;
}

/* Hand-written functions share code: mempcpy sets a register and jumps into memmove. */
bool body_neighbour_jumps_to(const struct body *body, const struct instruction *first,
			     const struct instruction *last)
{
	const struct image_area *area = image_area(body->image, first->address);
	uint64_t from = first->address - MIN(first->address - area->address, SHORT_JUMP_REACH);
	uint64_t to = MIN(last->address + SHORT_JUMP_REACH, area->address + area->size - 1);

	for (uint64_t at = from; at < to; at++) {
		const uint8_t *bytes = area->bytes + (at - area->address);
		uint64_t target = at + 2 + (int8_t)bytes[1];

		if ((bytes[0] == 0xeb || (bytes[0] & 0xf0) == 0x70) && target > first->address &&
		    target <= last->address && (at < first->address || at >= body->parts[0].end) &&
		    body_find(body, target) && may_start_instruction(body, at))
			return true;
	}
	return false;
}

/*
 * A Go function starts by checking its stack. If that is short it calls morestack, which jumps
 * back to the first byte; only what comes after the check runs once.
 */
static const struct instruction *skip_go_stack_check(const struct body *body)
{
	const struct instruction *first = body->instructions.items, *after = first;
	const struct instruction *instruction = first;

	for (int i = 0; instruction && i < GO_MAX_CHECK_INSTRUCTIONS; i++) {
		const struct instruction *next = body_next(body, instruction), *slow;

		if (instruction->stack != STACK_EFFECT_NONE ||
		    (instruction->flow != FLOW_NEXT && instruction->flow != FLOW_BRANCH))
			break;
		if (instruction->flow == FLOW_BRANCH) {
			bool calls = false;

			for (slow = body_find(body, instruction->target);
			     slow && slow->flow <= FLOW_CALL; slow = body_next(body, slow))
				calls |= slow->flow == FLOW_CALL;
			if (!next || !slow || !calls || slow->flow != FLOW_JUMP ||
			    slow->target != first->address)
				break;
			after = next;
		}
		instruction = next;
	}
	return after;
}

static uint8_t intact_arguments(const struct body *body, uint16_t written)
{
	static const uint8_t system_v[] = { X86_DI, X86_SI, X86_DX, X86_CX, X86_R8, X86_R9 };
	static const uint8_t go[] = { X86_AX, X86_BX, X86_CX, X86_DI, X86_SI, X86_R8 };
	uint16_t lost = 0;

	for (size_t i = 0; i < ARRAY_SIZE(system_v); i++)
		if (written & 1u << (body->is_go ? go : system_v)[i])
			lost |= 1u << i;
	return CODE_ALL_ARGUMENTS & ~lost;
}

static bool writes_memory(const struct x86_operands *decoded)
{
	for (size_t i = 0; i < decoded->instruction.operand_count; i++)
		if (decoded->operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY &&
		    decoded->operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
			return true;
	return false;
}

static struct entry_site site_at(const struct body *body, const struct instruction *start,
				 const struct instruction *site)
{
	struct x86_operands decoded;
	struct entry_site entry = { .offset = image_offset(body->image, site->address),
				    .emulated = site->flags & INSTRUCTION_EMULATED };
	uint16_t written = 0;

	for (const struct instruction *earlier = start; earlier < site; earlier++) {
		bool is_known = body_operands(body, earlier, &decoded);

		written |= is_known ? x86_written_registers(&decoded) : UINT16_MAX;
		entry.has_stored |= !is_known || writes_memory(&decoded);
	}
	entry.intact = intact_arguments(body, written);
	for (int number = 0; written >> number; number++)
		entry.written |= (written >> number & 1) << x86_dwarf_number(number);
	return entry;
}

/* The next instruction, if it runs exactly as often as this one and with the same rsp. */
static const struct instruction *same_block_next(const struct body *body,
						 const struct far_targets *targets,
						 const struct instruction *instruction)
{
	const struct instruction *next = body_next(body, instruction);
	uint64_t start;

	if (!next || instruction->flow != FLOW_NEXT || instruction->stack != STACK_EFFECT_NONE ||
	    instruction->flags & (INSTRUCTION_SYSCALL | INSTRUCTION_REPEATS) ||
	    body->has_unknown_jump || next->flags & INSTRUCTION_TARGET ||
	    may_be_far_target(targets, next->address) ||
	    image_function(body->image, next->address, &start) != body->symbol)
		return NULL;
	return next;
}

const char *body_find_entry(const struct body *body, const struct far_targets *targets,
			    bool may_move, struct function_sites *sites)
{
	const struct instruction *start =
		body->is_go ? skip_go_stack_check(body) : body->instructions.items;
	const struct instruction *allowed = NULL, *emulated = NULL, *instruction = start;

	for (int i = 0; instruction && !emulated && i < MAX_ENTRY_INSTRUCTIONS; i++) {
		if (!allowed && !(instruction->flags & INSTRUCTION_REFUSED))
			allowed = instruction;
		if (instruction->flags & INSTRUCTION_EMULATED)
			emulated = instruction;
		else
			instruction = same_block_next(body, targets, instruction);
	}
	if (emulated && emulated != start && body_neighbour_jumps_to(body, start, emulated))
		emulated = NULL;
	if (!allowed ||
	    (!emulated && allowed != start && body_neighbour_jumps_to(body, start, allowed)))
		return "the kernel cannot probe its first instructions";

	sites->entry = site_at(body, start, emulated && may_move ? emulated : allowed);
	sites->entry_with_args = sites->first_entry = site_at(body, start, allowed);
	if (sites->entry.intact == sites->entry_with_args.intact)
		sites->entry_with_args = sites->entry;
	if (start->flags & INSTRUCTION_TARGET)
		sites->flags |= FUNCTION_ENTRY_REPEATS;
	return NULL;
}
