/*
 * A probe on `ret` is single-stepped. But a function's last instructions often only restore
 * registers, and are reached by a jump, which the kernel emulates. A probe there sees the same end.
 *
 * The epilogue is all from where nothing can happen but a prompt return. Every way into it must
 * meet a probe.
 */
#include "arch/x86/body.h"

#include "base/alloc.h"

#define MAX_EPILOGUE 32 /* instructions */
/* Each backward jump within an epilogue takes one more. Too few only leave it smaller. */
#define PASSES 3
/* Branches that are probed and may go the other way. A third would cost as much as a step. */
#define MAX_IDLE_HITS 2
#define GO_ROUTINE_REGISTER 14

enum mark {
	MARK_NONE,
	MARK_ALWAYS,
	MARK_IF_TAKEN,
	MARK_IF_NOT_TAKEN,
};

/* One for each instruction. */
struct place {
	int32_t above;	 /* bytes from rsp, or from rbp, up to the return address */
	bool from_frame; /* rbp it is */
	uint8_t left;	 /* the most instructions until it has returned; 0: not in the epilogue */
	uint8_t mark;
	bool has_way_in;
};

struct search {
	const struct body *body;
	struct place *places;
	VEC(const struct instruction *) branches; /* that lead in one way only, and to a step */
};

static struct place *place_of(const struct search *search, const struct instruction *instruction)
{
	return &search->places[instruction - search->body->instructions.items];
}

static bool in_epilogue(const struct search *search, const struct instruction *instruction)
{
	return instruction && place_of(search, instruction)->left;
}

static const struct instruction *way_on(const struct body *body, const struct instruction *from)
{
	return from->flow < FLOW_JUMP ? body_next(body, from) : NULL;
}

static const struct instruction *way_aside(const struct body *body, const struct instruction *from)
{
	return from->flow == FLOW_JUMP || from->flow == FLOW_BRANCH ? body_find(body, from->target)
								    : NULL;
}

/* Where it goes without fail, or NULL. */
static const struct instruction *only_way(const struct body *body, const struct instruction *from)
{
	return from->flow == FLOW_BRANCH ? NULL : way_on(body, from) ?: way_aside(body, from);
}

/* Any other memory may fault, which can take long, or end in a panic. */
static bool touches_only_frame(const struct x86_operands *decoded, bool rbp_is_frame)
{
	for (size_t i = 0; i < decoded->instruction.operand_count; i++) {
		const ZydisDecodedOperand *operand = &decoded->operands[i];

		if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY ||
		    operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN)
			continue;
		if (operand->mem.index != ZYDIS_REGISTER_NONE ||
		    (operand->mem.base != ZYDIS_REGISTER_RSP &&
		     !(rbp_is_frame && operand->mem.base == ZYDIS_REGISTER_RBP)))
			return false;
	}
	return true;
}

/* Takes `place` from after the instruction to before it. False if it is none of an epilogue's. */
static bool step_back(const struct body *body, const struct instruction *instruction,
		      struct place *place)
{
	uint16_t kept = 1u << (place->from_frame ? X86_BP : X86_SP);
	int64_t above = place->above;
	struct x86_operands decoded;

	if (instruction->flags & INSTRUCTION_PADDING)
		return true;
	if (!place->from_frame && instruction->stack == STACK_EFFECT_GROW) {
		above -= instruction->amount;
		kept = 0;
	} else if (!place->from_frame && instruction->stack == STACK_EFFECT_FROM_FRAME) {
		above += instruction->amount;
		place->from_frame = true;
		kept = 0;
	}
	if (body->is_go)
		kept |= 1u << GO_ROUTINE_REGISTER;
	place->above = (int32_t)above;
	return above >= 0 && above <= CODE_MAX_ABOVE && above % 8 == 0 &&
	       body_operands(body, instruction, &decoded) && x86_is_quick(&decoded.instruction) &&
	       touches_only_frame(&decoded, place->from_frame) &&
	       !(x86_written_registers(&decoded) & kept);
}

