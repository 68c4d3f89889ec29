/* Finds how a function leaves, whom it calls, and what it does to its stack. */
#include "arch/x86/body.h"

#include "base/text.h"
#include "binary/code/known_functions.h"

#define MAX_INSTRUCTIONS_BEYOND 20000

/* The slot that the stub at `address` jumps through, if it is a stub. */
static const struct image_slot *slot_of_stub(const struct body *body, uint64_t address)
{
	static const uint8_t endbr64[] = { 0xf3, 0x0f, 0x1e, 0xfa };
	const uint8_t *bytes = image_bytes(body->image, address, 6);
	int32_t distance;

	if (bytes && memcmp(bytes, endbr64, sizeof(endbr64)) == 0)
		bytes = image_bytes(body->image, address += sizeof(endbr64), 6);
	if (bytes && bytes[0] == 0xf2) /* bnd */
		bytes = image_bytes(body->image, ++address, 6);
	if (!bytes || bytes[0] != 0xff || bytes[1] != 0x25)
		return NULL;
	memcpy(&distance, bytes + 2, sizeof(distance));
	return image_slot(body->image, address + 6 + distance);
}

/* Where a call or a jump out of the function leads. */
struct destination {
	uint64_t address; /* 0 if that is not in this file, or not known */
	const char *name;
	bool may_be_replaced; /* by another file's definition */
};

static struct destination find_destination(const struct body *body,
					   const struct instruction *instruction)
{
	bool indirect =
		instruction->flow == FLOW_CALL_INDIRECT || instruction->flow == FLOW_JUMP_INDIRECT;
	const struct image_slot *slot = indirect ? image_slot(body->image, instruction->target)
						 : slot_of_stub(body, instruction->target);
	struct destination destination = { 0 };
	const struct symbol *symbol;
	uint64_t start;

	if (slot && !(instruction->flags & INSTRUCTION_INDEXED)) {
		destination.address = slot->address;
		destination.name = slot->name;
		/* Another definition of a C++ name must behave the same, operator new aside. */
		destination.may_be_replaced = slot->name && (!text_after(slot->name, "_Z") ||
							     text_after(slot->name, "_Zn"));
	} else if (!indirect) {
		destination.address = instruction->target;
	}
	if (slot && slot->is_resolver) {
		symbol = image_function(body->image, slot->address, &start);
		destination.name = slot->name ?: symbol ? symbol->name : NULL;
		destination.address = 0;
	}
	return destination;
}

bool body_calls_for_good(const struct body *body, const struct instruction *instruction)
{
	const char *name = instruction->flow == FLOW_CALL || instruction->flow == FLOW_CALL_INDIRECT
				   ? find_destination(body, instruction).name
				   : NULL;

	return name && known_never_to_return(name);
}

static uint64_t add_callee(const struct body *body, const struct instruction *instruction,
			   bool by_jump, struct function_facts *facts)
{
	struct destination to = find_destination(body, instruction);
	struct callee *last =
		facts->callees.count ? &facts->callees.items[facts->callees.count - 1] : NULL;

	if (by_jump && to.name && known_to_need_return_address(to.name))
		facts->sites.flags |= FUNCTION_NEEDS_RETURN_ADDRESS;
	if (to.address && !(last && last->address == to.address && last->by_jump == by_jump))
		vec_push(&facts->callees, (struct callee){ to.address, by_jump, false });
	if (to.address && !to.may_be_replaced)
		return to.address;
	if (to.name && (!facts->unclean && known_clean(to.name))) {
		if (to.address)
			facts->callees.items[facts->callees.count - 1].known_clean = true;
	} else {
		facts->unclean = true;
	}
	return to.address;
}

static void add_exit(const struct body *body, const struct instruction *instruction,
		     struct function_facts *facts)
{
	struct exit_site site = { .offset = image_offset(body->image, instruction->address),
				  .kind = EXIT_RETURN,
				  .emulated = instruction->flags & INSTRUCTION_EMULATED };
	bool frame_is_up = instruction->depth != DEPTH_UNKNOWN && instruction->depth != 0;

	if (instruction->flow != FLOW_RETURN) {
		uint64_t target = add_callee(body, instruction, true, facts), start;
		const struct symbol *symbol =
			target ? image_function(body->image, target, &start) : NULL;

		site.name = find_destination(body, instruction).name;
		/* The loader may bind a name to another file's definition, which has no probe. */
		if (!site.name && symbol && start == target) {
			site.target = image_offset(body->image, target);
			site.name = symbol->name;
		}
		site.kind = instruction->flow == FLOW_BRANCH ? EXIT_CONDITIONAL : EXIT_JUMP;
		site.condition = instruction->flow == FLOW_BRANCH ? instruction->detail : 0;
	}
	/*
	 * It goes on in code that it shares with another function, or returns to a pushed address.
	 */
	if (frame_is_up) {
		facts->unclean = true;
		if (instruction->flow != FLOW_RETURN) {
			facts->sites.flags |= FUNCTION_EXITS_UNKNOWN;
			return;
		}
	}
	if (instruction->flags & (INSTRUCTION_REFUSED | INSTRUCTION_COUNTED))
		facts->sites.flags |= FUNCTION_EXITS_UNKNOWN;
	else
		vec_push(&facts->exits, site);
}

