/* Reads a JVM's own description of itself, and finds where a thread has left its Java code. */
#pragma once

#include "bpf/runtimes/hotspot/state.bpf.h"

#define HOTSPOT_KEYS 32
#define HOTSPOT_MAX_THREADS 8192

static __always_inline void hotspot_load_heap(struct hotspot_loop *loop, __u64 index)
{
	struct hotspot_vm *vm = &loop->scratch->vm;
	__u64 heaps = hotspot_variable(loop, HEAPS), heap, space;
	struct hotspot_heap *out;

	barrier_var(index);
	if (index >= HOTSPOT_MAX_HEAPS)
		return;
	out = &vm->heaps[index];
	out->code.size = 0;
	if (index >= (__u32)hotspot_field(loop, heaps, ARRAY_LENGTH))
		return;
	heap = hotspot_word(loop, hotspot_field(loop, heaps, ARRAY_DATA) + index * sizeof(__u64));
	space = heap + hotspot_offset(loop, HEAP_MEMORY);
	out->code.start = hotspot_field(loop, space, SPACE_START);
	out->code.size = hotspot_field(loop, space, SPACE_END) - out->code.start;
	out->segment_map =
		hotspot_field(loop, heap + hotspot_offset(loop, HEAP_SEGMENT_MAP), SPACE_START);
	vm->segment_shift = hotspot_field(loop, heap, HEAP_SEGMENT_SHIFT) & 31;
}

/* The fields' offsets, and then the code heaps. */
static long hotspot_load_step(__u32 turn, struct hotspot_loop *loop)
{
	const struct hotspot_process *process = &loop->walk->process.hotspot;
	__u64 index = turn, entry;

	barrier_var(index);
	if (index >= HOTSPOT_FIELD_COUNT) {
		hotspot_load_heap(loop, index - HOTSPOT_FIELD_COUNT);
		return 0;
	}
	entry = process->layout.entries[index];
	if (entry == HOTSPOT_NO_ENTRY)
		return 0;
	if (!hotspot_read(loop, word,
			  process->table + entry * sizeof(struct hotspot_entry) +
				  offsetof(struct hotspot_entry, offset))) {
		loop->scratch->vm.call_stub_return = 0;
		return 1;
	}
	loop->scratch->vm.offsets[index] = loop->scratch->word;
	return 0;
}

static __always_inline struct hotspot_vm *hotspot_known_vm(struct hotspot_loop *loop)
{
	return &loop->scratch->known_vms[loop->walk->pid % HOTSPOT_KNOWN_VMS];
}

/* False if the JVM has generated no code yet. */
static __always_inline bool hotspot_load_vm(struct hotspot_loop *loop)
{
	__u64 key = runtime_mix(loop->walk->process.hotspot.serial, loop->walk->pid), queue;
	struct hotspot_vm *vm = &loop->scratch->vm, *known = hotspot_known_vm(loop);

	if (known->key == key) {
		*vm = *known;
		return true;
	}
	vm->key = key;
	vm->call_stub_return = hotspot_variable(loop, CALL_STUB_RETURN);
	if (!vm->call_stub_return)
		return false;
	bpf_loop(HOTSPOT_FIELD_COUNT + HOTSPOT_MAX_HEAPS, hotspot_load_step, loop, 0);
	vm->code.start = hotspot_variable(loop, CODE_START);
	vm->code.size = hotspot_variable(loop, CODE_END) - vm->code.start;
	queue = hotspot_variable(loop, INTERPRETER);
	vm->interpreter.start = hotspot_field(loop, queue, QUEUE_BUFFER);
	vm->interpreter.size = (__u32)hotspot_field(loop, queue, QUEUE_SIZE);
	return vm->call_stub_return != 0;
}

/* Whether that is a Thread of the JVM's whose stack holds the walk's first frame. */
static __always_inline bool hotspot_is_own_thread(struct hotspot_loop *loop, __u64 thread)
{
	__u64 depth;

	if (!thread)
		return false;
	depth = hotspot_field(loop, thread, THREAD_STACK_BASE) - loop->scratch->sp;
	return depth <= (__u32)~0 && depth <= hotspot_field(loop, thread, THREAD_STACK_SIZE);
}

/* The JVM keeps the thread under a pthread key. Its list of all threads is the slow way. */
static long hotspot_try_thread(__u32 index, struct hotspot_loop *loop)
{
	__u64 from, thread;

	if (index < HOTSPOT_KEYS) {
		from = loop->walk->thread_pointer + HOTSPOT_FIRST_KEY +
		       (__u64)index * HOTSPOT_KEY_STRIDE;
	} else {
		__u64 list = hotspot_variable(loop, THREADS);

		if (index - HOTSPOT_KEYS >= (__u32)hotspot_field(loop, list, THREADS_LENGTH))
			return 1;
		from = hotspot_field(loop, list, THREADS_ITEMS) +
		       (index - HOTSPOT_KEYS) * sizeof(__u64);
	}
	thread = hotspot_word(loop, from);
	if (!hotspot_is_own_thread(loop, thread))
		return 0;
	loop->scratch->thread = thread;
	return 1;
}

/* Starts a run of frames at the anchor that has been read. False if it is not further up. */
static __always_inline bool hotspot_start_at_anchor(struct hotspot_loop *loop)
{
	struct hotspot_scratch *scratch = loop->scratch;
	struct hotspot_anchor anchor = scratch->anchor;

	if (anchor.sp - scratch->sp > (__u32)~0)
		return false;
	scratch->near_sp = scratch->sp = anchor.sp;
	scratch->fp = anchor.fp;
	scratch->pc = anchor.pc ?: hotspot_word(loop, anchor.sp - sizeof(__u64));
	scratch->pc_kind = HOTSPOT_AFTER_OTHER_CALL;
	return true;
}

/* For a thread that is in native code. False if it has no Java frames that can be found so. */
static __always_inline bool hotspot_start_at_thread(struct hotspot_loop *loop)
{
	struct hotspot_scratch *scratch = loop->scratch;
	__u64 *guess =
		&scratch->known_threads[runtime_mix(scratch->vm.key, loop->walk->thread_pointer) %
					HOTSPOT_KNOWN_THREADS];

	scratch->thread = *guess;
	if (!hotspot_is_own_thread(loop, scratch->thread)) {
		scratch->thread = 0;
		bpf_loop(HOTSPOT_KEYS + HOTSPOT_MAX_THREADS, hotspot_try_thread, loop, 0);
		*guess = scratch->thread;
	}
	/* A thread of the collector has no anchor, and whatever is in its place fails the checks.
	 */
	return scratch->thread &&
	       hotspot_read(loop, anchor, scratch->thread + hotspot_offset(loop, THREAD_ANCHOR)) &&
	       hotspot_start_at_anchor(loop) && hotspot_in_code(loop, scratch->pc);
}
