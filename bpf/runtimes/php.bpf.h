/* Walks a thread's PHP frames: the chain of zend_execute_data. */
#pragma once

#include "bpf/runtimes/describe.bpf.h"
#include "bpf/runtimes/frame_window.bpf.h"
#include "bpf/runtimes/read_cache.bpf.h"
#include "bpf/runtimes/thread_local.bpf.h"

#define PHP_MAX_STEPS (3 * RUNTIME_MAX_FRAMES) /* some steps push no frame */
#define PHP_MAX_DELEGATORS 256
#define PHP_KNOWN_TEXTS 16
#define PHP_KNOWN_LINES 256
#define PHP_MAX_STACK (64 << 20)

/* What all versions of PHP 8 have in common. */
#define PHP_GLOBALS_BAILOUT 416
#define PHP_CLASS_NAME 8
#define PHP_GENERATOR_FRAME 56
#define PHP_GENERATOR_DELEGATE 152 /* node.parent: the generator that it yields from */
#define PHP_GENERATOR_MAX_SIZE 320
#define PHP_INSTRUCTION_SIZE 32
#define PHP_INSTRUCTION_LINE 24
#define PHP_BUILT_IN 1
#define PHP_LAST_TYPE 4
#define PHP_IMMUTABLE 0x80   /* a function's flag: it is in opcache's shared memory */
#define PHP_CALL_TOP 0x20000 /* a frame's flag: it was called from C */
#define PHP_TYPE_MASK 0xf
#define PHP_TYPE_STRING 6

struct php_frame {
	__u64 instruction, call, result, function, object;
	__u32 flags, argument_count;
	__u64 previous;
};

struct php_function {
	__u32 type : 8, : 24;
	__u32 flags;
	__u64 name, class;
};

/* What only a function in PHP has. */
struct php_code {
	__u64 instructions, file;
	__u64 lines; /* the first, and in the high half the last */
	__u64 count; /* of the instructions */
};

struct php_string {
	__u32 references, type;
	__u64 hash, length; /* a hash of 0 has not been worked out */
};

struct php_scratch {
	struct php_layout layout;
	__u64 next;
	__u64 last; /* the frame that was pushed last */
	/* The frames of generators that wait in `yield from`, outermost first. */
	__u64 delegators[PHP_MAX_DELEGATORS];
	__u64 delegator_count;
	/* the next to look at, while those are being listed */
	__u64 generator;
	__u64 live_instruction; /* from a register; only of use to the innermost frame */
	__u64 word;
	__u64 seed;
	__u64 fingerprint; /* 0 once it is found that there can be none */
	struct php_string string;
	union {
		struct php_frame frame;
		__u64 frame_words[FRAME_WINDOW_FRAME / sizeof(__u64)];
	};
	struct php_function function;
	struct php_code code;
	struct frame_window window;
	/* Of files and classes. For one walk, during which its frames keep those alive. */
	struct php_text {
		__u64 address, hash;
	} texts[PHP_KNOWN_TEXTS];

	/* By a hash of the function's id and the instruction. */
	struct php_line {
		__u32 tag, line;
	} lines[PHP_KNOWN_LINES];
	struct read_cache cache;
};

struct php_loop {
	struct php_scratch *scratch;
	struct runtime_walk *walk;
	struct task_struct *task;
};

/* 0 if it cannot be read. */
static __always_inline __u64 php_word(struct php_loop *loop, __u64 from)
{
	runtime_read(loop->task, &loop->scratch->word, sizeof(__u64), from);
	return loop->scratch->word;
}

/* The hash that PHP keeps of a name, or 0. */
static __always_inline __u64 php_string_hash(struct php_loop *loop, __u64 address)
{
	struct read_cache *cache = &loop->scratch->cache;

	if (!read_cache_fetch(loop->task, cache, address + offsetof(struct php_string, hash),
			      sizeof(__u64)))
		return 0;
	return *(const __u64 *)read_cache_object(cache);
}

static __always_inline void php_add_hash(struct php_scratch *scratch, __u64 hash)
{
	scratch->fingerprint =
		scratch->fingerprint && hash ? runtime_mix(scratch->fingerprint, hash) | 1 : 0;
}

static __always_inline void php_add_text(struct php_loop *loop, __u64 address, const bool is_class)
{
	struct php_text *text = &loop->scratch->texts[runtime_mix(0, address) % PHP_KNOWN_TEXTS];

	if (text->address != address) {
		text->address = address;
		text->hash = php_string_hash(
			loop, is_class ? php_word(loop, address + PHP_CLASS_NAME) : address);
	}
	php_add_hash(loop->scratch, text->hash);
}

/* A hash of where the function keeps its parts. */
static __always_inline __u64 php_seed(const struct php_scratch *scratch, __u64 pid)
{
	__u64 hash = runtime_mix(pid << 32 | scratch->code.count, scratch->code.instructions);

	hash = runtime_mix(runtime_mix(hash, scratch->code.lines), scratch->code.file);
	return runtime_mix(runtime_mix(hash, scratch->function.name), scratch->function.class) | 1;
}