/* Going back from the return, the return address is found without trust in the rest of the code. */
static void try_to_add(const struct search *search, const struct instruction *instruction)
{
	const struct instruction *on = way_on(search->body, instruction);
	const struct instruction *aside = way_aside(search->body, instruction);
	struct place place = { 0 };

	if (instruction->flow == FLOW_NEXT && in_epilogue(search, on)) {
		place = *place_of(search, on);
		if (!step_back(search->body, instruction, &place))
			return;
	} else if (instruction->flow == FLOW_JUMP && in_epilogue(search, aside)) {
		place = *place_of(search, aside);
	} else if (instruction->flags & INSTRUCTION_EMULATED && in_epilogue(search, on) &&
		   in_epilogue(search, aside)) {
		const struct place *other = place_of(search, aside);

		place = *place_of(search, on);
		if (place.above != other->above || place.from_frame != other->from_frame)
			return;
		place.left = MAX(place.left, other->left);
	} else if (instruction->flow != FLOW_RETURN) {
		return;
	}
	if (place.left++ < MAX_EPILOGUE)
		*place_of(search, instruction) = place;
}

static void find_epilogue(const struct search *search)
{
	const struct instruction *first = search->body->instructions.items;

	for (int pass = 0; pass < PASSES; pass++)
		for (size_t i = search->body->instructions.count; i-- > 0;)
			if (first[i].flags & INSTRUCTION_REACHED && !search->places[i].left)
				try_to_add(search, &first[i]);
}

/* The first emulated instruction from there on, or else the first that can be probed at all. */
static const struct instruction *best_site(const struct body *body, const struct instruction *from)
{
	const struct instruction *allowed = NULL;

	for (; from; from = only_way(body, from)) {
		if (from->flags & INSTRUCTION_EMULATED)
			return from;
		if (!allowed && !(from->flags & INSTRUCTION_REFUSED))
			allowed = from;
	}
	return allowed;
}

static bool meets_probe(const struct search *search, const struct instruction *from)
{
	while (from && !place_of(search, from)->mark)
		from = only_way(search->body, from);
	return from;
}

/* There is always a site: every `ret` of the function can be probed. */
static void cover(const struct search *search, const struct instruction *from)
{
	place_of(search, best_site(search->body, from))->mark = MARK_ALWAYS;
}

static void follow_way(struct search *search, const struct instruction *from,
		       const struct instruction *to)
{
	if (!in_epilogue(search, to) || body_calls_for_good(search->body, from))
		return;
	place_of(search, to)->has_way_in = true;
	if (in_epilogue(search, from))
		return;
	if (from->flow == FLOW_BRANCH && from->flags & INSTRUCTION_EMULATED &&
	    !(from->flags & INSTRUCTION_LEAVES) &&
	    !(in_epilogue(search, way_on(search->body, from)) &&
	      in_epilogue(search, way_aside(search->body, from))) &&
	    !(best_site(search->body, to)->flags & INSTRUCTION_EMULATED))
		vec_push(&search->branches, from);
	else
		cover(search, to);
}

static void follow_ways_in(struct search *search)
{
	const struct body *body = search->body;

	vec_foreach(instruction, &body->instructions) {
		if (instruction->flags & INSTRUCTION_REACHED) {
			follow_way(search, instruction, way_on(body, instruction));
			follow_way(search, instruction, way_aside(body, instruction));
		}
	}
	/* The entry, and where the unwinder lands. */
	vec_foreach(instruction, &body->instructions)
		if (in_epilogue(search, instruction) &&
		    (instruction == body->instructions.items ||
		     !place_of(search, instruction)->has_way_in))
			cover(search, instruction);
}

static bool is_taken_to_return(const struct search *search, const struct instruction *branch)
{
	return in_epilogue(search, way_aside(search->body, branch));
}

static const struct instruction *way_in(const struct search *search,
					const struct instruction *branch)
{
	return (is_taken_to_return(search, branch) ? way_aside : way_on)(search->body, branch);
}

static bool is_in_loop(const struct body *body, const struct instruction *branch)
{
	AUTO_FREE bool *seen = xcalloc(body->instructions.count, sizeof(*seen));
	AUTO_VEC VEC(const struct instruction *) pending = { 0 };

	vec_push(&pending, branch);
	while (pending.count) {
		const struct instruction *from = pending.items[--pending.count];
		const struct instruction *ways[] = { way_on(body, from), way_aside(body, from) };

		for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
			if (ways[i] && !seen[ways[i] - body->instructions.items]) {
				seen[ways[i] - body->instructions.items] = true;
				vec_push(&pending, ways[i]);
			}
		}
	}
	return seen[branch - body->instructions.items];
}

