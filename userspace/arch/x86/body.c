#include "arch/x86/body.h"

#include "base/alloc.h"
#include "base/text.h"

/* Entries of a jump table that lead nowhere in the function, before the table is taken to end. */
#define TABLE_MAX_STRAYS 4
#define TABLE_MAX_ENTRIES 65536
/* Instructions between the sum of a table's address and entry, and the jump there. */
#define TABLE_LOOK_BACK 12

struct body *body_new(const struct image *image)
{
	struct body *body = xcalloc(1, sizeof(*body));

	body->image = image;
	x86_decoder_init(&body->decoder);
	return body;
}

void body_free(struct body *body)
{
	vec_free(&body->instructions);
	vec_free(&body->pending);
	vec_free(&body->after_calls);
	vec_free(&body->indirect_jumps);
	vec_free(&body->tables);
	free(body);
}

static const struct body_part *find_part(const struct body *body, uint64_t address)
{
	for (size_t i = 0; i < body->part_count; i++)
		if (address >= body->parts[i].start && address < body->parts[i].end)
			return &body->parts[i];
	return NULL;
}

bool body_holds(const struct body *body, uint64_t address)
{
	return find_part(body, address);
}

struct instruction *body_find(const struct body *body, uint64_t address)
{
	const struct body_part *part = find_part(body, address);
	struct instruction *items;
	size_t count;

	if (!part)
		return NULL;
	items = body->instructions.items + part->first;
	for (count = part->count; count > 1; count -= count / 2)
		if (items[count / 2].address <= address)
			items += count / 2;
	return items->address == address ? items : NULL;
}

struct instruction *body_next(const struct body *body, const struct instruction *instruction)
{
	size_t index = instruction - body->instructions.items + 1;

	if (index == body->instructions.count ||
	    body->instructions.items[index].address != instruction->address + instruction->length)
		return NULL;
	return &body->instructions.items[index];
}

bool body_operands(const struct body *body, const struct instruction *instruction,
		   struct x86_operands *out)
{
	return x86_decode_operands(
		&body->decoder, image_bytes(body->image, instruction->address, instruction->length),
		instruction->length, out);
}

/* Decodes a stretch from its first byte to its last. May move the instructions. */
static const char *add_part(struct body *body, uint64_t start, uint64_t size)
{
	struct body_part part = { start, start + size, body->instructions.count, 0 };
	const uint8_t *bytes = image_bytes(body->image, start, size);

	if (!size)
		return "its size is not known";
	if (size > BODY_MAX_BYTES || body->part_count == BODY_MAX_PARTS)
		return "it is too large";
	if (!bytes)
		return "it lies outside the file's code";
	if (!image_may_decode(body->image, size))
		return "too many of the file's functions overlap";
	/* The most that there can be. Growing by steps would overshoot that by half. */
	vec_reserve(&body->instructions, part.first + size);
	for (size_t at = 0; at < size; part.count++) {
		struct instruction *next = &body->instructions.items[part.first + part.count];

		if (!x86_decode(&body->decoder, bytes + at, size - at, start + at, next))
			return "it holds bytes that are no instruction";
		at += next->length;
	}
	body->instructions.count += part.count;
	body->parts[body->part_count++] = part;
	return NULL;
}

static bool is_direct_jump(const struct instruction *instruction)
{
	return instruction->flow == FLOW_JUMP || instruction->flow == FLOW_BRANCH;
}

/* Only a part of a function jumps into its middle. */
static bool last_part_belongs(const struct body *body)
{
	const struct body_part *part = &body->parts[body->part_count - 1];

	for (size_t i = part->first; i < part->first + part->count; i++) {
		const struct instruction *instruction = &body->instructions.items[i];

		if (is_direct_jump(instruction) && instruction->target > body->parts[0].start &&
		    instruction->target < body->parts[0].end)
			return true;
	}
	return false;
}

/*
 * Takes in the code at `target` if it is a cold part of this function. Without a name that says
 * so, it is one if it is entered with the frame still up or not at its start, or if it jumps back.
 */
static bool adopt_part(struct body *body, uint64_t target, int32_t depth)
{
	uint64_t start;
	const struct symbol *symbol = image_function(body->image, target, &start);
	const char *problem;
	bool certain;

	if (!symbol || symbol->flags & SYMBOL_PLT ||
	    (symbol->name && !image_is_part(body->image, symbol)) || find_part(body, start))
		return false;
	certain = image_is_part(body->image, symbol) || target != start ||
		  (depth && depth != DEPTH_UNKNOWN);
	problem = add_part(body, start, symbol->size);
	if (problem) {
		if (certain)
			body->problem = problem;
		return false;
	}
	if (certain || last_part_belongs(body))
		return true;
	body->instructions.count = body->parts[--body->part_count].first;
	return false;
}