/* Memory outside opcache is used again by each request, so there the names themselves count. */
static __always_inline void php_add_names(struct php_loop *loop)
{
	struct php_scratch *scratch = loop->scratch;

	if (scratch->function.name)
		php_add_hash(scratch, php_string_hash(loop, scratch->function.name));
	if (scratch->function.class)
		php_add_text(loop, scratch->function.class, true);
	if (scratch->code.file)
		php_add_text(loop, scratch->code.file, false);
}

/* `is_there` is whether the function has such a part. */
static __always_inline bool php_read_part(struct php_loop *loop, enum php_part part, __u64 address,
					  bool is_there)
{
	struct runtime_piece *piece = &loop->walk->describer.pieces[part];
	struct php_string *string = &loop->scratch->string;

	piece->event.offset = piece->event.size = piece->event.cut = 0;
	piece->event.width = 1;
	if (!is_there)
		return true;
	runtime_read(loop->task, string, sizeof(*string), address);
	return (string->type & PHP_TYPE_MASK) == PHP_TYPE_STRING &&
	       describer_read(loop->task, piece, address + sizeof(*string), string->length);
}

/* The id of the function that is in the scratch. */
static __always_inline __u64 php_identify(struct php_loop *loop)
{
	struct php_scratch *scratch = loop->scratch;
	const struct php_function *function = &scratch->function;
	struct describer *describer = &loop->walk->describer;
	__u64 file;

	scratch->seed = scratch->fingerprint = php_seed(scratch, loop->walk->pid);
	if (!(function->flags & PHP_IMMUTABLE))
		php_add_names(loop);
	if (scratch->fingerprint && describer_knows(describer, scratch->fingerprint))
		return describer->id;

	file = scratch->code.file;
	describer->first_line = scratch->code.lines;
	if (!php_read_part(loop, PHP_FILE, file, file) ||
	    !php_read_part(loop, PHP_NAME, function->name, function->name) ||
	    !php_read_part(loop, PHP_CLASS, php_word(loop, function->class + PHP_CLASS_NAME),
			   function->class))
		return RUNTIME_UNNAMED;
	if (scratch->fingerprint)
		describer_send_all(describer, PHP_PART_COUNT);
	else
		describer_identify(describer, scratch->seed, PHP_PART_COUNT);
	return describer->id;
}

/* Of the frame in the scratch, or 0. One that has yet to save its instruction has any old value. */
static __always_inline __u32 php_line(struct php_loop *loop, __u64 id)
{
	struct php_scratch *scratch = loop->scratch;
	__u64 start = scratch->code.instructions;
	__u64 size = scratch->code.count * PHP_INSTRUCTION_SIZE;
	__u64 at = scratch->live_instruction - start, key;
	struct php_line *known;

	if (at >= size)
		at = scratch->frame.instruction - start;
	if (at >= size || at % PHP_INSTRUCTION_SIZE || id == RUNTIME_UNNAMED)
		return 0;
	key = runtime_mix(id + loop->walk->describer.era, at);
	known = &scratch->lines[key % PHP_KNOWN_LINES];
	if (known->tag != key >> 32 || !known->line)
		*known = (struct php_line){ key >> 32,
					    php_word(loop, start + at + PHP_INSTRUCTION_LINE) };
	return known->line;
}

static __always_inline bool php_read_function(struct php_loop *loop, __u64 address)
{
	struct php_scratch *scratch = loop->scratch;
	const struct php_layout *layout = &scratch->layout;

	if (read_cache_fetch(loop->task, &scratch->cache, address,
			     layout->code_lines + sizeof(__u64))) {
		const __u8 *bytes = read_cache_object(&scratch->cache);

		scratch->function = *(const struct php_function *)bytes;
		scratch->code = (struct php_code){
			.instructions = *(const __u64 *)(bytes + layout->code_instructions),
			.file = *(const __u64 *)(bytes + layout->code_file),
			.lines = *(const __u64 *)(bytes + layout->code_lines),
			.count = *(const __u32 *)(bytes + layout->code_count),
		};
	} else {
		/* A built-in function is shorter, and may be the last thing in its mapping. */
		runtime_read(loop->task, &scratch->function, sizeof(scratch->function), address);
		if (scratch->function.type != PHP_BUILT_IN)
			return false;
	}
	if (scratch->function.type == PHP_BUILT_IN) {
		scratch->function.flags = 0;
		scratch->code = (struct php_code){ 0 };
	}
	return scratch->function.type && scratch->function.type <= PHP_LAST_TYPE;
}

/* One frame with no function stands for all that wait in `yield from`. The outermost holds it. */
static __always_inline bool php_is_placeholder(const struct php_frame *frame, __u64 address)
{
	return address - frame->object < PHP_GENERATOR_MAX_SIZE;
}