/* Adds a jump's exit, or returns the address at which it goes on in code without a symbol. */
static uint64_t follow_jump(const struct body *body, const struct instruction *jump,
			    exit_list *exits)
{
	struct destination to = find_destination(body, jump);
	uint64_t start = 0;
	const struct symbol *symbol = image_function(body->image, to.address, &start);
	bool is_start = symbol && start == to.address;

	if (to.address && !symbol)
		return to.address;
	vec_push(exits, { .offset = image_offset(body->image, jump->address),
			  .target = is_start ? image_offset(body->image, start) : 0,
			  .name = to.name
					  ?: is_start ? symbol->name
						      : NULL,
			  .kind = jump->flow == FLOW_BRANCH || jump->flags & INSTRUCTION_REFUSED
					  ? EXIT_CONDITIONAL
					  : EXIT_JUMP,
			  .emulated = jump->flags & INSTRUCTION_EMULATED });
	return 0;
}

/* Each instruction is reached from a known one, so none of this rests on inferred bounds. */
void body_find_exits_beyond(const struct body *body, uint64_t address, exit_list *exits)
{
	CLEANUP(idmap_clear) struct idmap seen = { 0 };
	AUTO_VEC VEC(uint64_t) ahead = { 0 };

	vec_push(&ahead, address);
	while (ahead.count && seen.count < MAX_INSTRUCTIONS_BEYOND) {
		uint64_t at = ahead.items[--ahead.count], start;
		const struct image_area *area = image_area(body->image, at);
		struct instruction instruction;

		/* After a call that does not return, there may be zeros or another function. */
		if (!area || !area->is_code || idmap_get(&seen, at) ||
		    (at != address && image_function(body->image, at, &start)) ||
		    !area->bytes[at - area->address] ||
		    !x86_decode(&body->decoder, area->bytes + (at - area->address),
				area->size - (at - area->address), at, &instruction))
			continue;
		idmap_set(&seen, at, true);
		if (instruction.flow < FLOW_JUMP && at != address)
			vec_push(&ahead, at + instruction.length);
		if (instruction.flow == FLOW_RETURN && !(instruction.flags & INSTRUCTION_REFUSED))
			vec_push(exits,
				 { .offset = image_offset(body->image, at), .kind = EXIT_RETURN });
		else if (instruction.flow >= FLOW_BRANCH && instruction.flow <= FLOW_JUMP_INDIRECT)
			vec_push(&ahead, follow_jump(body, &instruction, exits));
	}
}

static bool reads_return_address(const struct instruction *instruction)
{
	if (instruction->flags & INSTRUCTION_LOADS_SP)
		return instruction->displacement == instruction->depth;
	return instruction->flags & INSTRUCTION_LOADS_BP &&
	       instruction->displacement == instruction->frame;
}

static bool can_take_long(const struct instruction *instruction)
{
	if (instruction->flags & (INSTRUCTION_REPEATS | INSTRUCTION_SYSCALL | INSTRUCTION_LEAVES))
		return true;
	return instruction->flow == FLOW_CALL || instruction->flow == FLOW_CALL_INDIRECT;
}

/* Compilers also jump backward to share an epilogue, so a loop needs a way from there to here. */
static bool has_loop(const struct body *body)
{
	AUTO_VEC VEC(uint32_t) ways_in = { 0 };
	AUTO_VEC VEC(uint32_t) free_of_loops = { 0 };
	const struct instruction *items = body->instructions.items;
	size_t count = body->instructions.count;

	vec_extend(&ways_in, count);
	for (int pass = 0; pass < 2; pass++) {
		for (size_t i = 0; i < (pass ? free_of_loops.count : count); i++) {
			const struct instruction *from = &items[pass ? free_of_loops.items[i] : i];
			const struct instruction *ways[] = {
				from->flow < FLOW_JUMP ? body_next(body, from) : NULL,
				from->flow == FLOW_JUMP || from->flow == FLOW_BRANCH
					? body_find(body, from->target)
					: NULL,
			};

			for (size_t way = 0; way < ARRAY_SIZE(ways); way++) {
				if (ways[way] && !pass)
					ways_in.items[ways[way] - items]++;
				else if (ways[way] && !--ways_in.items[ways[way] - items])
					vec_push(&free_of_loops, ways[way] - items);
			}
		}
		for (size_t i = 0; !pass && i < count; i++)
			if (!ways_in.items[i])
				vec_push(&free_of_loops, i);
	}
	return free_of_loops.count < count;
}