static void enqueue(struct body *body, struct instruction *instruction, int32_t depth,
		    int32_t frame)
{
	if (instruction->flags & INSTRUCTION_REACHED)
		return;
	instruction->flags |= INSTRUCTION_REACHED;
	instruction->depth = depth;
	instruction->frame = frame;
	vec_push(&body->pending, instruction - body->instructions.items);
}

static void follow_jump(struct body *body, size_t index)
{
	struct instruction jump = body->instructions.items[index], *target;

	if (!find_part(body, jump.target) && !adopt_part(body, jump.target, jump.depth)) {
		body->instructions.items[index].flags |= INSTRUCTION_LEAVES;
		return;
	}
	target = body_find(body, jump.target);
	/* Old C libraries jump over a lock prefix while there is one thread. */
	if (!target && (target = body_find(body, jump.target - 1)) &&
	    *image_bytes(body->image, target->address, 1) != 0xf0)
		target = NULL;
	if (!target) {
		body->problem = "it jumps into the middle of an instruction";
		return;
	}
	target->flags |= INSTRUCTION_TARGET;
	enqueue(body, target, jump.depth, jump.frame);
}

static int32_t shifted(int32_t depth, int64_t amount)
{
	int64_t sum = depth + amount;

	return depth == DEPTH_UNKNOWN || sum != (int32_t)sum ? DEPTH_UNKNOWN : (int32_t)sum;
}

static void go_on(struct body *body, const struct instruction *instruction)
{
	struct instruction *next = body_next(body, instruction);
	int32_t depth = instruction->depth, frame = instruction->frame;

	switch (instruction->stack) {
	case STACK_EFFECT_NONE:
		break;
	case STACK_EFFECT_GROW:
		depth = shifted(depth, instruction->amount);
		break;
	case STACK_EFFECT_SET_FRAME:
		frame = shifted(depth, -(int64_t)instruction->amount);
		break;
	case STACK_EFFECT_FROM_FRAME:
		depth = shifted(frame, -(int64_t)instruction->amount);
		break;
	default:
		depth = DEPTH_UNKNOWN;
	}
	if (next)
		enqueue(body, next, depth, frame);
	else if (!(instruction->flags & (INSTRUCTION_PADDING | INSTRUCTION_SYSCALL)) &&
		 instruction->flow != FLOW_CALL && instruction->flow != FLOW_CALL_INDIRECT)
		body->runs_off_end = true;
}

static void visit(struct body *body, size_t index)
{
	const struct instruction *instruction;

	if (is_direct_jump(&body->instructions.items[index]))
		follow_jump(body, index);
	instruction = &body->instructions.items[index];
	if (instruction->flow == FLOW_CALL || instruction->flow == FLOW_CALL_INDIRECT)
		vec_push(&body->after_calls, index);
	else if (instruction->flow == FLOW_JUMP_INDIRECT)
		vec_push(&body->indirect_jumps, index);
	else if (instruction->flow < FLOW_JUMP)
		go_on(body, instruction);
}

bool body_read_table(const struct body *body, uint64_t table, size_t width, size_t index,
		     uint64_t *target)
{
	const uint8_t *bytes = image_bytes(body->image, table + index * width, width);
	int32_t distance;

	if (!bytes)
		return false;
	if (width == sizeof(*target)) {
		memcpy(target, bytes, width);
	} else {
		memcpy(&distance, bytes, width);
		*target = table + distance;
	}
	return true;
}

static bool is_own_cold_part(const struct body *body, uint64_t address)
{
	uint64_t start;
	const struct symbol *symbol = image_function(body->image, address, &start);
	const char *rest = symbol && symbol->name && body->symbol->name
				   ? text_after(symbol->name, body->symbol->name)
				   : NULL;

	return rest && text_after(rest, ".cold");
}

