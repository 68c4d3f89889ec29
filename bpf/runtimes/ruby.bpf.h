/*
 * Walks the CRuby frames of a thread's current fiber.
 *
 * They are in an array on the heap, and say nothing of the C stack. But each call of rb_vm_exec()
 * flags the first frame that it runs, and links a tag on the C stack into a list, to catch
 * exceptions. So the flagged frames are paired with the tags whose jump buffers lead to
 * rb_vm_exec(). That is done from the outermost, as the innermost call may be half begun or ended.
 *
 * The walk is one loop, in which each step names the next. It counts the tags, goes through the
 * frames, and then gives the boundaries among them their places.
 */
#pragma once

#include "bpf/runtimes/ruby_describe.bpf.h"
#include "bpf/runtimes/thread_local.bpf.h"

#define RUBY_MAX_STEPS 65536
#define RUBY_MAX_TAGS 16384
#define RUBY_MAX_NESTING 64 /* of blocks */

/* True if the next tag is one of rb_vm_exec()'s. */
static __always_inline bool ruby_pop_tag(struct ruby_loop *loop)
{
	struct ruby_scratch *scratch = loop->scratch;

	if (scratch->process.uses_glibc_jumps) {
		ruby_read(loop, &scratch->glibc_tag, scratch->tag_address);
		scratch->tag_address = scratch->glibc_tag.previous;
		return scratch->glibc_tag.buffer.mangled_pc ==
		       glibc_mangle(scratch->process.landing, scratch->pointer_guard);
	}
	ruby_read(loop, &scratch->tag, scratch->tag_address);
	scratch->tag_address = scratch->tag.previous;
	return scratch->tag.buffer.pc == scratch->process.landing;
}

static __always_inline enum ruby_step ruby_count_tag(struct ruby_loop *loop)
{
	struct ruby_scratch *scratch = loop->scratch;

	if (scratch->tag_address && scratch->steps_taken < RUBY_MAX_TAGS) {
		scratch->outermost_tag = scratch->tag_address;
		scratch->tagged_calls += ruby_pop_tag(loop);
		return RUBY_COUNT_TAG;
	}
	scratch->has_all_tags = !scratch->failed && !scratch->tag_address;
	return RUBY_NEXT_FRAME;
}

/* Until it is placed, a boundary has the index of the next one. */
static __always_inline void ruby_push_boundary(struct ruby_loop *loop)
{
	struct ruby_scratch *scratch = loop->scratch;
	struct runtime_frames *out = &loop->walk->out;

	if (scratch->placed == RUNTIME_MAX_FRAMES)
		scratch->placed = out->stack.frame_count;
	else
		out->frames[scratch->last_boundary % RUNTIME_MAX_FRAMES].place =
			out->stack.frame_count;
	scratch->last_boundary = out->stack.frame_count;
	runtime_push(out, RUNTIME_CALLEE_BOUNDARY, RUNTIME_MAX_FRAMES);
}

/* Prepares to place the frames. The outermost ones may be C functions that C code has called. */
static __always_inline enum ruby_step ruby_end_frames(struct ruby_loop *loop, enum stack_end end)
{
	struct ruby_scratch *scratch = loop->scratch;
	__s32 surplus = (__s32)(scratch->tagged_calls - scratch->framed_calls);

	if (end == STACK_WHOLE && (!scratch->has_all_tags || surplus < -1 || surplus > 1))
		end = STACK_UNREADABLE;
	scratch->surplus_tags = end == STACK_WHOLE ? surplus : 0;
	scratch->end = end;
	scratch->tag_address = scratch->context.tag;
	if (scratch->is_in_group)
		ruby_push_boundary(loop);
	return RUBY_PLACE_FRAMES;
}

