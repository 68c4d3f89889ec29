#include "arch/x86/frame_trial.h"

#include "arch/x86/rule_packing.h"

#define MAX_OPEN_PATHS 16384
/* Calls that one trial may find not to return, each at the cost of starting again. */
#define MAX_RESTARTS 8
/* And those that it may find to pop a word. */
#define MAX_POPPING_CALLS 128
#define WORD 8

enum outcome {
	OUTCOME_GO_ON,
	OUTCOME_DONE, /* with this path */
	OUTCOME_CONFLICT,
};

static bool is_entry(const struct frame_trial *trial, const struct flow_node *node)
{
	return trial->graph->marks[node->position] & (MARK_CALLED | MARK_STARTS_FUNCTION);
}

/* The path goes on in another function, which needs the return address on top of the stack. */
static enum outcome leave(struct frame_trial *trial, const struct trial_path *path, bool *evidence)
{
	int32_t depth = frame_state_depth(&path->state);

	trial->excess = depth - UNWIND_CFA_AT_ENTRY;
	*evidence |= depth == UNWIND_CFA_AT_ENTRY;
	return depth == UNWIND_CFA_AT_ENTRY || depth == FRAME_DEPTH_UNKNOWN ? OUTCOME_DONE
									    : OUTCOME_CONFLICT;
}

/* Forgets the saved registers on which the two disagree. False if the node's rule can stay. */
static bool merge_slots(struct frame_state *state, struct unwind_rule known)
{
	struct unwind_rule own = frame_state_rule(state);
	bool changes = false;

	for (unsigned int number = 0; number < UNWIND_REG_PC; number++) {
		if (!(UNWIND_CALLEE_SAVED & 1u << number) ||
		    rule_slot(own, number) == rule_slot(known, number))
			continue;
		changes |= rule_slot(known, number) != SLOT_LOST;
		frame_state_forget_saved(state, number);
	}
	return changes;
}

/*
 * The path has come to an instruction that another has been to. Within one trial, what the two do
 * not have in common is forgotten, and the path goes on to correct the rules that relied on it.
 */
static enum outcome meet(struct frame_trial *trial, struct trial_path *path)
{
	const struct flow_node *node = path->node;
	int32_t depth = frame_state_depth(&path->state);
	bool fits = frame_state_fits(&path->state, node->rule);
	bool has_depths = depth != FRAME_DEPTH_UNKNOWN && node->depth != FRAME_DEPTH_UNKNOWN;

	trial->excess = has_depths ? depth - node->depth : 0;
	if (node->rule.kind == UNWIND_NONE || node->rule.kind == UNWIND_END)
		return OUTCOME_DONE;
	/* A path that has lost track of the frame says nothing against one that has not. */
	if (!fits && frame_state_rule(&path->state).kind == UNWIND_NONE &&
	    (node->trial != trial->number || node->rule.kind == UNWIND_DEREF))
		return OUTCOME_DONE;
	if (node->trial != trial->number) {
		trial->evidence.joins |= fits;
		trial->contradicted = fits ? trial->contradicted : node;
		return fits ? OUTCOME_DONE : OUTCOME_CONFLICT;
	}
	if (!fits && has_depths && depth != node->depth)
		return OUTCOME_CONFLICT;
	if (fits && (depth == node->depth || node->depth == FRAME_DEPTH_UNKNOWN)) {
		if (!merge_slots(&path->state, node->rule))
			return OUTCOME_DONE;
	} else if (!fits && node->rule.kind != UNWIND_SP) {
		/* Each path finds the CFA in its own way, so only rsp can serve both. */
		for (unsigned int number = 0; number < UNWIND_REG_PC; number++)
			if (number != UNWIND_REG_SP &&
			    path->state.registers[number].origin == ORIGIN_CFA)
				path->state.registers[number].origin = ORIGIN_UNKNOWN;
		path->state.spilled_at.origin = ORIGIN_UNKNOWN;
	}
	if (depth != node->depth && depth != FRAME_DEPTH_UNKNOWN)
		frame_state_forget_sp(&path->state);
	path->state.has_changed = true;
	return OUTCOME_GO_ON;
}