/* Takes one step towards the generator that runs. Non-zero if the walk cannot go on. */
static __always_inline long php_list_delegator(struct php_loop *loop)
{
	struct php_scratch *scratch = loop->scratch;
	__u64 frame = php_word(loop, scratch->generator + PHP_GENERATOR_FRAME);
	__u64 count = scratch->delegator_count;

	scratch->generator = php_word(loop, scratch->generator + PHP_GENERATOR_DELEGATE);
	if (frame == scratch->last)
		scratch->generator = 0;
	if (!scratch->generator)
		return 0;
	if (count >= PHP_MAX_DELEGATORS) {
		loop->walk->out.stack.end = STACK_TOO_DEEP;
		return 1;
	}
	scratch->delegators[count] = frame;
	scratch->delegator_count = count + 1;
	return 0;
}

static __always_inline bool php_ends_in_evaluator_call(const struct runtime_frames *out)
{
	__u64 last = out->stack.frame_count - 1;

	return out->stack.frame_count &&
	       out->frames[last % RUNTIME_MAX_FRAMES].code == RUNTIME_EVALUATOR_CALL;
}

/* Non-zero once the walk is over. */
static long php_step(__u32 index, struct php_loop *loop)
{
	struct php_scratch *scratch = loop->scratch;
	struct runtime_frames *out = &loop->walk->out;
	bool is_delegator = scratch->delegator_count;
	__u64 id, address = scratch->next;

	if (scratch->generator)
		return php_list_delegator(loop);
	if (is_delegator) {
		address = scratch->delegators[--scratch->delegator_count % PHP_MAX_DELEGATORS];
	} else if (!address) {
		out->stack.end = STACK_WHOLE;
		return 1;
	}
	if (runtime_is_full(out)) {
		out->stack.end = STACK_TOO_DEEP;
		return 1;
	}
	if (!frame_window_read(loop->task, &scratch->window, scratch->frame_words,
			       sizeof(scratch->frame), address, true))
		return 1;
	if (!is_delegator)
		scratch->next = scratch->frame.previous;
	if (!scratch->frame.function) {
		if (php_is_placeholder(&scratch->frame, address))
			scratch->generator = scratch->frame.object;
		return 0;
	}
	if (!php_read_function(loop, scratch->frame.function))
		return 1;
	/* A fiber starts with such a frame. Those beyond it are on another native stack. */
	if (scratch->function.type == PHP_BUILT_IN && !scratch->function.name) {
		if (out->stack.frame_count)
			scratch->next = 0;
		return 0;
	}
	id = php_identify(loop);
	/* Every generator is flagged as called from C, but these share one call. */
	if (is_delegator && php_ends_in_evaluator_call(out))
		out->stack.frame_count--;
	runtime_push(out, id, php_line(loop, id));
	scratch->last = address;
	scratch->live_instruction = 0;
	if (scratch->function.type != PHP_BUILT_IN && scratch->frame.flags & PHP_CALL_TOP)
		runtime_push(out, RUNTIME_EVALUATOR_CALL, 0);
	return 0;
}

/* The thread's executor globals, or an address near 0. */
static __always_inline __u64 php_globals(struct php_loop *loop, const struct php_process *process)
{
	struct runtime_walk *walk = loop->walk;
	__u64 address;

	if (process->is_thread_safe) {
		address = php_word(loop, thread_local_address(loop->task, &process->resources,
							      walk->thread_pointer,
							      &loop->scratch->word));
		return address + php_word(loop, process->globals);
	}
	/* A library may have threads of its own. PHP's has a jump buffer on its stack. */
	address = php_word(loop, process->globals + PHP_GLOBALS_BAILOUT);
	return address - walk->registers.value[UNWIND_REG_SP] < PHP_MAX_STACK ? process->globals
									      : 0;
}

static __always_inline void php_walk(struct php_scratch *scratch, struct runtime_walk *walk,
				     struct task_struct *task)
{
	const struct php_process *process = &walk->process.php;
	struct php_loop loop = { scratch, walk, task };
	__u64 number = process->instruction_register;

	scratch->layout = process->layout;
	scratch->next =
		php_word(&loop, php_globals(&loop, process) + process->layout.globals_frame);
	if (!scratch->next)
		return;
	scratch->live_instruction = walk->registers.value[number % UNWIND_REG_PC];
	if (!number)
		scratch->live_instruction = 0;
	scratch->last = scratch->generator = scratch->delegator_count = 0;
	scratch->window.size = 0;
	read_cache_begin_walk(&scratch->cache);
	__builtin_memset(scratch->texts, 0, sizeof(scratch->texts));
	walk->out.stack.end = STACK_UNREADABLE; /* until the walk ends otherwise */
	bpf_loop(PHP_MAX_STEPS, php_step, &loop, 0);
	/* The frames since the last call of the evaluator are run by the next one out. */
	if (walk->out.stack.end != STACK_WHOLE && !php_ends_in_evaluator_call(&walk->out))
		runtime_push(&walk->out, RUNTIME_EVALUATOR_CALL, 0);
}
