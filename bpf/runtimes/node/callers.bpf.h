/*
 * Remembers what callers' frames have turned out to be, so that most frames take no read of the
 * heap. Only a full collection frees or moves code, bytecode and SharedFunctionInfos. Between two
 * of them, a return address in generated code therefore keeps its meaning, and so does a place in
 * a bytecode array. V8's count of full collections is part of every key.
 */
#pragma once

#include "bpf/runtimes/node/transfer.bpf.h"

/* These lie together in V8's Heap. The count rises as a collection begins. */
struct node_collector {
	__u32 state, others[5], full_collections;
};
#define NODE_IN_FULL_COLLECTION 2

/* It also changes when descriptions are to be sent again. */
static __always_inline void node_find_epoch(struct node_loop *loop, __u64 isolate)
{
	struct node_scratch *scratch = loop->scratch;
	struct node_collector *collector = (struct node_collector *)scratch->object;
	__u64 count = scratch->process.isolate_full_collections;

	scratch->epoch = 0;
	if (!count ||
	    runtime_read(loop->task, collector, sizeof(*collector),
			 isolate + count - offsetof(struct node_collector, full_collections)))
		return;
	count = 2 * collector->full_collections - (collector->state == NODE_IN_FULL_COLLECTION);
	scratch->epoch = runtime_mix(scratch->seed, count << 32 | node_tag(loop, 0));
}

static __always_inline struct node_call *node_calls_of_key(struct node_scratch *scratch)
{
	return scratch->calls[scratch->call_key % (NODE_KNOWN_CALLS / 2)];
}

/*
 * Sets the code and place of a function's frame if they are known, and else `frame_shared`. The
 * function is compared too, since a thread's next isolate may have the address of its last one.
 */
static __always_inline bool node_recall(struct node_loop *loop, struct node_scratch *scratch)
{
	const struct node_frame *frame = &scratch->frame;
	__u64 key = runtime_mix(scratch->epoch, scratch->pc);
	const struct node_call *call;

	if (node_is_v8(scratch, scratch->pc))
		key = runtime_mix(runtime_mix(key, frame->bytecode), frame->bytecode_offset);
	if (scratch->is_innermost || scratch->is_guess)
		key = 0;
	scratch->call_key = key;
	call = node_calls_of_key(scratch);
	if (call->key != key)
		call++;
	if (call->key != key || call->function != frame->function) {
		/* It may be another closure of the same function. */
		scratch->frame_shared =
			node_member(loop, frame->function, scratch->process.layout.function_shared);
		if (call->key != key || call->shared != (__u32)scratch->frame_shared || !key)
			return false;
	}
	scratch->code_id = call->code_id;
	scratch->place = call->place;
	return true;
}

static __always_inline void node_remember(struct node_loop *loop, struct node_scratch *scratch)
{
	struct node_call *calls = node_calls_of_key(scratch);

	if (!scratch->epoch || !scratch->call_key || !node_is_known(loop, scratch->code_id))
		return;
	calls[1] = calls[0];
	calls[0] = (struct node_call){ scratch->call_key, scratch->frame.function, scratch->code_id,
				       scratch->frame_shared, scratch->place };
}
NODE_STEP(node_remember)