static void record(struct frame_trial *trial, struct trial_path *path)
{
	struct flow_node *node = path->node;

	/* A prologue shows that the jump before it was a tail call. */
	if (path->tail_call != NO_POSITION &&
	    frame_state_depth(&path->state) != UNWIND_CFA_AT_ENTRY) {
		path->function = path->tail_call;
		path->tail_call = NO_POSITION;
		vec_push(&trial->functions, path->function);
	}
	if (node->trial != trial->number)
		vec_push(&trial->reached, node->position);
	node->trial = trial->number;
	node->function = path->function;
	node->depth = frame_state_depth(&path->state);
	node->body_depth = path->state.body_depth;
	if (path->state.has_changed)
		path->rule = frame_state_rule(&path->state);
	path->state.has_changed = false;
	node->rule = path->rule;
	trial->evidence.realigns |= node->rule.kind == UNWIND_BP_DEREF;
}

/* Moves the path to `next`, which is NULL outside the uncovered code. */
static enum outcome move(struct frame_trial *trial, struct trial_path *path, struct flow_node *next)
{
	if (!next || (is_entry(trial, next) && next->trial != trial->number))
		return leave(trial, path, &trial->evidence.tail_calls);
	path->node = next;
	return OUTCOME_GO_ON;
}

static bool leads_before_function(const struct frame_trial *trial, const struct flow_node *jump)
{
	return jump->depth == UNWIND_CFA_AT_ENTRY && jump->target < trial->function &&
	       jump->position >= trial->function;
}

static enum outcome jump(struct frame_trial *trial, struct trial_path *path)
{
	const struct flow_node *node = path->node;
	struct flow_node *target = flow_graph_node(trial->graph, node->target);
	bool is_far;

	if (!target && node->target != NO_POSITION)
		return OUTCOME_CONFLICT;
	/* It may be a cold part that has CFI. */
	if (!target && node->flow == FLOW_BRANCH)
		return OUTCOME_DONE;
	is_far = target && trial->graph->marks[target->position] & MARK_JUMPED_TO_FROM_AFAR;
	if (target && !target->trial && (is_far || leads_before_function(trial, node)))
		vec_push(&trial->parts, target->position);
	if (target && node->depth == UNWIND_CFA_AT_ENTRY) {
		if (node->flow == FLOW_JUMP && (is_far || path->state.body_depth != node->depth))
			path->tail_call = target->position;
		frame_state_expect_prologue(&path->state);
	}
	return move(trial, path, target);
}

static enum outcome branch(struct frame_trial *trial, struct trial_path *path)
{
	enum condition condition = path->node->condition;
	struct trial_path taken = *path;
	enum outcome outcome;

	if (condition != CONDITION_OTHER) {
		frame_state_branch(&taken.state, condition == CONDITION_EQUAL);
		frame_state_branch(&path->state, condition != CONDITION_EQUAL);
	}
	outcome = jump(trial, &taken);
	if (outcome == OUTCOME_CONFLICT || trial->paths.count == MAX_OPEN_PATHS)
		return OUTCOME_CONFLICT;
	if (outcome == OUTCOME_GO_ON)
		vec_push(&trial->paths, taken);
	return move(trial, path, flow_graph_next(trial->graph, path->node));
}

/*
 * An i386 function that returns a structure pops the pointer to it, which cannot be seen of one in
 * another file. The stack then seems a word too deep, at the next call or at the latest on return.
 */
static bool may_have_popped(const struct frame_trial *trial, const struct flow_node *call)
{
	return trial->supposes_pops && call && !call->knows_popped && !call->effect.amount &&
	       call->depth % trial->graph->alignment == 0;
}

/*
 * If the call never returns, what follows it has another frame. So where something else leads there
 * too, that goes first, and where there is more reason for doubt the path ends.
 */
static enum outcome return_from_call(struct frame_trial *trial, struct trial_path *path)
{
	struct flow_node *call = path->node, *next = flow_graph_next(trial->graph, call);
	const struct flow_node *code = flow_graph_next_code(trial->graph, call);
	uint8_t marks = code ? trial->graph->marks[code->position] : 0;

