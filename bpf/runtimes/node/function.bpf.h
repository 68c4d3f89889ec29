/*
 * Identifies and describes functions and their scripts. A script has a number that its isolate
 * never uses again, and a function has one within its script, so no name is read for an id.
 */
#pragma once

#include "bpf/runtimes/node/transfer.bpf.h"

#define NODE_SHARED_SIZE 64
#define NODE_SCRIPT_SOURCE 8
#define NODE_SCRIPT_NAME 16
#define NODE_SCRIPT_LINE_OFFSET 24
#define NODE_SCRIPT_NUMBER 64
#define NODE_SCRIPT_SIZE 72
#define NODE_DEBUG_INFO_SCRIPT 24
#define NODE_SCOPE_FLAGS 8
#define NODE_SCOPE_LOCALS 24
#define NODE_SCOPE_SIZE 32
#define NODE_SCOPE_OF_FUNCTION (1 << 14) /* it has room for an inferred name */
#define NODE_SCOPE_HASHED_LOCALS 75	 /* from this many on, their names take one word */

/* Returns the type of what was there instead, if it is no script. */
static __always_inline int node_take_script(struct node_loop *loop, __u64 script)
{
	struct node_scratch *scratch = loop->scratch;
	int type = node_read(loop, scratch->script_words, NODE_SCRIPT_SIZE, script);

	scratch->script = type == scratch->process.types[NODE_TYPE_SCRIPT] ? script : 0;
	scratch->script_id = node_id(runtime_mix(scratch->seed, script),
				     node_field(scratch->script_words, NODE_SCRIPT_NUMBER));
	return type;
}

/* From `shared` to `function_id`, which is 0 for a builtin. Goes on with `after_function`. */
static __always_inline void node_at_function(struct node_loop *loop, struct node_scratch *scratch)
{
	const struct node_layout *layout = &scratch->process.layout;
	__u64 script;
	int type;

	scratch->state = scratch->after_function;
	scratch->function_id = RUNTIME_UNNAMED;
	if (!node_read_as(loop, NODE_TYPE_SHARED, scratch->object, NODE_SHARED_SIZE,
			  scratch->shared))
		return;
	script = node_field(scratch->object, layout->shared_script);
	if (script != scratch->script || !script) {
		type = node_take_script(loop, script);
		if (type == scratch->process.types[NODE_TYPE_DEBUG_INFO])
			type = node_take_script(
				loop, node_field(scratch->script_words, NODE_DEBUG_INFO_SCRIPT));
		if (!scratch->script) {
			scratch->function_id = type == NODE_UNREADABLE ? RUNTIME_UNNAMED : 0;
			return;
		}
	}
	scratch->scope = node_field(scratch->object, layout->shared_scope);
	scratch->function_id = node_id(scratch->script_id,
				       node_field32(scratch->object, layout->shared_literal_id));
	if (!node_is_known(loop, scratch->function_id))
		scratch->state = NODE_AT_NEW_FUNCTION;
}
NODE_STEP(node_at_function)

static __always_inline void node_at_new_function(struct node_loop *loop,
						 struct node_scratch *scratch)
{
	const struct node_layout *layout = &scratch->process.layout;
	struct node_head head = { .kind = NODE_FUNCTION, .parent = scratch->script_id };
	__u64 flags, locals, names, name = 0, *words = scratch->object;

	scratch->state = scratch->after_function;
	if (!node_read_as(loop, NODE_TYPE_SCOPE, words, NODE_SCOPE_SIZE, scratch->scope))
		return;
	flags = node_field(words, NODE_SCOPE_FLAGS); /* in one half or the other */
	locals = node_integer(node_field(words, NODE_SCOPE_LOCALS));
	names = layout->scope_variables +
		sizeof(__u64) * (locals + (locals < NODE_SCOPE_HASHED_LOCALS ? locals : 1));
	/* The top level of a script has no name, and starts where that does. */
	if ((flags | flags >> 32) & NODE_SCOPE_OF_FUNCTION) {
		/* Its own name, the slot of that, the name of what it is assigned to, its start. */
		if (node_read_fields(loop, words, 4 * sizeof(__u64), scratch->scope - 1 + names))
			return;
		if (layout->scope_start && runtime_read(loop->task, &words[3], sizeof(__u64),
							scratch->scope - 1 + layout->scope_start))
			return;
		head.start = node_integer(words[3]);
		name = words[0];
		if (!node_is_object(name) ||
		    (!runtime_read(loop->task, &words[4], sizeof(__u64), name - 1 + 8) &&
		     !(words[4] >> 32)))
			name = words[2];
	}
	node_describe(loop, scratch->function_id, head);
	node_queue(scratch, scratch->function_id, NODE_NAME, NODE_FORM_STRING, name, 0);
	scratch->after_script = scratch->after_function;
	scratch->state = NODE_AT_SCRIPT;
}
NODE_STEP(node_at_new_function)

/* Goes on with `after_script`. */
static __always_inline void node_at_script(struct node_loop *loop, struct node_scratch *scratch)
{
	const __u64 *words = scratch->script_words;
	__u64 id = scratch->script_id;

	scratch->state = scratch->after_script;
	scratch->is_new_script = !node_is_known(loop, id);
	node_queue(scratch, id, NODE_NEWLINES, NODE_FORM_SOURCE,
		   node_field(words, NODE_SCRIPT_SOURCE), 0);
	if (!scratch->is_new_script)
		return;
	node_describe(loop, id,
		      (struct node_head){
			      .kind = NODE_SCRIPT,
			      .start = node_integer(node_field(words, NODE_SCRIPT_LINE_OFFSET)) });
	node_queue(scratch, id, NODE_NAME, NODE_FORM_STRING, node_field(words, NODE_SCRIPT_NAME),
		   0);
}
NODE_STEP(node_at_script)
