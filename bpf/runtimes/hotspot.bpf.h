/*
 * Walks a thread's frames in a HotSpot JVM.
 *
 * An interpreted frame has a frame pointer, and holds its method. Any other pc is in a "blob" of
 * the code cache, which a map of the cache's segments leads to, and whose header gives the size of
 * its frame. A compiled method's blob is an "nmethod". Each run of Java frames ends in the call
 * stub, whose frame has both the native caller and the anchor at which the next run starts.
 *
 * All of that is one loop over small tasks, since trace mode leaves no room for a nested call.
 */
#pragma once

#include "bpf/runtimes/hotspot/methods.bpf.h"
#include "bpf/runtimes/hotspot/vm.bpf.h"

#define HOTSPOT_MAX_STEPS 32768
#define HOTSPOT_FREE_SEGMENT 0xff
#define HOTSPOT_SMALLEST_BLOCK 128
#define HOTSPOT_MAX_FRAME (1 << 20)
#define HOTSPOT_NEAR 4096 /* what a stub or a method's entry adds to the stack, at most */
#define HOTSPOT_STUB_SAVES 6
#define HOTSPOT_STUB_ROUTINES 0x74756f5262757453ULL /* how the names of those blobs start */
#define HOTSPOT_FLUSH_ICACHE 0x63695f6873756c66ULL  /* "flush_ic" */
#define HOTSPOT_ADAPTERS 0x204932432f433249ULL	    /* "I2C/C2I " */

static __always_inline void hotspot_move(struct hotspot_scratch *scratch, __u64 pc, __u64 sp,
					 __u64 fp)
{
	/* A frame that is not further up is none, and no code is at 0. */
	scratch->pc = sp - scratch->sp <= HOTSPOT_MAX_FRAME ? pc : 0;
	scratch->sp = sp;
	scratch->fp = fp;
	scratch->pc_kind = HOTSPOT_AFTER_JAVA_CALL;
}

/*
 * Moves to the caller if the interpreter is building a method's frame or has taken it down. The
 * frame pointer is the caller's then, and means nothing if that is compiled.
 */
static __always_inline bool hotspot_leave_unbuilt_frame(struct hotspot_loop *loop)
{
	struct hotspot_scratch *scratch = loop->scratch;
	__u64 sp = hotspot_register(loop, HOTSPOT_REG_ENTRY_CALLER_SP), pc;

	if (scratch->fp - scratch->sp < offsetof(struct hotspot_interpreter_frame, link) &&
	    hotspot_word(loop, scratch->fp + sizeof(__u64)) &&
	    !hotspot_in_code(loop, hotspot_word(loop, scratch->sp))) {
		if (scratch->fp != scratch->sp)
			sp = hotspot_word(loop, scratch->fp - sizeof(__u64));
		runtime_read(loop->task, &scratch->link, sizeof(scratch->link), scratch->fp);
		hotspot_move(scratch, scratch->link.pc, sp, scratch->link.fp);
		return true;
	}
	runtime_read(loop->task, &scratch->link, sizeof(scratch->link), scratch->sp);
	pc = scratch->words[0];
	if (sp - scratch->sp < HOTSPOT_NEAR) {
		if (pc == scratch->fp)
			pc = scratch->link.pc;
		else if (!hotspot_in_code(loop, pc))
			pc = hotspot_register(loop, HOTSPOT_REG_ENTRY_RETURN);
	} else {
		sp = hotspot_register(loop, HOTSPOT_REG_EXIT_CALLER_SP);
		if (!hotspot_in_code(loop, pc))
			pc = hotspot_register(loop, HOTSPOT_REG_EXIT_RETURN);
	}
	if (sp - scratch->sp >= HOTSPOT_NEAR || !hotspot_in_code(loop, pc))
		return false;
	hotspot_move(scratch, pc, sp, scratch->fp);
	return true;
}