	if (!call->knows_popped && call->depth % trial->graph->alignment == WORD &&
	    may_have_popped(trial, path->last_call)) {
		trial->excess = WORD;
		return OUTCOME_CONFLICT;
	}
	if (call->depth != FRAME_DEPTH_UNKNOWN) {
		trial->evidence.aligned_call |= call->depth % trial->graph->alignment == 0;
		trial->evidence.misaligned_call |= call->depth % trial->graph->alignment != 0;
	}
	if (call->depth % trial->graph->alignment == 0 || !path->last_call)
		path->last_call = call;
	/* Other functions may share what follows, and jump there. */
	if (code && code == next && !call->never_returns && flow_calls_helper(trial->graph, call))
		return move(trial, path, next);
	if (!code || call->never_returns || flow_graph_doubts_return(trial->graph, call) ||
	    is_entry(trial, code) || marks & (MARK_JUMPED_TO_FROM_AFAR | MARK_SETTLED) ||
	    (code != next && !(marks & MARK_JUMPED_TO)))
		return OUTCOME_DONE;
	path->node = next;
	if (!(marks & MARK_JUMPED_TO))
		return OUTCOME_GO_ON;
	if (trial->after_calls.count < MAX_OPEN_PATHS)
		vec_push(&trial->after_calls, *path);
	return OUTCOME_DONE;
}

static enum outcome advance(struct frame_trial *trial, struct trial_path *path)
{
	struct flow_node *node = path->node, *next;
	struct frame_effect effect = node->effect;

	/* Assembly that has no other way back to its frame knows that its helper spares this one.
	 */
	if (node->flow == FLOW_CALL && node->target != NO_POSITION &&
	    node->rule.kind == UNWIND_REGISTER)
		effect.written &= ~(1u << node->rule.base);
	if (trial->supposes_pops && node->flow == FLOW_CALL && !node->knows_popped &&
	    idmap_get(&trial->popping, node->callee)) {
		effect.amount = WORD;
		trial->has_supposed_pops = true;
	}
	if (node->flow == FLOW_RETURN)
		return leave(trial, path, &trial->evidence.returns);
	if (node->flow == FLOW_BRANCH && !node->effect.written)
		return branch(trial, path);
	if (!frame_state_apply(&path->state, &effect))
		return OUTCOME_CONFLICT;
	trial->evidence.breaks_convention |= path->state.breaks_convention;
	switch (node->flow) {
	case FLOW_BRANCH:
		return branch(trial, path);
	case FLOW_JUMP:
		return jump(trial, path);
	case FLOW_CALL:
	case FLOW_CALL_INDIRECT:
		return return_from_call(trial, path);
	case FLOW_JUMP_INDIRECT:
		trial->evidence.jumps_indirectly = true;
		trial->evidence.jumps_in_frame |= node->depth > UNWIND_CFA_AT_ENTRY;
		return node->depth == 0 ? OUTCOME_CONFLICT : OUTCOME_DONE;
	case FLOW_TRAP:
		return OUTCOME_DONE;
	default:
		next = flow_graph_next(trial->graph, node);
		if (!next && !node->is_last)
			return OUTCOME_CONFLICT;
		/* The system call is exit, or the padding follows a call that never returns. */
		if ((node->is_padding || node->is_system_call) && (!next || is_entry(trial, next)))
			return OUTCOME_DONE;
		return move(trial, path, next);
	}
}

static bool follow(struct frame_trial *trial, struct trial_path *path)
{
	enum outcome outcome = OUTCOME_GO_ON;

	while (outcome == OUTCOME_GO_ON) {
		if (--trial->budget < 0)
			return false;
		if (path->node->trial)
			outcome = meet(trial, path);
		if (outcome != OUTCOME_GO_ON)
			break;
		trial->excess = 0;
		record(trial, path);
		outcome = advance(trial, path);
	}
	return outcome == OUTCOME_DONE;
}

