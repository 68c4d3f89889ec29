/*
 * How unwind rules are inferred
 *
 * At a function's first instruction the return address is on top of the stack. From there, each
 * push, pop and move of rsp can be followed along every path (frame_state.c), which gives the rule
 * for each instruction. The difficulty is to know where functions start, since symbols may be
 * stripped, and what frame the code has that no direct jump leads to: the cases of a switch, the
 * landing pads of exceptions, and whatever follows a call that never returns. Symbols are not used
 * at all, so a file has the same rules stripped or not.
 *
 * Code is full of redundancy that exposes a wrong guess. Paths that meet have the same frame, a
 * return finds the stack as it was on entry, and compilers align the stack to 16 bytes at a call.
 * So a guess is put on trial (frame_trial.c), and is kept only if nothing contradicts it and
 * something supports it. The work goes from what is certain to what is not:
 *
 * 1. All code is decoded once, to find the targets of calls and jumps (flow_graph.c).
 * 2. Where a thread or a fiber starts and where a signal handler returns is known by its shape.
 * 3. Each target of a call is tried as a function.
 * 4. Each block that is left is tried as a function that is called through a pointer, and as a part
 *    of the function before it. For example, `pop %rbx; ret` fails as the former, and holds as a
 *    case of a switch in a function that has pushed rbx. Blocks that a jump leads to come last,
 *    because the jump tells their frame once it is reached itself.
 *
 * i386 code goes the same way, with the additions of compat_flow.c.
 *
 * What fails every trial gets no rule. Data among the code mostly fails; where it does not, no harm
 * is done, since it never runs. A walk checks the result of each inferred rule once more.
 */
#include "binary/unwind/infer_frames.h"

#include "arch/x86/compat_flow.h"
#include "arch/x86/frame_trial.h"
#include "base/cleanup.h"
#include "base/macros.h"

/* How often the trials together may visit each instruction, on average. */
#define VISITS_PER_NODE 24
#define MAX_FIRST_FRAME 64 /* instructions */
#define MAX_AFTER_CLONE 4  /* instructions between the system call and the new thread's code */
#define MAX_GUESSES 6
#define FUNCTION_ALIGNMENT 16
/* How far the interrupted eip is above esp at i386's sigreturn and rt_sigreturn. */
#define COMPAT_SIGNAL_PC 56
#define COMPAT_RT_SIGNAL_PC 216

struct inference {
	struct flow_graph graph;
	struct frame_trial trial;
};

/* The instructions that come before a block in its function, if it is not the start of one. */
struct neighbours {
	const struct flow_node *previous; /* with only padding between */
	const struct flow_node *call, *table_jump;
	uint32_t function; /* the last that has started */
	uint32_t owner;	   /* that of the last settled instruction, which differs in a cold part */
	bool after_nop;
	bool has_switch; /* `function` has an indirect jump */
};

/* Each round tries the blocks that are left, and dares more than the one before. */
struct round {
	uint8_t postponed;	/* blocks with any of these marks */
	bool trusts_cold_parts; /* to tell the frame of the block that follows them */
};

struct guess {
	struct frame_state state;
	uint32_t function;
	bool is_function, holds;
	struct trial_evidence evidence;
};

static bool has_bytes(const struct flow_graph *graph, const struct flow_node *node,
		      const char *bytes, size_t size)
{
	return node && node->length == size &&
	       memcmp(graph->code->bytes.items + node->position, bytes, size) == 0;
}

#define is_instruction(graph, node, bytes) has_bytes(graph, node, bytes, sizeof(bytes) - 1)

static void settle(struct inference *in, struct flow_node *node, struct unwind_rule rule)
{
	node->trial = ++in->trial.number;
	node->rule = rule;
	node->depth = node->body_depth = FRAME_DEPTH_UNKNOWN;
	for (size_t i = 0; i < node->length; i++)
		in->graph.marks[node->position + i] |= MARK_SETTLED;
}

/* The ABI's mark for the outermost frame. */
static bool clears_frame_pointer(const struct flow_graph *graph, const struct flow_node *node)
{
	return is_instruction(graph, node, "\x31\xed") ||
	       is_instruction(graph, node, "\x48\x31\xed");
}

/*
 * The straight run of instructions that a thread starts with. One that returns is not that, unless
 * it is Free Pascal's, which has given up rbp for a call that does not come back.
 */