/* A frame's callers lie just above it. */
static __always_inline void ruby_read_frame(struct ruby_loop *loop)
{
	struct ruby_scratch *scratch = loop->scratch;
	__u64 at = scratch->context.frame - scratch->batch_start;

	if (at + sizeof(struct ruby_frame) > scratch->batch_size) {
		__u64 size = scratch->stack_end - scratch->context.frame;

		barrier_var(size);
		if (size > RUBY_BATCH)
			size = RUBY_BATCH;
		scratch->batch_start = scratch->context.frame;
		scratch->batch_size = size;
		scratch->failed |=
			runtime_read(loop->task, scratch->batch, size, scratch->batch_start);
		at = 0;
	}
	barrier_var(at);
	scratch->frame = *(const struct ruby_frame *)(scratch->batch + (at & (RUBY_BATCH - 8)));
}

/* Its callers' lie below it on the VM's stack, unless a block has moved them to the heap. */
static __always_inline void ruby_read_environment(struct ruby_loop *loop)
{
	struct ruby_scratch *scratch = loop->scratch;
	__u64 from = scratch->frame.environment - offsetof(struct ruby_environment, flags);

	scratch->failed |= !frame_window_read(
		loop->task, &scratch->environments, scratch->environment_words,
		sizeof(scratch->environment), from,
		from - scratch->context.stack < scratch->context.stack_words * sizeof(__u64));
}

static __always_inline enum ruby_step ruby_next_frame(struct ruby_loop *loop)
{
	struct ruby_scratch *scratch = loop->scratch;
	__u64 kind;

	if (scratch->context.frame >= scratch->stack_end)
		return ruby_end_frames(loop, STACK_WHOLE);
	if (runtime_is_full(&loop->walk->out) || scratch->steps_taken > RUBY_MAX_STEPS / 2)
		return ruby_end_frames(loop, STACK_TOO_DEEP);
	scratch->failed = 0;
	ruby_read_frame(loop);
	ruby_read_environment(loop);
	scratch->flags = scratch->environment.flags;
	if (scratch->failed || !(scratch->flags & 1))
		return ruby_end_frames(loop, STACK_UNREADABLE);
	scratch->context.frame += scratch->process.layout.frame_size;

	/* Ruby's backtraces leave these out too. The last is an extension being initialised. */
	kind = scratch->flags & RUBY_FRAME_KIND;
	if (kind == RUBY_FRAME_DUMMY || kind == RUBY_FRAME_C_BLOCK ||
	    (kind == RUBY_FRAME_TOP && !scratch->frame.pc))
		return RUBY_NEXT_FRAME;
	scratch->is_in_eval = scratch->nesting = 0;
	return RUBY_FIND_METHOD;
}

static __always_inline enum ruby_step ruby_end_frame(struct ruby_loop *loop)
{
	struct ruby_scratch *scratch = loop->scratch;

	runtime_push(&loop->walk->out, scratch->code, scratch->frame.pc);
	scratch->is_in_group = !(scratch->flags & RUBY_FRAME_FINISH);
	if (!scratch->is_in_group) {
		ruby_push_boundary(loop);
		scratch->framed_calls++;
	}
	return RUBY_NEXT_FRAME;
}

/*
 * Each definition of a method has a serial number, and keeps its own and its blocks' instructions
 * alive. So that number and their address are an id that never comes to mean another function, and
 * there is no need to read the names. Any other code is identified by a hash of its description.
 */
static __always_inline enum ruby_step ruby_identify(struct ruby_loop *loop)
{
	struct ruby_scratch *scratch = loop->scratch;
	struct runtime_piece *pieces = loop->walk->describer.pieces;
	const struct ruby_definition *definition = &scratch->definition;
	__u64 code = runtime_mix(loop->walk->pid, scratch->frame.instructions);

	scratch->code = runtime_mix(runtime_mix(runtime_mix(code, scratch->owner), definition->id),
				    definition->serial);
	if (scratch->has_lasting_id && describer_knows(&loop->walk->describer, scratch->code)) {
		scratch->code = loop->walk->describer.id;
		return ruby_end_frame(loop);
	}
	for (int part = 0; part < RUBY_PART_COUNT; part++)
		pieces[part].event = (struct event_runtime_piece){ .width = 1 };
	pieces[RUBY_HEAD].event.size = sizeof(struct ruby_head);
	scratch->head = (struct ruby_head){ 0 };
	scratch->unsent.size = 0;
	/* Ruby names a method from define_method for its block, and gives it no class. */
	if ((definition->type & RUBY_METHOD_TYPE) == RUBY_METHOD_BLOCK)
		scratch->owner = 0;
	return RUBY_FIND_CLASS;
}