static bool follow_table(struct body *body, uint64_t table, uint64_t end, size_t width,
			 const struct instruction *jump)
{
	size_t count = MIN((end - table) / width, TABLE_MAX_ENTRIES), strays = 0;
	bool found = false;
	uint64_t address;

	for (size_t i = 0; i < count && body_read_table(body, table, width, i, &address); i++) {
		struct instruction *target;

		if (!find_part(body, address) && is_own_cold_part(body, address))
			adopt_part(body, address, jump->depth);
		target = body_find(body, address);
		if (target) {
			target->flags |= INSTRUCTION_TARGET;
			enqueue(body, target, jump->depth, jump->frame);
			found = true;
			strays = 0;
		} else if (!image_offset(body->image, address) || ++strays > TABLE_MAX_STRAYS) {
			break;
		}
	}
	return found;
}

/*
 * Which table goes with which jump hardly matters, and compilers load their addresses far ahead. So
 * every constant that the function refers to is tried as a table: that finds too many targets at
 * worst, and each is the start of an instruction.
 */
static bool follow_tables(struct body *body, struct instruction jump)
{
	bool found = false;

	body->tables.count = 0;
	vec_foreach(instruction, &body->instructions) {
		struct instruction *label = instruction->flags & INSTRUCTION_LEA
						    ? body_find(body, instruction->target)
						    : NULL;

		if (label && label != body->instructions.items) {
			label->flags |= INSTRUCTION_TARGET;
		} else if (instruction->flags & (INSTRUCTION_LEA | INSTRUCTION_INDEXED) &&
			   instruction->target && !image_offset(body->image, instruction->target)) {
			vec_push(&body->tables, instruction->target);
		}
	}
	vec_sort(&body->tables, compare_addresses);
	for (size_t i = 0; i < body->tables.count; i++) {
		uint64_t table = body->tables.items[i];
		uint64_t end = i + 1 < body->tables.count ? body->tables.items[i + 1] : UINT64_MAX;

		found |= follow_table(body, table, end, sizeof(uint64_t), &jump) ||
			 follow_table(body, table, end, sizeof(int32_t), &jump);
	}
	return found;
}

bool body_looks_like_switch(const struct body *body, size_t index, bool has_absolute_table)
{
	const struct instruction *jump = &body->instructions.items[index];
	struct x86_operands decoded;

	if (jump->flags & INSTRUCTION_NO_TRACK)
		return true;
	if (jump->detail == X86_NO_REGISTER)
		return has_absolute_table && jump->flags & INSTRUCTION_INDEXED;
	for (size_t back = 1; back <= MIN(index, TABLE_LOOK_BACK); back++) {
		const struct instruction *earlier = jump - back;

		if (earlier->flow != FLOW_NEXT || !body_operands(body, earlier, &decoded))
			break;
		if (x86_written_registers(&decoded) & 1u << jump->detail)
			return earlier->flags & INSTRUCTION_ADD ||
			       (earlier->flags & INSTRUCTION_INDEXED &&
				(has_absolute_table ||
				 decoded.instruction.mnemonic == ZYDIS_MNEMONIC_LEA));
	}
	return false;
}

bool body_follows_epilogue(const struct body *body, size_t index)
{
	for (size_t back = 1; back <= MIN(index, TABLE_LOOK_BACK); back++) {
		const struct instruction *earlier = &body->instructions.items[index - back];

		if (earlier->flow != FLOW_NEXT)
			break;
		if (earlier->stack != STACK_EFFECT_NONE)
			return earlier->stack != STACK_EFFECT_GROW || earlier->amount < 0;
	}
	return false;
}

static bool may_leave(const struct body *body, size_t index)
{
	const struct instruction *jump = &body->instructions.items[index];

	return jump->depth == DEPTH_UNKNOWN ? body_follows_epilogue(body, index) : jump->depth <= 0;
}

static void follow_indirect_jump(struct body *body, size_t index)
{
	struct instruction jump = body->instructions.items[index];
	bool through_slot = jump.target && !(jump.flags & INSTRUCTION_INDEXED);
	bool leaves = may_leave(body, index);

	if (through_slot || (leaves && !body_looks_like_switch(body, index, true))) {
		body->instructions.items[index].flags |= INSTRUCTION_LEAVES;
		return;
	}
	if (body->tables_tried_with != body->part_count) {
		body->has_table |= follow_tables(body, jump);
		body->tables_tried_with = body->part_count;
	}
	if (!leaves)
		return;
	if (!body_looks_like_switch(body, index, body->has_table))
		body->instructions.items[index].flags |= INSTRUCTION_LEAVES;
	else if (!body->has_table)
		body->has_unknown_jump = true;
}

/*
 * A call may never return, and what follows it may then be code with another depth of stack. So the
 * way on from a call is taken last, when jumps have reached all that they can.
 */