static __always_inline enum hotspot_task hotspot_leave_interpreted(struct hotspot_loop *loop)
{
	struct hotspot_scratch *scratch = loop->scratch;
	const struct hotspot_interpreter_frame *frame = &scratch->frame;

	scratch->bytecodes[1] = 0;
	if (scratch->pc_kind == HOTSPOT_INTERRUPTED) {
		if (hotspot_leave_unbuilt_frame(loop))
			return HOTSPOT_START_FRAME;
		scratch->bytecodes[1] = hotspot_register(loop, HOTSPOT_REG_BYTECODE);
	}
	if (scratch->fp - scratch->sp > HOTSPOT_MAX_FRAME ||
	    !hotspot_read_stack(loop, frame,
				scratch->fp - offsetof(struct hotspot_interpreter_frame, link)) ||
	    frame->caller_sp - scratch->fp > HOTSPOT_MAX_FRAME)
		return HOTSPOT_FAIL;
	scratch->method = frame->method;
	scratch->bytecodes[0] = frame->bytecode;
	scratch->index = HOTSPOT_NO_BYTECODE;
	hotspot_move(scratch, frame->link.pc, frame->caller_sp, frame->link.fp);
	return HOTSPOT_ADD_METHOD;
}

static __always_inline enum hotspot_task hotspot_start_frame(struct hotspot_loop *loop)
{
	struct hotspot_scratch *scratch = loop->scratch;
	const struct hotspot_vm *vm = &scratch->vm;

	if (runtime_is_full(&loop->walk->out))
		return HOTSPOT_FAIL;
	if (scratch->pc == vm->call_stub_return)
		return HOTSPOT_LEAVE_JAVA;
	if (code_range_has(vm->interpreter, scratch->pc))
		return hotspot_leave_interpreted(loop);
	if (scratch->pc - scratch->blob < scratch->nmethod_size)
		return HOTSPOT_LEAVE_NMETHOD; /* a recursion */
	for (int i = 0; i < HOTSPOT_MAX_HEAPS; i++)
		if (code_range_has(vm->heaps[i].code, scratch->pc)) {
			scratch->heap = vm->heaps[i];
			scratch->segment =
				(scratch->pc - scratch->heap.code.start) >> vm->segment_shift;
			return HOTSPOT_FIND_BLOB;
		}
	return HOTSPOT_FAIL;
}

/* A segment's byte in the map is 0 at the start of a block, and else how far to go back. */
static __always_inline enum hotspot_task hotspot_find_blob(struct hotspot_loop *loop)
{
	struct hotspot_scratch *scratch = loop->scratch;
	const struct hotspot_layout *layout = hotspot_layout(loop);
	__u64 block;
	__u8 back;

	if (runtime_read(loop->task, &scratch->word, sizeof(back),
			 scratch->heap.segment_map + scratch->segment))
		return HOTSPOT_FAIL;
	back = scratch->word;
	if (back == HOTSPOT_FREE_SEGMENT || back > scratch->segment)
		return HOTSPOT_FAIL;
	scratch->segment -= back;
	if (back)
		return HOTSPOT_FIND_BLOB;

	block = scratch->heap.code.start + (scratch->segment << scratch->vm.segment_shift);
	scratch->blob = block + layout->block_size;
	/* A small stub may be the last thing in its heap. */
	if (runtime_read(loop->task, scratch->blob_bytes,
			 (layout->block_size + layout->nmethod_size) % HOTSPOT_BLOB_ROOM, block) &&
	    (runtime_read(loop->task, scratch->blob_bytes, HOTSPOT_SMALLEST_BLOCK, block) ||
	     hotspot_blob(loop, __u16, BLOB_HEADER_SIZE) == layout->nmethod_size))
		return HOTSPOT_FAIL;
	if (!hotspot_get(__u8, scratch->blob_bytes, hotspot_offset(loop, BLOCK_USED)) ||
	    scratch->pc - scratch->blob > hotspot_blob(loop, __u32, BLOB_SIZE))
		return HOTSPOT_FAIL;
	scratch->nmethod_size = 0;
	if (hotspot_blob(loop, __u16, BLOB_HEADER_SIZE) != layout->nmethod_size)
		return HOTSPOT_LEAVE_STUB;
	scratch->nmethod_size = hotspot_blob(loop, __u32, BLOB_SIZE);
	return HOTSPOT_LEAVE_NMETHOD;
}

static __always_inline __u64 hotspot_code_start(struct hotspot_loop *loop)
{
	if (hotspot_layout(loop)->has_data_apart)
		return loop->scratch->blob + hotspot_blob(loop, __u32, BLOB_CODE);
	return hotspot_blob(loop, __u64, BLOB_CODE);
}