/* With a table, the ways are not all known, and any jump backward may close a loop. */
static bool may_loop(const struct body *body)
{
	bool backward = false, table = false, past_target = false;

	vec_foreach(instruction, &body->instructions) {
		past_target |= !!(instruction->flags & INSTRUCTION_TARGET);
		if (instruction->flow == FLOW_JUMP_INDIRECT) {
			table = true;
			backward |= past_target;
		} else if (instruction->flow == FLOW_JUMP || instruction->flow == FLOW_BRANCH) {
			backward |= instruction->target <= instruction->address;
		}
	}
	return body->has_unknown_jump || (backward && (table || has_loop(body)));
}

static bool is_signal_trampoline(const struct body *body)
{
	/* mov $15, %rax; syscall. Its unwind data starts one byte early. */
	static const uint8_t sigreturn[] = { 0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05 };
	size_t size = MIN(body->symbol->size, sizeof(sigreturn) + 1);

	return memmem(image_bytes(body->image, body->parts[0].start, size), size, sigreturn,
		      sizeof(sigreturn));
}

static const char *why_not_a_call(const struct body *body, bool switches)
{
	if (body->parts[0].start == body->image->entry_point || is_signal_trampoline(body) ||
	    (body->symbol->name && known_not_called(body->symbol->name)))
		return "it is not entered and left like a function";
	if (idmap_get(&body->image->notes.inner_starts, body->symbol->offset))
		return "it is entered with a frame already on the stack";
	if (switches && body->is_go)
		return "it changes to another stack";
	vec_foreach(instruction, &body->instructions) {
		if (!(instruction->flags & INSTRUCTION_REACHED))
			continue;
		if (instruction->flow == FLOW_CALL && instruction->target > body->parts[0].start &&
		    instruction->target < body->parts[0].end)
			return "it calls into its own middle";
		if (instruction->depth == 0 && instruction->stack == STACK_EFFECT_GROW &&
		    instruction->amount < 0)
			return "it takes its return address off the stack";
	}
	return NULL;
}

void body_find_facts(const struct body *body, struct function_facts *facts)
{
	struct function_sites *sites = &facts->sites;
	bool switches = body_switches_stack(body), brief = !body->runs_off_end;

	sites->skip = why_not_a_call(body, switches);
	facts->unclean = sites->skip || switches || body->is_go;
	if (body->is_go)
		sites->flags |= FUNCTION_GO;
	if (sites->skip || switches ||
	    (body->symbol->name && known_to_need_return_address(body->symbol->name)))
		sites->flags |= FUNCTION_NEEDS_RETURN_ADDRESS;
	if (body->has_unknown_jump || body->runs_off_end) {
		sites->flags |= FUNCTION_EXITS_UNKNOWN;
		facts->unclean = true;
	}
	vec_foreach(instruction, &body->instructions) {
		if (!(instruction->flags & INSTRUCTION_REACHED))
			continue;
		brief = brief && !can_take_long(instruction);
		/* A thread can be cancelled, and so unwound, while it is in the kernel. */
		if (instruction->flags & INSTRUCTION_SYSCALL)
			facts->unclean = true;
		if (reads_return_address(instruction))
			sites->flags |= FUNCTION_NEEDS_RETURN_ADDRESS;
		if (instruction->flow == FLOW_CALL || instruction->flow == FLOW_CALL_INDIRECT)
			add_callee(body, instruction, false, facts);
		else if (instruction->flow == FLOW_RETURN ||
			 instruction->flags & INSTRUCTION_LEAVES)
			add_exit(body, instruction, facts);
	}
	if (brief && !may_loop(body))
		sites->flags |= FUNCTION_STRAIGHT_LEAF;
	sites->exits = (struct exit_sites){ facts->exits.items, facts->exits.count };
}

/* Position-dependent code loads the address as an immediate. */
static uint64_t address_taken(const struct body *body, const struct instruction *instruction)
{
	struct x86_operands decoded;

	if (instruction->flags & INSTRUCTION_LEA)
		return instruction->target;
	if (!body_operands(body, instruction, &decoded) ||
	    decoded.instruction.mnemonic != ZYDIS_MNEMONIC_MOV)
		return 0;
	if (decoded.operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		return body->image->is_fixed ? decoded.operands[1].imm.value.u : 0;
	return image_slot(body->image, instruction->target)
		       ? image_slot(body->image, instruction->target)->address
		       : 0;
}

size_t body_find_implementations(const struct body *body,
				 uint64_t addresses[CODE_MAX_IMPLEMENTATIONS])
{
	size_t count = 0;

	vec_foreach(instruction, &body->instructions) {
		uint64_t address = address_taken(body, instruction), start;
		size_t i = 0;

		if (!address || !image_function(body->image, address, &start) || start != address)
			continue;
		while (i < count && addresses[i] != address)
			i++;
		if (i == count && count < CODE_MAX_IMPLEMENTATIONS)
			addresses[count++] = address;
	}
	return count;
}