/* Returns the internal type of what may be a method's entry. */
static __always_inline __u64 ruby_read_method(struct ruby_loop *loop, __u64 value)
{
	struct ruby_scratch *scratch = loop->scratch;
	__u64 type = ruby_flags(loop, value) & RUBY_INTERNAL_MASK;

	if (type == RUBY_METHOD_ENTRY) {
		scratch->method_owner = scratch->object.method.owner;
		ruby_read(loop, &scratch->definition, scratch->object.method.definition);
		scratch->method = scratch->failed ? RUBY_NO_METHOD : value;
	}
	return type;
}

/* A block's method is in one of the environments around it. */
static __always_inline enum ruby_step ruby_find_method(struct ruby_loop *loop)
{
	struct ruby_scratch *scratch = loop->scratch;
	struct ruby_environment *environment = &scratch->environment;
	__u64 type = RUBY_METHOD_ENTRY;

	/* A block has its method's entry, and a recursive call its caller's. */
	if (environment->method != scratch->method)
		type = ruby_read_method(loop, environment->method);
	scratch->is_in_eval |= (environment->flags & RUBY_FRAME_KIND) == RUBY_FRAME_EVAL;
	if (type == RUBY_METHOD_ENTRY) {
		scratch->owner = scratch->method_owner;
		scratch->has_lasting_id = !scratch->is_in_eval && !scratch->failed;
		return RUBY_IDENTIFY;
	}
	if (scratch->nesting++ < RUBY_MAX_NESTING) {
		/* Once $~ or $_ is set, the object that holds those has the method. */
		if (type == RUBY_SPECIAL_VARIABLES) {
			environment->method = scratch->object.klass;
			return RUBY_FIND_METHOD;
		}
		if (!(environment->flags & RUBY_ENV_OUTERMOST)) {
			ruby_read(loop, environment,
				  (environment->outer & ~3ULL) -
					  offsetof(struct ruby_environment, flags));
			return RUBY_FIND_METHOD;
		}
	}
	scratch->definition = (struct ruby_definition){ 0 };
	scratch->method = RUBY_NO_METHOD;
	scratch->owner = scratch->has_lasting_id = 0;
	return RUBY_IDENTIFY;
}

/* Goes on by one boundary or one tag. */
static __always_inline enum ruby_step ruby_place_frames(struct ruby_loop *loop)
{
	struct ruby_scratch *scratch = loop->scratch;
	struct runtime_frames *out = &loop->walk->out;
	struct runtime_frame *frame = &out->frames[scratch->placed % RUNTIME_MAX_FRAMES];
	__u64 place = scratch->tag_address;

	if (scratch->placed >= out->stack.frame_count) {
		out->stack.end = scratch->end;
		return RUBY_OVER;
	}
	if (scratch->surplus_tags < 0) {
		scratch->surplus_tags++;
		frame->code = RUNTIME_LAST_BOUNDARY;
		place = 0;
	} else if (!place) {
		place = scratch->outermost_tag;
	} else if (!ruby_pop_tag(loop)) {
		return RUBY_PLACE_FRAMES;
	} else if (scratch->surplus_tags) {
		scratch->surplus_tags--;
		return RUBY_PLACE_FRAMES;
	}
	scratch->placed = frame->place;
	frame->place = place;
	return RUBY_PLACE_FRAMES;
}

