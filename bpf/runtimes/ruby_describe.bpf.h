/* The steps of Ruby's walker that describe a function which user space has not heard of lately. */
#pragma once

#include "bpf/runtimes/ruby_objects.bpf.h"

#define RUBY_MAX_VARIABLES 64
#define RUBY_MAX_CLASS_NAME (RUNTIME_PIECE - sizeof(struct ruby_head))
/* Of an ID. These bits are 0 unless its name starts with @, $ or a capital. */
#define RUBY_ID_SCOPE 0xe

/* For RUBY_CLASS_TABLE. */
#define RUBY_CLASS_EXTENSION 24
#define RUBY_EXTENSION_TABLE 8
#define RUBY_TABLE_BOUND 40
#define RUBY_TABLE_ENTRIES 48
#define RUBY_TABLE_ENTRY_SIZE 24
#define RUBY_TABLE_ENTRY_KEY 8
#define RUBY_TABLE_ENTRY_VALUE 16

/* For RUBY_CLASS_SHAPE. */
#define RUBY_CLASS_VARIABLES 32
#define RUBY_SHAPE_OF(flags) ((flags) >> 32)
#define RUBY_SHAPE_ADDS_VARIABLE 1

/*
 * Looks for the name of `owner`, or if that is a singleton class, for the class that it belongs to.
 * Either goes to `class_name`.
 */
static __always_inline enum ruby_step ruby_find_class(struct ruby_loop *loop)
{
	struct ruby_scratch *scratch = loop->scratch;
	const struct ruby_layout *layout = &scratch->process.layout;
	__u64 owner = scratch->owner, flags = ruby_flags(loop, owner), table;
	__u64 type = flags & RUBY_TYPE_MASK;

	scratch->class_name = 0;
	if (type != RUBY_T_CLASS && type != RUBY_T_MODULE)
		return RUBY_READ_CODE;
	scratch->wants_class = type == RUBY_T_CLASS && flags & layout->singleton_flag;
	if (layout->class_form == RUBY_CLASS_FIELDS) {
		scratch->class_name =
			ruby_word(loop, owner + (scratch->wants_class ? layout->class_attached
								      : layout->class_name));
		return RUBY_READ_CLASS;
	}
	if (layout->class_form == RUBY_CLASS_SHAPE) {
		scratch->variables = ruby_word(loop, owner + RUBY_CLASS_VARIABLES);
		scratch->shapes = ruby_word(loop, ruby_word(loop, scratch->process.vm) +
							  scratch->process.vm_shapes);
		scratch->shape = RUBY_SHAPE_OF(flags);
		scratch->variables_left = RUBY_MAX_VARIABLES;
		return RUBY_NEXT_VARIABLE;
	}
	table = ruby_word(loop,
			  ruby_word(loop, owner + RUBY_CLASS_EXTENSION) + RUBY_EXTENSION_TABLE);
	if (!table)
		return RUBY_READ_CODE;
	scratch->variables = ruby_word(loop, table + RUBY_TABLE_ENTRIES);
	table = ruby_word(loop, table + RUBY_TABLE_BOUND);
	scratch->variables_left = table < RUBY_MAX_VARIABLES ? table : RUBY_MAX_VARIABLES;
	return RUBY_NEXT_VARIABLE;
}

/*
 * Before 3.3, those are in the variables __classpath__ and __attached__, whose IDs are not known.
 * Only C code can make a variable without an @, so the oldest such one of the right type is taken.
 * The search goes from the newest to the oldest.
 */
static __always_inline enum ruby_step ruby_next_variable(struct ruby_loop *loop)
{
	struct ruby_scratch *scratch = loop->scratch;
	struct ruby_shape *shape = &scratch->shape_bytes;
	__u64 id, at, type;

	if (!scratch->variables_left--)
		return RUBY_READ_CLASS;
	if (scratch->process.layout.class_form == RUBY_CLASS_TABLE) {
		at = scratch->variables + (__u64)scratch->variables_left * RUBY_TABLE_ENTRY_SIZE;
		id = ruby_word(loop, at + RUBY_TABLE_ENTRY_KEY);
		at += RUBY_TABLE_ENTRY_VALUE;
	} else {
		ruby_read(loop, shape, scratch->shapes + scratch->shape * sizeof(*shape));
		if (!shape->variable_count)
			return RUBY_READ_CLASS;
		scratch->shape = shape->parent;
		id = shape->type == RUBY_SHAPE_ADDS_VARIABLE ? shape->id : RUBY_ID_SCOPE;
		at = scratch->variables + (shape->variable_count - 1) * sizeof(__u64);
	}
	if (id & RUBY_ID_SCOPE)
		return RUBY_NEXT_VARIABLE;
	at = ruby_word(loop, at);
	type = ruby_flags(loop, at) & RUBY_TYPE_MASK;
	if (scratch->wants_class ? type == RUBY_T_CLASS || type == RUBY_T_MODULE
				 : type == RUBY_T_STRING)
		scratch->class_name = at;
	return RUBY_NEXT_VARIABLE;
}

static __always_inline enum ruby_step ruby_read_class(struct ruby_loop *loop)
{
	struct ruby_scratch *scratch = loop->scratch;
	struct runtime_piece *piece = &loop->walk->describer.pieces[RUBY_HEAD];
	struct ruby_range text;

	if (scratch->wants_class) {
		/* Ruby gives no class for a method of a singleton class's own singleton class. */
		scratch->owner = scratch->head.is_singleton++ ? 0 : scratch->class_name;
		return RUBY_FIND_CLASS;
	}
	if (!ruby_flags(loop, scratch->class_name))
		return RUBY_READ_CODE;
	text = ruby_text(loop, scratch->class_name);
	barrier_var(text.size);
	if (text.size > RUBY_MAX_CLASS_NAME)
		return RUBY_READ_CODE;
	scratch->failed |= runtime_read(loop->task, piece->bytes + sizeof(struct ruby_head),
					text.size, text.from);
	piece->event.size += text.size;
	return RUBY_READ_CODE;
}