/* By the instructions that have been read. A negative `complete` says nothing. */
__noinline __weak int hotspot_extent(const struct hotspot_scratch *scratch, __u64 offset,
				     __s64 complete)
{
	if (!scratch)
		return HOTSPOT_WHOLE_FRAME;
	return (__s64)offset < complete ? hotspot_extent_in_prologue(&scratch->code, offset)
					: hotspot_extent_in_body(&scratch->code);
}

static __always_inline void hotspot_read_code(struct hotspot_loop *loop)
{
	runtime_read(loop->task, &loop->scratch->code, sizeof(loop->scratch->code),
		     loop->scratch->pc - HOTSPOT_CODE_BEFORE);
}

/* Moves past a frame whose size its blob has, and returns how much of it there was. */
static __always_inline enum hotspot_extent hotspot_leave_sized(struct hotspot_loop *loop)
{
	struct hotspot_scratch *scratch = loop->scratch;
	enum hotspot_extent extent = HOTSPOT_WHOLE_FRAME;
	__u64 size = hotspot_blob(loop, __u32, BLOB_FRAME_SIZE) * sizeof(__u64);

	if (scratch->pc_kind == HOTSPOT_INTERRUPTED) {
		hotspot_read_code(loop);
		extent = hotspot_extent(scratch, scratch->pc - hotspot_code_start(loop),
					hotspot_blob(loop, __s16, BLOB_FRAME_COMPLETE));
	}
	if (extent == HOTSPOT_ONLY_LINK)
		size = sizeof(scratch->link);
	if (extent == HOTSPOT_ONLY_RETURN || !size) {
		extent = HOTSPOT_ONLY_RETURN;
		size = sizeof(__u64);
	}
	hotspot_read_stack(loop, link, scratch->sp + size - sizeof(scratch->link));
	if (extent == HOTSPOT_ONLY_RETURN || extent == HOTSPOT_FP_UNSAVED)
		scratch->link.fp = scratch->fp;
	hotspot_move(scratch, scratch->link.pc, scratch->sp + size, scratch->link.fp);
	return extent;
}

static __always_inline enum hotspot_task hotspot_leave_nmethod(struct hotspot_loop *loop)
{
	struct hotspot_scratch *scratch = loop->scratch;
	__u64 pc = scratch->pc;

	/* A frame that is to be deoptimised returns to a handler, and keeps its own pc. */
	if (scratch->pc_kind == HOTSPOT_INTERRUPTED)
		pc++;
	else if (pc - scratch->blob >= hotspot_blob(loop, __u32, NMETHOD_STUBS))
		pc = hotspot_word(loop,
				  scratch->sp + hotspot_blob(loop, __s32, NMETHOD_ORIGINAL_PC));
	scratch->wanted = pc - hotspot_code_start(loop);
	scratch->must_match = scratch->pc_kind == HOTSPOT_AFTER_JAVA_CALL;
	if (hotspot_leave_sized(loop) != HOTSPOT_WHOLE_FRAME ||
	    (!scratch->must_match &&
	     scratch->wanted <= hotspot_blob(loop, __s16, BLOB_FRAME_COMPLETE)))
		return hotspot_want_nmethod(loop);
	return hotspot_want_site(loop);
}

/* Whether the bytes that have been read end with a call. */
__noinline __weak int hotspot_follows_call(const struct hotspot_scratch *scratch)
{
	return scratch && unwind_ends_with_call(scratch->word);
}

/* The interpreter pushes its return addresses, so no call comes before those. */
static __always_inline bool hotspot_can_return_to(struct hotspot_loop *loop, __u64 pc)
{
	if (!hotspot_in_code(loop, pc))
		return false;
	hotspot_word(loop, pc - sizeof(__u64));
	return hotspot_follows_call(loop->scratch) ||
	       code_range_has(loop->scratch->vm.interpreter, pc);
}