/* The steps that every frame takes follow each other in one turn of the loop. */
static __always_inline enum ruby_step ruby_take_frame(struct ruby_loop *loop, enum ruby_step step)
{
	if (step == RUBY_NEXT_FRAME)
		step = ruby_next_frame(loop);
	if (step == RUBY_FIND_METHOD)
		step = ruby_find_method(loop);
	return step == RUBY_IDENTIFY ? ruby_identify(loop) : step;
}

static __always_inline enum ruby_step ruby_take_step(struct ruby_loop *loop)
{
	switch (loop->scratch->step) {
	case RUBY_COUNT_TAG:
		return ruby_count_tag(loop);
	case RUBY_NEXT_FRAME:
	case RUBY_FIND_METHOD:
		return ruby_take_frame(loop, loop->scratch->step);
	case RUBY_FIND_CLASS:
		return ruby_find_class(loop);
	case RUBY_NEXT_VARIABLE:
		return ruby_next_variable(loop);
	case RUBY_READ_CLASS:
		return ruby_read_class(loop);
	case RUBY_READ_CODE:
		return ruby_read_code(loop);
	case RUBY_FIND_FILE:
		return ruby_find_file(loop);
	case RUBY_READ_FILE:
		ruby_read_text(loop, RUBY_FILE, loop->scratch->body.path);
		return RUBY_READ_LINES;
	case RUBY_READ_LINES:
		ruby_read_lines(loop);
		return RUBY_READ_LABEL;
	case RUBY_READ_LABEL:
		ruby_read_text(loop, RUBY_LABEL, loop->scratch->body.label);
		return RUBY_DESCRIBE;
	case RUBY_DESCRIBE:
		return ruby_describe(loop);
	case RUBY_SEND_LINES:
		return ruby_send_lines(loop);
	case RUBY_END_FRAME:
		return ruby_end_frame(loop);
	case RUBY_PLACE_FRAMES:
		return ruby_place_frames(loop);
	default:
		return RUBY_OVER;
	}
}

static long ruby_step(__u32 index, struct ruby_loop *loop)
{
	loop->scratch->step = ruby_take_step(loop);
	loop->scratch->steps_taken++;
	return loop->scratch->step == RUBY_OVER ? 1 : 0;
}

static __always_inline void ruby_walk(struct ruby_scratch *scratch, struct runtime_walk *walk,
				      struct task_struct *task)
{
	struct ruby_context *context = &scratch->context;
	struct ruby_loop loop = { scratch, walk, task };
	__u64 variable;

	scratch->process = walk->process.ruby;
	variable = thread_local_address(task, &scratch->process.context, walk->thread_pointer,
					&scratch->word);
	scratch->failed = 0;
	ruby_read(&loop, context, ruby_word(&loop, variable));
	scratch->stack_end = context->stack + context->stack_words * sizeof(__u64);
	/* It is not one of Ruby's threads, or it has no frames yet or any more. */
	if (scratch->failed || !context->tag || context->frame < context->stack ||
	    context->frame >= scratch->stack_end)
		return;
	if (scratch->process.uses_glibc_jumps)
		scratch->pointer_guard =
			ruby_word(&loop, walk->thread_pointer + GLIBC_POINTER_GUARD);
	scratch->tag_address = context->tag;
	scratch->tagged_calls = scratch->framed_calls = 0;
	scratch->placed = RUNTIME_MAX_FRAMES;
	scratch->steps_taken = scratch->is_in_group = 0;
	scratch->method = RUBY_NO_METHOD;
	scratch->batch_start = context->frame;
	scratch->batch_size = scratch->environments.size = 0;
	scratch->step = RUBY_COUNT_TAG;
	walk->out.stack.end = STACK_UNREADABLE; /* until the walk ends otherwise */
	bpf_loop(RUBY_MAX_STEPS, ruby_step, &loop, 0);
}