/* Fills in the first piece of the lines, or the next. */
static __always_inline void ruby_read_lines(struct ruby_loop *loop)
{
	struct ruby_scratch *scratch = loop->scratch;
	struct runtime_piece *piece = &loop->walk->describer.pieces[RUBY_LINES];

	piece->event.offset += piece->event.size;
	scratch->failed |=
		!describer_read(loop->task, piece, scratch->unsent.from, scratch->unsent.size);
	scratch->unsent.from += piece->event.size;
	scratch->unsent.size -= piece->event.size;
	if (!scratch->unsent.size) {
		scratch->unsent = scratch->unsent_next;
		scratch->unsent_next.size = 0;
	}
}

static __always_inline __u64 ruby_index_size(__u64 words)
{
	if (words < RUBY_INDEX_DIRECT)
		return (words + RUBY_INDEX_PER_WORD - 1) / RUBY_INDEX_PER_WORD * sizeof(__u64);
	return RUBY_INDEX_DIRECT / RUBY_INDEX_PER_WORD * sizeof(__u64) +
	       (words - RUBY_INDEX_DIRECT + RUBY_BLOCK_BITS - 1) / RUBY_BLOCK_BITS *
		       sizeof(struct ruby_index_block);
}

static __always_inline enum ruby_step ruby_read_code(struct ruby_loop *loop)
{
	struct ruby_scratch *scratch = loop->scratch;
	const struct ruby_layout *layout = &scratch->process.layout;
	const struct ruby_line_table *lines = &scratch->lines;
	struct ruby_body *body = &scratch->body;
	__u64 address;

	if ((scratch->flags & RUBY_FRAME_KIND) == RUBY_FRAME_C_METHOD) {
		*body = (struct ruby_body){ .label = ruby_name_of(loop, scratch->definition.id) };
		return RUBY_READ_LABEL;
	}
	ruby_read(loop, &scratch->object, scratch->frame.instructions);
	scratch->failed |= (scratch->object.flags & RUBY_INTERNAL_MASK) ^ RUBY_INSTRUCTIONS;
	address = scratch->object.body;
	ruby_read(loop, body, address);
	ruby_read(loop, &scratch->lines, address + layout->body_lines);
	scratch->head.start = body->start;
	scratch->head.word_count = body->word_count;
	scratch->head.entry_count = lines->entry_count;
	scratch->unsent =
		(struct ruby_range){ lines->entries, (__u64)lines->entry_count * RUBY_ENTRY_SIZE };
	scratch->unsent_next = (struct ruby_range){
		lines->index, lines->entry_count > 1 ? ruby_index_size(body->word_count) : 0
	};
	return RUBY_FIND_FILE;
}

static __always_inline void ruby_read_text(struct ruby_loop *loop, enum ruby_part part,
					   __u64 string)
{
	struct ruby_range text = ruby_text(loop, string);

	loop->scratch->failed |= !describer_read(loop->task, &loop->walk->describer.pieces[part],
						 text.from, text.size);
}

/* The path is a string, or a pair of it and the absolute path, which may be nil. */
static __always_inline enum ruby_step ruby_find_file(struct ruby_loop *loop)
{
	__u64 *path = &loop->scratch->body.path, pair = *path;

	if ((ruby_word(loop, pair) & RUBY_TYPE_MASK) == RUBY_T_ARRAY) {
		*path = ruby_item(loop, pair, 1);
		if (*path < RUBY_LOWEST_OBJECT)
			*path = ruby_item(loop, pair, 0);
	}
	return RUBY_READ_FILE;
}

static __always_inline enum ruby_step ruby_describe(struct ruby_loop *loop)
{
	struct ruby_scratch *scratch = loop->scratch;
	struct describer *describer = &loop->walk->describer;

	if (scratch->failed) {
		scratch->code = RUNTIME_UNNAMED;
		return RUBY_END_FRAME;
	}
	*(struct ruby_head *)describer->pieces[RUBY_HEAD].bytes = scratch->head;
	describer->first_line =
		scratch->body.first_line >> (scratch->process.layout.first_line_shift & 1);
	if (!scratch->has_lasting_id) {
		describer->id = runtime_mix(scratch->code, describer->first_line);
		for (int part = 0; part < RUBY_PART_COUNT; part++)
			describer_hash(describer, &describer->pieces[part]);
		scratch->code = describer->id;
	}
	if (describer_knows(describer, scratch->code) ||
	    !describer_send_all(describer, RUBY_PART_COUNT))
		scratch->unsent.size = 0;
	scratch->code = describer->id;
	return RUBY_SEND_LINES;
}

static __always_inline enum ruby_step ruby_send_lines(struct ruby_loop *loop)
{
	struct describer *describer = &loop->walk->describer;
	struct runtime_piece *piece = &describer->pieces[RUBY_LINES];

	if (!loop->scratch->unsent.size || piece->event.offset >= RUBY_MAX_PIECES * RUNTIME_PIECE)
		return RUBY_END_FRAME;
	ruby_read_lines(loop);
	return !loop->scratch->failed && describer_send(describer, piece, RUBY_LINES)
		       ? RUBY_SEND_LINES
		       : RUBY_END_FRAME;
}