/* The frame pointer may be left over from an interpreted frame, whose next word is an sp. */
static __always_inline bool hotspot_leave_by_frame_pointer(struct hotspot_loop *loop)
{
	struct hotspot_scratch *scratch = loop->scratch;
	__u64 fp = scratch->fp, depth = fp - scratch->sp, sp = fp + sizeof(scratch->link), pc;

	if (depth >= HOTSPOT_NEAR)
		return false;
	if (hotspot_word(loop, fp + sizeof(__u64)) == HOTSPOT_BARRIER_COOKIE)
		sp += sizeof(__u64);
	else if (depth >= offsetof(struct hotspot_interpreter_frame, link) &&
		 hotspot_word(loop, fp - sizeof(__u64)) - fp < HOTSPOT_NEAR)
		return false;
	pc = hotspot_word(loop, sp - sizeof(__u64));
	if (!hotspot_can_return_to(loop, pc))
		return false;
	hotspot_move(scratch, pc, sp, hotspot_word(loop, fp));
	return true;
}

/* For a stub with no frame, which may have saved a few registers. */
static __always_inline bool hotspot_leave_frameless(struct hotspot_loop *loop, __u64 name)
{
	struct hotspot_scratch *scratch = loop->scratch;
	__u64 sp = scratch->sp, caller_sp = hotspot_register(loop, HOTSPOT_REG_ENTRY_CALLER_SP);
	__u64 pc = 0;

	runtime_read(loop->task, scratch->words, HOTSPOT_STUB_SAVES * sizeof(__u64), sp);
	for (int i = 0; i < HOTSPOT_STUB_SAVES && !hotspot_in_code(loop, pc); i++) {
		pc = scratch->words[i];
		sp += sizeof(__u64);
	}
	if (!hotspot_can_return_to(loop, pc))
		return false;
	/* An adapter makes room for the interpreter's arguments. */
	if (name == HOTSPOT_ADAPTERS && caller_sp - scratch->sp < HOTSPOT_NEAR)
		sp = caller_sp;
	hotspot_move(scratch, pc, sp, scratch->fp);
	return true;
}

/* For a stub with no frame that the JVM calls as a C function, mostly in a compiler's thread. */
static __always_inline enum hotspot_task hotspot_return_to_native(struct hotspot_loop *loop)
{
	struct hotspot_scratch *scratch = loop->scratch;
	struct stack_bridge bridge = { scratch->sp, hotspot_word(loop, scratch->sp),
				       scratch->sp + sizeof(__u64), scratch->fp };

	if (!bridge.pc)
		return HOTSPOT_FAIL;
	runtime_bridge(loop->walk, bridge);
	return HOTSPOT_DONE;
}

/* Most stubs do not say how large their frames are. Those are only ever the innermost. */
static __always_inline enum hotspot_task hotspot_leave_stub(struct hotspot_loop *loop)
{
	struct hotspot_scratch *scratch = loop->scratch;
	bool has_frame = true;
	__u64 name = hotspot_add_stub(loop);

	if (hotspot_blob(loop, __s32, BLOB_FRAME_SIZE) > 0) {
		hotspot_leave_sized(loop);
		scratch->pc_kind = HOTSPOT_AFTER_OTHER_CALL;
		return HOTSPOT_START_FRAME;
	}
	if (scratch->pc_kind == HOTSPOT_AFTER_JAVA_CALL)
		return HOTSPOT_FAIL;
	if (name == HOTSPOT_FLUSH_ICACHE)
		return hotspot_return_to_native(loop);
	if (scratch->pc_kind == HOTSPOT_INTERRUPTED) {
		hotspot_read_code(loop);
		has_frame = hotspot_extent_in_stub(&scratch->code) == HOTSPOT_WHOLE_FRAME &&
			    (name == HOTSPOT_STUB_ROUTINES ||
			     !hotspot_in_code(loop, hotspot_word(loop, scratch->sp)));
	}
	if (has_frame && name != HOTSPOT_ADAPTERS && hotspot_leave_by_frame_pointer(loop))
		goto left;
	if (scratch->pc - scratch->vm.call_stub_return + HOTSPOT_CALL_STUB_REACH <
		    2 * HOTSPOT_CALL_STUB_REACH &&
	    has_frame)
		return HOTSPOT_LEAVE_JAVA;
	if (!hotspot_leave_frameless(loop, name))
		return HOTSPOT_FAIL;
left:
	scratch->pc_kind = HOTSPOT_AFTER_OTHER_CALL;
	return HOTSPOT_START_FRAME;
}