static void walk(struct body *body)
{
	size_t calls_done = 0;

	body->after_calls.count = 0;
	while (!body->problem) {
		if (body->pending.count)
			visit(body, body->pending.items[--body->pending.count]);
		else if (body->indirect_jumps.count)
			follow_indirect_jump(
				body, body->indirect_jumps.items[--body->indirect_jumps.count]);
		else if (calls_done < body->after_calls.count)
			go_on(body,
			      &body->instructions.items[body->after_calls.items[calls_done++]]);
		else
			break;
	}
}

static bool is_unreached_code(const struct instruction *instruction)
{
	return !(instruction->flags & (INSTRUCTION_REACHED | INSTRUCTION_PADDING)) &&
	       instruction->flow != FLOW_TRAP;
}

/* An instruction that runs with the whole frame up, as landing pads and computed labels do. */
static const struct instruction *find_frame_user(const struct body *body)
{
	const struct instruction *found = NULL;

	vec_foreach(instruction, &body->instructions) {
		if (!(instruction->flags & INSTRUCTION_REACHED))
			continue;
		if (instruction->flow == FLOW_JUMP_INDIRECT &&
		    !(instruction->flags & INSTRUCTION_LEAVES))
			return instruction;
		if ((instruction->flow == FLOW_CALL || instruction->flow == FLOW_CALL_INDIRECT) &&
		    (!found || (instruction->depth > 0 && instruction->depth < found->depth)))
			found = instruction;
	}
	return found;
}

static bool has_indirect_exit(const struct body *body)
{
	vec_foreach(instruction, &body->instructions)
		if (instruction->flow == FLOW_JUMP_INDIRECT &&
		    instruction->flags & INSTRUCTION_LEAVES &&
		    (!instruction->target || instruction->flags & INSTRUCTION_INDEXED))
			return true;
	return false;
}

/* Code that no jump leads to still has exits: it is run by the unwinder, or by a computed goto. */
static void walk_the_rest(struct body *body)
{
	int32_t depth = 0, frame = DEPTH_UNKNOWN;
	bool first = true;

	for (size_t i = 0; i < body->instructions.count && !body->problem; i++) {
		if (!is_unreached_code(&body->instructions.items[i]))
			continue;
		if (first) {
			const struct instruction *user = find_frame_user(body);

			if (user) {
				depth = user->depth;
				frame = user->frame;
			} else if (has_indirect_exit(body)) {
				body->has_unknown_jump = true;
			}
			first = false;
		}
		enqueue(body, &body->instructions.items[i], depth, frame);
		walk(body);
	}
}

/* Go puts the package before a dot; C has dots only in the suffixes that its compilers add. */
static bool is_go_name(const char *name)
{
	const char *dot = strchr(name, '.');

	return dot && !text_after(dot, ".part.") && !text_after(dot, ".isra.") &&
	       !text_after(dot, ".constprop.") && !streq(dot, ".cold");
}

const char *body_decode_reachable(struct body *body, uint64_t address)
{
	uint64_t start;

	body->instructions.count = body->part_count = body->tables_tried_with = 0;
	body->pending.count = body->indirect_jumps.count = 0;
	body->has_unknown_jump = body->runs_off_end = body->has_table = false;
	body->pad_depth = DEPTH_UNKNOWN;
	body->symbol = image_function(body->image, address, &start);
	if (!body->symbol)
		return "its size is not known";
	if (start != address)
		return "it starts inside another function";
	body->is_go = body->image->is_go && (!body->symbol->name || is_go_name(body->symbol->name));
	body->problem = add_part(body, start, body->symbol->size);
	if (body->problem)
		return body->problem;
	enqueue(body, body->instructions.items, 0, DEPTH_UNKNOWN);
	walk(body);
	return body->problem;
}

const char *body_decode(struct body *body, uint64_t address)
{
	const char *problem = body_decode_reachable(body, address);

	if (problem)
		return problem;
	walk_the_rest(body);
	return body->problem;
}

const char *body_reach_landing_pad(struct body *body, uint64_t address)
{
	struct instruction *pad = body_find(body, address);

	if (!pad)
		return "a landing pad is in the middle of an instruction";
	if (body->pad_depth == DEPTH_UNKNOWN) {
		const struct instruction *user = find_frame_user(body);

		body->pad_depth = user ? MAX(user->depth, 8) : 8;
	}
	pad->flags |= INSTRUCTION_TARGET;
	enqueue(body, pad, body->pad_depth, DEPTH_UNKNOWN);
	walk(body);
	return body->problem;
}