static bool is_entry(const struct search *search, const struct instruction *instruction,
		     const struct function_sites *sites)
{
	return image_offset(search->body->image, instruction->address) == sites->entry.offset;
}

/* Whether no call can cost more with probes on the branches than with one on its `ret`. */
static bool branches_pay(const struct search *search, const struct function_sites *sites)
{
	size_t idle_hits = 0;

	vec_foreach(branch, &search->branches)
		if (!is_entry(search, *branch, sites) &&
		    (++idle_hits > MAX_IDLE_HITS || is_in_loop(search->body, *branch)))
			return false;
	vec_foreach(instruction, &search->body->instructions)
		if ((place_of(search, instruction)->mark ||
		     instruction->flags & INSTRUCTION_LEAVES) &&
		    !(instruction->flags & INSTRUCTION_EMULATED))
			return false;
	return true;
}

static void cover_branches(const struct search *search, const struct function_sites *sites)
{
	bool pay = branches_pay(search, sites);

	vec_foreach(branch, &search->branches) {
		if (pay || is_entry(search, *branch, sites))
			place_of(search, *branch)->mark = is_taken_to_return(search, *branch)
								  ? MARK_IF_TAKEN
								  : MARK_IF_NOT_TAKEN;
		else
			cover(search, way_in(search, *branch));
	}
}

/* False if it would come before the entry's probe, or cannot share that one's instruction. */
static bool add_site(const struct search *search, const struct instruction *instruction,
		     struct function_facts *facts)
{
	enum mark mark = place_of(search, instruction)->mark;
	const struct instruction *in =
		mark == MARK_ALWAYS ? instruction : way_in(search, instruction);
	const struct place *place = place_of(search, in);
	struct exit_site site = {
		.offset = image_offset(search->body->image, instruction->address),
		.kind = mark == MARK_ALWAYS ? EXIT_RETURN : EXIT_CONDITIONAL_RETURN,
		.emulated = instruction->flags & INSTRUCTION_EMULATED,
		.from_frame = place->from_frame,
		.above = place->above,
	};

	if (meets_probe(search, mark == MARK_ALWAYS ? only_way(search->body, in) : in))
		return true;
	/* The lowest bit of a condition negates it. */
	if (mark != MARK_ALWAYS)
		site.condition = instruction->detail ^ (mark == MARK_IF_NOT_TAKEN);
	vec_push(&facts->early_exits, site);
	if (site.offset == facts->sites.entry.offset)
		return !site.above && !site.from_frame;
	return site.offset > facts->sites.entry.offset ||
	       site.offset < search->body->symbol->offset;
}

static bool add_sites(const struct search *search, struct function_facts *facts)
{
	bool saves_a_step = false;

	vec_foreach(instruction, &search->body->instructions)
		if (place_of(search, instruction)->mark && !add_site(search, instruction, facts))
			return false;
	vec_foreach(site, &facts->early_exits)
		saves_a_step |= site->emulated || site->offset == facts->sites.entry.offset;
	vec_foreach(site, &facts->exits)
		if (site->kind != EXIT_RETURN)
			vec_push(&facts->early_exits, *site);
	return saves_a_step;
}

/* A table may lead to places that were not found, such as a cold part without a name. */
static bool all_ways_are_known(const struct body *body, const struct function_sites *sites)
{
	vec_foreach(instruction, &body->instructions)
		if (instruction->flow == FLOW_JUMP_INDIRECT &&
		    !(instruction->flags & INSTRUCTION_LEAVES))
			return false;
	return !(sites->flags & (FUNCTION_EXITS_UNKNOWN | FUNCTION_NEEDS_RETURN_ADDRESS));
}

void body_find_early_exits(const struct body *body, struct function_facts *facts)
{
	struct function_sites *sites = &facts->sites;
	struct search search = { .body = body };

	if (!all_ways_are_known(body, sites))
		return;
	search.places = xcalloc(body->instructions.count, sizeof(*search.places));
	find_epilogue(&search);
	follow_ways_in(&search);
	cover_branches(&search, sites);
	if (add_sites(&search, facts))
		sites->early_exits =
			(struct exit_sites){ facts->early_exits.items, facts->early_exits.count };
	else
		vec_free(&facts->early_exits);
	vec_free(&search.branches);
	free(search.places);
}