static void settle_first_frame(struct inference *in, struct flow_node *first)
{
	struct flow_node *run[MAX_FIRST_FRAME], *node = first;
	uint32_t limit = NO_POSITION;
	size_t count = 0;

	while (node && node->position < limit && count < MAX_FIRST_FRAME) {
		if (count && in->graph.marks[node->position] & (MARK_CALLED | MARK_JUMPED_TO))
			break;
		if (node->flow == FLOW_RETURN && count >= 2 && flow_is_call(run[count - 1]) &&
		    clears_frame_pointer(&in->graph, run[count - 2]))
			break;
		if (node->flow == FLOW_RETURN || node->flow == FLOW_BRANCH)
			return;
		run[count++] = node;
		if (node->flow >= FLOW_JUMP)
			break;
		if (node->target != NO_POSITION && node->target > node->position)
			limit = MIN(limit, node->target);
		node = flow_graph_next(&in->graph, node);
	}
	while (count)
		settle(in, run[--count], (struct unwind_rule){ .kind = UNWIND_END });
}

/*
 * Every C library starts a thread so: syscall; test %eax,%eax; a branch on that; and on the side of
 * zero, xor %ebp,%ebp. Returns that instruction.
 */
static struct flow_node *find_new_thread(struct flow_graph *graph, const struct flow_node *call)
{
	struct flow_node *node = flow_graph_next(graph, call);

	if (!is_instruction(graph, node, "\x85\xc0") &&
	    !is_instruction(graph, node, "\x48\x85\xc0"))
		return NULL;
	for (int left = MAX_AFTER_CLONE; left; left--) {
		node = flow_graph_next(graph, node);
		if (!node || node->flow != FLOW_BRANCH)
			return NULL;
		if (node->condition == CONDITION_OTHER)
			continue;
		node = node->condition == CONDITION_EQUAL ? flow_graph_node(graph, node->target)
							  : flow_graph_next(graph, node);
		/* For i386, musl takes the thread's function out of ebp first. */
		if (is_instruction(graph, node, "\x89\xe8"))
			return clears_frame_pointer(graph, flow_graph_next(graph, node)) ? node
											 : NULL;
		return clears_frame_pointer(graph, node) ? node : NULL;
	}
	return NULL;
}

/* Both threads run the test and the branches that follow clone's system call. */
static void mark_after_clone(struct flow_graph *graph, const struct flow_node *call)
{
	struct flow_node *node = flow_graph_next(graph, call);

	for (; node && node->trial && node->rule.kind == UNWIND_SP;
	     node = flow_graph_next(graph, node)) {
		node->rule.kind = UNWIND_CLONE;
		if (node->condition != CONDITION_OTHER)
			break;
	}
}

/* UNWIND_NONE unless the instruction loads the number of a system call that ends a handler. */
static struct unwind_rule signal_rule(const struct flow_graph *graph, const struct flow_node *node)
{
	struct unwind_rule rule = { .kind = UNWIND_SIGNAL };

	if (!graph->code->is_compat)
		rule.kind = is_instruction(graph, node, "\x48\xc7\xc0\x0f\0\0\0") ||
					    is_instruction(graph, node, "\xb8\x0f\0\0\0")
				    ? UNWIND_SIGNAL
				    : UNWIND_NONE;
	else if (is_instruction(graph, node, "\xb8\xad\0\0\0"))
		rule.offset = COMPAT_RT_SIGNAL_PC;
	else if (is_instruction(graph, node, "\xb8\x77\0\0\0"))
		rule.offset = COMPAT_SIGNAL_PC;
	else
		rule.kind = UNWIND_NONE;
	return rule;
}

/* A walk looks a return address up by the byte before it, so a nop there gets the rule too. */
static void settle_signal_return(struct inference *in, struct flow_node *call)
{
	struct flow_node *first = call - 1;
	struct unwind_rule rule;

	if (call == in->graph.nodes || first->position + first->length != call->position)
		return;
	rule = signal_rule(&in->graph, first);
	if (rule.kind == UNWIND_NONE)
		return;
	settle(in, call, rule);
	settle(in, first, rule);
	/* i386's older trampoline starts by popping the signal's number. */
	if (rule.offset == COMPAT_SIGNAL_PC && first > in->graph.nodes &&
	    is_instruction(&in->graph, first - 1, "\x58")) {
		rule.offset += 4;
		settle(in, --first, rule);
	}
	in->graph.marks[first->position] |= MARK_STARTS_FUNCTION;
	if (first > in->graph.nodes && first[-1].is_padding)
		settle(in, first - 1, rule);
}

/*
 * Boost.Context, which PHP's fibers use, starts a fiber with push %rbp; jmp *%rbx. That pushes the
 * address of the code that follows, which calls _exit(0), as if the jump were a call.
 */