/* On failure `path` is the one that met the contradiction. */
static bool follow_all(struct frame_trial *trial, struct trial_path *path)
{
	size_t calls_done = 0;

	trial->number++;
	trial->evidence = (struct trial_evidence){ 0 };
	trial->paths.count = trial->after_calls.count = 0;
	trial->reached.count = trial->parts.count = trial->functions.count = 0;
	while (follow(trial, path)) {
		const struct flow_node *code;

		if (trial->paths.count) {
			*path = trial->paths.items[--trial->paths.count];
			continue;
		}
		do {
			if (calls_done == trial->after_calls.count)
				return true;
			*path = trial->after_calls.items[calls_done++];
			code = path->node->is_padding
				       ? flow_graph_next_code(trial->graph, path->node)
				       : path->node;
		} while (!code || (code->trial && !frame_state_fits(&path->state, code->rule)));
	}
	return false;
}

static bool run(struct frame_trial *trial, struct flow_node *start, const struct frame_state *state)
{
	struct flow_node *blamed[MAX_RESTARTS], *popping[MAX_POPPING_CALLS];
	size_t count = 0, popping_count = 0;
	bool holds;

	for (;;) {
		struct trial_path path = { .node = start,
					   .function = trial->function,
					   .tail_call = NO_POSITION,
					   .state = *state };

		path.state.alignment = trial->graph->alignment;
		holds = follow_all(trial, &path);
		if (holds)
			break;
		frame_trial_undo(trial);
		if (popping_count < MAX_POPPING_CALLS && trial->excess == WORD &&
		    may_have_popped(trial, path.last_call)) {
			popping[popping_count] = path.last_call;
			popping[popping_count++]->effect.amount = WORD;
			continue;
		}
		if (!path.last_call || path.last_call->never_returns || count == MAX_RESTARTS)
			break;
		blamed[count] = path.last_call;
		blamed[count++]->never_returns = true;
	}
	/* Without other evidence, it is likelier that the supposed frame is wrong. */
	if (holds && count && !trial->evidence.returns && !trial->evidence.joins &&
	    !(trial->graph->marks[start->position] & MARK_CALLED) &&
	    !trial->evidence.aligned_call) {
		frame_trial_undo(trial);
		holds = false;
	}
	for (size_t i = 0; i < popping_count; i++) {
		if (holds && !count && trial->evidence.returns && popping[i]->callee)
			idmap_set(&trial->popping, popping[i]->callee, true);
		popping[i]->effect.amount = 0;
		trial->has_supposed_pops = true;
	}
	while (count)
		blamed[--count]->never_returns = false;
	return holds;
}

bool frame_trial_run(struct frame_trial *trial, struct flow_node *start,
		     const struct frame_state *state)
{
	trial->supposes_pops = trial->graph->code->is_compat;
	trial->has_supposed_pops = false;
	if (run(trial, start, state))
		return true;
	/* Assembly need not align the stack for its calls. */
	if (!trial->has_supposed_pops)
		return false;
	trial->supposes_pops = false;
	return run(trial, start, state);
}

void frame_trial_undo(struct frame_trial *trial)
{
	vec_foreach(position, &trial->reached)
		flow_graph_node(trial->graph, *position)->trial = 0;
	trial->reached.count = 0;
}

void frame_trial_keep(struct frame_trial *trial)
{
	uint8_t *marks = trial->graph->marks;

	vec_foreach(position, &trial->reached)
		for (size_t i = flow_graph_node(trial->graph, *position)->length; i-- > 0;)
			marks[*position + i] |= MARK_SETTLED;
	vec_foreach(position, &trial->parts)
		marks[*position] |= MARK_STARTS_PART;
	vec_foreach(position, &trial->functions)
		marks[*position] |= MARK_STARTS_FUNCTION;
}

void frame_trial_clear(struct frame_trial *trial)
{
	idmap_clear(&trial->popping);
	vec_free(&trial->paths);
	vec_free(&trial->after_calls);
	vec_free(&trial->reached);
	vec_free(&trial->parts);
	vec_free(&trial->functions);
}