/* At the call stub's frame: ends this run, and starts the next. */
static __always_inline enum hotspot_task hotspot_leave_java(struct hotspot_loop *loop)
{
	struct hotspot_scratch *scratch = loop->scratch;
	struct stack_bridge bridge = { .near_sp = scratch->near_sp,
				       .sp = scratch->fp + sizeof(scratch->link) };
	__u64 wrapper = hotspot_word(loop, scratch->fp - HOTSPOT_ENTRY_WRAPPER);

	/* The wrapper is a variable of the native caller's. */
	if (scratch->fp - scratch->sp > HOTSPOT_MAX_FRAME || wrapper - bridge.sp > HOTSPOT_NEAR ||
	    !hotspot_read(loop, link, scratch->fp))
		return HOTSPOT_FAIL;
	bridge.pc = scratch->link.pc;
	bridge.fp = scratch->link.fp;
	if (!bridge.pc ||
	    !hotspot_read(loop, anchor, wrapper + hotspot_offset(loop, WRAPPER_ANCHOR)))
		return HOTSPOT_FAIL;
	/* Java code has run, so the JVM has finished setting itself up. */
	if (scratch->vm.interpreter.size && hotspot_known_vm(loop)->key != scratch->vm.key)
		*hotspot_known_vm(loop) = scratch->vm;
	if (!runtime_bridge(loop->walk, bridge) || !scratch->anchor.sp)
		return HOTSPOT_DONE;
	scratch->near_sp = scratch->sp = bridge.sp;
	return hotspot_start_at_anchor(loop) ? HOTSPOT_START_FRAME : HOTSPOT_FAIL;
}

/* The tasks that most frames take follow each other in one turn of the loop. */
static __always_inline enum hotspot_task hotspot_do_task(struct hotspot_loop *loop)
{
	enum hotspot_task task = loop->scratch->task;

	if (task == HOTSPOT_START_FRAME)
		task = hotspot_start_frame(loop);
	if (task == HOTSPOT_FIND_BLOB)
		task = hotspot_find_blob(loop);
	switch (task) {
	case HOTSPOT_LEAVE_NMETHOD:
		return hotspot_leave_nmethod(loop);
	case HOTSPOT_LEAVE_STUB:
		return hotspot_leave_stub(loop);
	case HOTSPOT_LEAVE_JAVA:
		return hotspot_leave_java(loop);
	case HOTSPOT_SEARCH_PCS:
		return hotspot_search_pcs(loop);
	case HOTSPOT_READ_SCOPE:
		return hotspot_read_scope(loop);
	case HOTSPOT_ADD_METHOD:
		return hotspot_add_method(loop);
	default:
		return task;
	}
}

static long hotspot_step(__u32 index, struct hotspot_loop *loop)
{
	__u32 task = hotspot_do_task(loop);

	loop->scratch->task = task;
	return task >= HOTSPOT_FAIL ? 1 : 0;
}

static __always_inline void hotspot_walk(struct hotspot_scratch *scratch, struct runtime_walk *walk,
					 struct task_struct *task)
{
	struct hotspot_loop loop = { scratch, walk, task };
	const struct unwind_registers *registers = &walk->registers;

	if (!registers->known || !hotspot_load_vm(&loop))
		return;
	scratch->pc = registers->value[UNWIND_REG_PC];
	scratch->near_sp = scratch->sp = registers->value[UNWIND_REG_SP];
	scratch->fp = registers->value[UNWIND_REG_FP];
	scratch->pc_kind = registers->interrupted ? HOTSPOT_INTERRUPTED : HOTSPOT_AFTER_OTHER_CALL;
	if (!hotspot_in_code(&loop, scratch->pc) && !hotspot_start_at_thread(&loop))
		return;

	walk->bridges.code = scratch->vm.code;
	scratch->pool = scratch->class_key = scratch->in_site = 0;
	scratch->nmethod_size = scratch->last_method = scratch->window_size = 0;
	scratch->last_id = RUNTIME_UNNAMED;
	scratch->task = HOTSPOT_START_FRAME;
	bpf_loop(HOTSPOT_MAX_STEPS, hotspot_step, &loop, 0);
	if (scratch->task != HOTSPOT_DONE)
		runtime_give_up(walk, scratch->near_sp,
				scratch->task != HOTSPOT_FAIL || runtime_is_full(&walk->out)
					? STACK_TOO_DEEP
					: STACK_UNREADABLE);
}