static void settle_fiber_start(struct inference *in, struct flow_node *push)
{
	struct flow_graph *graph = &in->graph;
	struct flow_node *jump = push + 1, *finish = push + 2;

	if (graph->nodes + graph->node_count - push < 5 || !is_instruction(graph, push, "\x55") ||
	    !is_instruction(graph, jump, "\xff\xe3"))
		return;
	if (is_instruction(graph, finish, "\xf3\x0f\x1e\xfa")) /* endbr64 */
		finish++;
	if (!is_instruction(graph, finish, "\x48\x31\xff") || !flow_is_call(finish + 1))
		return;
	settle(in, push, (struct unwind_rule){ .kind = UNWIND_END });
	settle(in, jump, (struct unwind_rule){ .kind = UNWIND_END });
}

static void settle_known_shapes(struct inference *in, uint64_t entry)
{
	struct flow_graph *graph = &in->graph;
	struct flow_node *first =
		entry ? flow_graph_node(graph, uncovered_code_position(graph->code, entry)) : NULL;

	if (first) {
		settle_first_frame(in, first);
		graph->marks[first->position] |= first->trial ? MARK_STARTS_FUNCTION : 0;
	}
	for (size_t i = 0; i < graph->node_count; i++) {
		settle_fiber_start(in, &graph->nodes[i]);
		if (!graph->nodes[i].is_system_call)
			continue;
		settle_signal_return(in, &graph->nodes[i]);
		settle_first_frame(in, find_new_thread(graph, &graph->nodes[i]));
	}
}

static void try_called_functions(struct inference *in)
{
	struct frame_state state;

	frame_state_at_entry(&state);
	for (uint32_t position = 0; position < in->graph.code->bytes.count; position++) {
		struct flow_node *node = in->graph.marks[position] & MARK_CALLED
						 ? flow_graph_node(&in->graph, position)
						 : NULL;

		in->trial.function = position;
		if (!node || node->trial || !frame_trial_run(&in->trial, node, &state))
			continue;
		frame_trial_keep(&in->trial);
		in->graph.marks[position] |= MARK_STARTS_FUNCTION;
		if (in->trial.evidence.returns || in->trial.evidence.tail_calls)
			in->graph.marks[position] |= MARK_RETURNS;
	}
}

static size_t add_guess(struct guess *guesses, size_t count, const struct flow_node *like,
			int32_t depth)
{
	if (count == MAX_GUESSES || depth == UNWIND_CFA_AT_ENTRY)
		return count;
	guesses[count] = (struct guess){ .function = like->function };
	if (!frame_state_from_rule(&guesses[count].state, like->rule, depth))
		return count;
	for (size_t i = 0; i < count; i++)
		if (!guesses[i].is_function && frame_state_depth(&guesses[i].state) == depth &&
		    frame_state_fits(&guesses[i].state, like->rule))
			return count;
	guesses[count].state.body_depth = like->body_depth;
	return count + 1;
}

/* The likeliest comes first. */
static size_t list_guesses(const struct inference *in, const struct flow_node *start,
			   const struct neighbours *before, struct guess *guesses)
{
	const struct flow_node *previous = before->previous, *call = before->call;
	bool follows_call = previous && flow_is_call(previous);
	size_t count = 1;

	guesses[0] = (struct guess){ .function = start->position, .is_function = true };
	frame_state_at_entry(&guesses[0].state);
	if (follows_call && !flow_graph_doubts_return(&in->graph, previous))
		count = add_guess(guesses, count, previous, previous->depth);
	if (call)
		count = add_guess(guesses, count, call,
				  call->depth == FRAME_DEPTH_UNKNOWN ? call->depth
								     : call->body_depth);
	if (before->table_jump)
		count = add_guess(guesses, count, before->table_jump, before->table_jump->depth);
	if (follows_call || (previous && previous->flow == FLOW_JUMP && !call))
		count = add_guess(guesses, count, previous, previous->depth);
	return count;
}

static bool is_proved(const struct guess *guess)
{
	return guess->evidence.returns || guess->evidence.joins || guess->evidence.realigns ||
	       (guess->evidence.tail_calls && !guess->is_function);
}

/* Of guesses that hold but are not proved, because every path ends in a call or a jump away. */
static struct guess *choose_unproved(struct guess *guesses, size_t count, bool has_table)
{
	const struct trial_evidence *as_function = &guesses[0].evidence;
	bool may_be_function = guesses[0].holds && !as_function->breaks_convention &&
			       !as_function->misaligned_call;
	struct guess *part = NULL;

