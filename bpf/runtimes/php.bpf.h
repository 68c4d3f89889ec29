/* Walks a thread's PHP frames: the chain of zend_execute_data. */
#pragma once

#include "bpf/runtimes/describe.bpf.h"
#include "bpf/runtimes/frame_window.bpf.h"
#include "bpf/runtimes/read_cache.bpf.h"
#include "bpf/runtimes/thread_local.bpf.h"

#define PHP_MAX_STEPS (2 * RUNTIME_MAX_FRAMES) /* some frames are no function's */
#define PHP_KNOWN_TEXTS 16
#define PHP_KNOWN_LINES 256
#define PHP_MAX_STACK (64 << 20)

/* What all versions of PHP 8 have in common. */
#define PHP_GLOBALS_BAILOUT 416
#define PHP_CLASS_NAME 8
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

/* Non-zero once the walk is over. */
static long php_step(__u32 index, struct php_loop *loop)
{
	struct php_scratch *scratch = loop->scratch;
	struct runtime_frames *out = &loop->walk->out;
	__u64 id;

	if (!scratch->next) {
		out->stack.end = STACK_WHOLE;
		return 1;
	}
	if (runtime_is_full(out)) {
		out->stack.end = STACK_TOO_DEEP;
		return 1;
	}
	if (!frame_window_read(loop->task, &scratch->window, scratch->frame_words,
			       sizeof(scratch->frame), scratch->next, true))
		return 1;
	scratch->next = scratch->frame.previous;
	if (!scratch->frame.function)
		return 0;
	if (!php_read_function(loop, scratch->frame.function))
		return 1;
	/* A fiber starts with such a frame. Those beyond it are on another native stack. */
	if (scratch->function.type == PHP_BUILT_IN && !scratch->function.name) {
		if (out->stack.frame_count)
			scratch->next = 0;
		return 0;
	}
	id = php_identify(loop);
	runtime_push(out, id, php_line(loop, id));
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
	scratch->window.size = 0;
	read_cache_begin_walk(&scratch->cache);
	__builtin_memset(scratch->texts, 0, sizeof(scratch->texts));
	walk->out.stack.end = STACK_UNREADABLE; /* until the walk ends otherwise */
	bpf_loop(PHP_MAX_STEPS, php_step, &loop, 0);
	/* The frames since the last call of the evaluator are run by the next one out. */
	number = walk->out.stack.frame_count - 1;
	if (walk->out.stack.end != STACK_WHOLE &&
	    walk->out.frames[number % RUNTIME_MAX_FRAMES].code != RUNTIME_EVALUATOR_CALL)
		runtime_push(&walk->out, RUNTIME_EVALUATOR_CALL, 0);
}