	for (size_t i = count; i-- > 1;)
		if (guesses[i].holds && !guesses[i].evidence.misaligned_call)
			part = &guesses[i];
	if (may_be_function &&
	    (!part || as_function->aligned_call || as_function->tail_calls ||
	     as_function->jumps_in_frame || (as_function->jumps_indirectly && !has_table)))
		return &guesses[0];
	return may_be_function ? NULL : part;
}

/*
 * What joins other code without a frame is a case of a switch there, or a function that shares its
 * tail. Nothing in sight leads to the latter, and it is aligned.
 */
static bool may_be_case(const struct flow_graph *graph, const struct flow_node *start,
			const struct neighbours *before)
{
	const struct code_gap *gap = uncovered_code_gap(graph->code, start->position);

	return before->has_switch || graph->marks[start->position] & MARK_JUMPED_TO ||
	       (gap->address + start->position - gap->position) % FUNCTION_ALIGNMENT;
}

static void keep_guess(struct inference *in, const struct flow_node *start,
		       const struct guess *guess, const struct neighbours *before)
{
	frame_trial_keep(&in->trial);
	if (guess->is_function &&
	    (!guess->evidence.joins || (before && !may_be_case(&in->graph, start, before))))
		in->graph.marks[start->position] |= MARK_STARTS_FUNCTION;
}

static bool try_guess(struct inference *in, struct flow_node *start, struct guess *guess)
{
	in->trial.function = guess->function;
	guess->holds = frame_trial_run(&in->trial, start, &guess->state);
	guess->evidence = in->trial.evidence;
	return guess->holds;
}

/*
 * Compilers gather the cold parts of all functions in one place, where neighbours are strangers. A
 * new part starts with the target of a jump or, if it starts with a landing pad, with a nop.
 */
static bool may_trust_neighbours(const struct inference *in, const struct flow_node *start,
				 const struct neighbours *before, const struct round *round)
{
	/* The code in between may hold the start of another function. */
	if (!before->previous)
		return false;
	if (before->owner == before->function)
		return true;
	return round->trusts_cold_parts && !before->after_nop &&
	       !(in->graph.marks[start->position] & MARK_JUMPED_TO_FROM_AFAR);
}

static void try_block(struct inference *in, struct flow_node *start,
		      const struct neighbours *before, const struct round *round)
{
	struct guess guesses[MAX_GUESSES], *chosen;
	size_t listed = list_guesses(in, start, before, guesses), count = listed;

	for (size_t i = 0; i < count; i++) {
		const struct flow_node *joined;

		in->trial.contradicted = NULL;
		if (try_guess(in, start, &guesses[i]) && is_proved(&guesses[i])) {
			keep_guess(in, start, &guesses[i], before);
			return;
		}
		frame_trial_undo(&in->trial);
		joined = in->trial.contradicted;
		if (joined)
			count = add_guess(guesses, count, joined, joined->depth);
	}
	chosen = choose_unproved(guesses, listed, before->table_jump);
	if (chosen && (chosen->is_function || may_trust_neighbours(in, start, before, round)) &&
	    try_guess(in, start, chosen))
		keep_guess(in, start, chosen, before);
}

static void pass_settled(const struct flow_graph *graph, const struct flow_node *node,
			 struct neighbours *before)
{
	if (node->function != before->owner)
		before->call = before->table_jump = NULL;
	if (graph->marks[node->position] & MARK_STARTS_FUNCTION) {
		before->function = node->position;
		before->has_switch = false;
	}
	before->has_switch |= node->flow == FLOW_JUMP_INDIRECT;
	before->owner = node->function;
	if (!node->is_padding)
		before->previous = node;
	if (flow_is_call(node))
		before->call = node;
	if (node->flow == FLOW_JUMP_INDIRECT && node->depth != UNWIND_CFA_AT_ENTRY)
		before->table_jump = node;
}

static void try_blocks(struct inference *in, const struct code_gap *gap, const struct round *round)
{
	struct flow_graph *graph = &in->graph;
	struct neighbours before = { 0 };
	bool starts_block = true;

	for (uint32_t position = gap->position; position < gap->position + gap->size;) {
		struct flow_node *node =
			graph->node_at[position] ? flow_graph_node(graph, position) : NULL;
		uint8_t marks = graph->marks[position];

		if (!node || (!node->trial && marks & MARK_SETTLED)) {
			position++;
			starts_block = true;
			continue;
		}
		if (!node->trial && !node->is_padding && starts_block &&
		    !(marks & round->postponed))
			try_block(in, node, &before, round);
		if (node->trial)
			pass_settled(graph, node, &before);
		else if (marks & MARK_CALLED)
			before = (struct neighbours){ 0 };
		else if (!node->is_padding)
			before.previous = NULL;
		before.after_nop = node->is_padding;
		starts_block = node->trial || node->flow >= FLOW_JUMP ||
			       (node->is_padding && starts_block) ||
			       (flow_is_call(node) && flow_graph_doubts_return(graph, node));
		position += node->length;
	}
}

/* Data among the code hides where the function after it starts, but that is mostly aligned. */
static void try_aligned_places(struct inference *in, const struct code_gap *gap)
{
	struct guess guess = { .is_function = true };

	frame_state_at_entry(&guess.state);
	for (uint32_t within = -gap->address % FUNCTION_ALIGNMENT; within < gap->size;
	     within += FUNCTION_ALIGNMENT) {
		struct flow_node *node;

		guess.function = gap->position + within;
		node = in->graph.marks[guess.function]
			       ? NULL
			       : flow_graph_node(&in->graph, guess.function);
		if (!node || node->is_padding || !try_guess(in, node, &guess))
			continue;
		if (guess.evidence.returns && !guess.evidence.breaks_convention)
			keep_guess(in, node, &guess, NULL);
		else
			frame_trial_undo(&in->trial);
	}
}

static void add_range(struct inferred_unwind *out, uint32_t offset, uint32_t size,
		      struct unwind_rule rule)
{
	struct inferred_range *last =
		out->ranges.count ? &out->ranges.items[out->ranges.count - 1] : NULL;

	if (last && last->offset + last->size == offset &&
	    memcmp(&last->rule, &rule, sizeof(rule)) == 0)
		last->size += size;
	else if (rule.kind != UNWIND_NONE)
		vec_push(&out->ranges, (struct inferred_range){ offset, size, rule });
}

/* A function goes on over padding, and ends at the next one or at code that is not understood. */
static void collect(struct flow_graph *graph, const struct code_gap *gap,
		    struct inferred_unwind *out)
{
	struct code_range *function = NULL;
	bool falls_through = false;

	for (uint32_t position = gap->position; position < gap->position + gap->size;) {
		const struct flow_node *node =
			graph->node_at[position] ? flow_graph_node(graph, position) : NULL;
		uint32_t offset = gap->offset + (position - gap->position);
		uint8_t marks = graph->marks[position];

		if (!node || !node->trial) {
			function = node && node->is_padding ? function : NULL;
			position += node && node->is_padding && !(marks & MARK_SETTLED)
					    ? node->length
					    : 1;
			continue;
		}
		if (!function || marks & MARK_STARTS_FUNCTION ||
		    (marks & MARK_STARTS_PART && !falls_through)) {
			vec_push(&out->functions, (struct code_range){ .offset = offset });
			function = &out->functions.items[out->functions.count - 1];
		}
		function->size = offset + node->length - function->offset;
		add_range(out, offset, node->length,
			  graph->code->is_compat ? compat_unscale(node->rule) : node->rule);
		falls_through = node->flow == FLOW_NEXT || node->flow == FLOW_BRANCH ||
				flow_calls_helper(graph, node);
		position += node->length;
	}
}

void infer_frames(const struct uncovered_code *code, uint64_t entry, struct inferred_unwind *out)
{
	static const struct round rounds[] = {
		{ MARK_CALLED | MARK_JUMPED_TO, false },
		{ MARK_CALLED | MARK_JUMPED_TO_FROM_AFAR, false },
		{ MARK_CALLED | MARK_JUMPED_TO_FROM_AFAR, true },
		{ MARK_CALLED, true },
	};
	struct inference in = { .trial.graph = &in.graph };

	if (flow_graph_build(&in.graph, code)) {
		in.trial.budget = (int64_t)in.graph.node_count * VISITS_PER_NODE;
		settle_known_shapes(&in, entry);
		try_called_functions(&in);
		for (size_t round = 0; round < ARRAY_SIZE(rounds); round++)
			vec_foreach(gap, &code->gaps)
				try_blocks(&in, gap, &rounds[round]);
		vec_foreach(gap, &code->gaps)
			try_aligned_places(&in, gap);
		for (size_t i = 0; i < in.graph.node_count; i++)
			if (in.graph.nodes[i].is_system_call &&
			    find_new_thread(&in.graph, &in.graph.nodes[i]))
				mark_after_clone(&in.graph, &in.graph.nodes[i]);
		vec_foreach(gap, &code->gaps)
			collect(&in.graph, gap, out);
	}
	frame_trial_clear(&in.trial);
	flow_graph_clear(&in.graph);
}
