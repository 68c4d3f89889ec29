/*
 * Identifies and describes what a Java frame runs.
 *
 * A method is identified by its addresses together with the heads of its own name and its class's.
 * A head has a random number, the length and the first 58 bytes, so a method that takes the memory
 * of an unloaded one is told from it.
 *
 * A pc in compiled code is a "site". It is identified by the compilation's number, which a JVM
 * never uses twice, and is described as the list of methods that are inlined there. So the
 * nmethod's tables are only searched when the site is new.
 */
#pragma once

#include "bpf/runtimes/hotspot/state.bpf.h"

#define HOTSPOT_SYMBOL_LENGTH 4
#define HOTSPOT_SYMBOL_TEXT 6
#define HOTSPOT_SYMBOL_REFERENCES 0xffff0000ULL
#define HOTSPOT_HAS_LINES 1
#define HOTSPOT_PC_RECORD_SIZE 16
#define HOTSPOT_STUB_NAME_SIZE 48

#define hotspot_const(loop, type, field) \
	hotspot_get(type, (loop)->scratch->const_bytes, hotspot_offset(loop, field))
#define hotspot_pool(loop, type, field) \
	hotspot_get(type, (loop)->scratch->pool_bytes, hotspot_offset(loop, field))

/* Of the head that has been read, without the bytes that follow a short symbol. */
__noinline __weak int hotspot_hash_symbol(struct hotspot_scratch *scratch)
{
	__u64 size, hash = 0;

	if (!scratch)
		return 0;
	size = HOTSPOT_SYMBOL_TEXT + (__u16)(scratch->word >> 8 * HOTSPOT_SYMBOL_LENGTH);
	scratch->word &= ~HOTSPOT_SYMBOL_REFERENCES;
	for (__u64 at = 0; at < HOTSPOT_SYMBOL_HEAD; at += sizeof(__u64)) {
		__u64 word = scratch->words[at / sizeof(__u64)];

		if (size <= at + sizeof(__u64)) {
			hash = runtime_mix(hash, word << (8 * (at + sizeof(__u64) - size) & 63));
			break;
		}
		hash = runtime_mix(hash, word);
	}
	scratch->word = hash | 1;
	return 0;
}

/* 0 if it cannot be read. A short symbol may end where its memory does. */
static __always_inline __u64 hotspot_symbol_key(struct hotspot_loop *loop, __u64 symbol)
{
	if (!hotspot_read(loop, words, symbol) && !hotspot_read(loop, word, symbol))
		return 0;
	hotspot_hash_symbol(loop->scratch);
	return loop->scratch->word;
}

static __always_inline bool hotspot_read_symbol(struct hotspot_loop *loop, enum hotspot_part part,
						__u64 symbol)
{
	return hotspot_read(loop, word, symbol) &&
	       describer_read(loop->task, &loop->walk->describer.pieces[part],
			      symbol + HOTSPOT_SYMBOL_TEXT,
			      (__u16)(loop->scratch->word >> 8 * HOTSPOT_SYMBOL_LENGTH));
}

static __always_inline __u64 hotspot_constant(struct hotspot_loop *loop, __u64 index)
{
	return hotspot_word(loop, loop->scratch->pool + hotspot_layout(loop)->pool_size +
					  index * sizeof(__u64));
}

/* The walkers share the pieces, and this one sends each part whole or cut. */
static __always_inline void hotspot_begin_description(struct describer *describer,
						      enum hotspot_description kind)
{
	describer->first_line = kind;
	for (int part = 0; part < HOTSPOT_PART_COUNT; part++)
		describer->pieces[part].event.offset = 0;
}

/* The line table follows the bytecodes. A method may lack it, and its class a file. */
static __always_inline bool hotspot_describe_method(struct hotspot_loop *loop, __u64 constant,
						    __u64 name)
{
	struct describer *describer = &loop->walk->describer;
	__u64 lines =
		hotspot_layout(loop)->const_size + hotspot_const(loop, __u16, CONST_CODE_SIZE);
	__u64 size = hotspot_const(loop, __u32, CONST_SIZE) * sizeof(__u64) - lines;

	hotspot_begin_description(describer, HOTSPOT_OF_METHOD);
	if (!hotspot_read_symbol(loop, HOTSPOT_CLASS, loop->scratch->class_name) ||
	    !hotspot_read_symbol(loop, HOTSPOT_NAME, name))
		return false;
	if (!hotspot_pool(loop, __u16, POOL_FILE))
		describer->pieces[HOTSPOT_FILE].event.size = 0;
	else if (!hotspot_read_symbol(loop, HOTSPOT_FILE,
				      hotspot_constant(loop, hotspot_pool(loop, __u16, POOL_FILE))))
		return false;
	size *= hotspot_const(loop, __u8, CONST_FLAGS) & HOTSPOT_HAS_LINES;
	describer->pieces[HOTSPOT_LINES].event.width = hotspot_layout(loop)->excluded_bytes;
	return describer_read(loop->task, &describer->pieces[HOTSPOT_LINES], constant + lines,
			      size) &&
	       describer_send_all(describer, HOTSPOT_PART_COUNT);
}

/* Neighbouring frames are often of one class, which cannot be unloaded while they run. */
static __always_inline bool hotspot_enter_class(struct hotspot_loop *loop, __u64 pool)
{
	struct hotspot_scratch *scratch = loop->scratch;

	if (pool != scratch->pool) {
		scratch->pool = pool;
		runtime_read(loop->task, scratch->pool_bytes,
			     hotspot_layout(loop)->pool_size % HOTSPOT_STRUCT_ROOM, pool);
		scratch->class_name =
			hotspot_field(loop, hotspot_pool(loop, __u64, POOL_CLASS), CLASS_NAME);
		scratch->class_key = hotspot_symbol_key(loop, scratch->class_name);
	}
	return scratch->class_key != 0;
}

/* The id of the scratch's method. */
static __always_inline __u64 hotspot_identify_method(struct hotspot_loop *loop)
{
	struct hotspot_scratch *scratch = loop->scratch;
	struct describer *describer = &loop->walk->describer;
	__u64 constant = hotspot_field(loop, scratch->method, METHOD_CONST), name, key;

	if (runtime_read(loop->task, scratch->const_bytes,
			 hotspot_layout(loop)->const_size % HOTSPOT_STRUCT_ROOM, constant) ||
	    !hotspot_enter_class(loop, hotspot_const(loop, __u64, CONST_POOL)))
		return RUNTIME_UNNAMED;
	scratch->constant = constant;
	name = hotspot_constant(loop, hotspot_const(loop, __u16, CONST_NAME));
	key = hotspot_symbol_key(loop, name);
	if (!key)
		return RUNTIME_UNNAMED;
	key = runtime_mix(runtime_mix(key, name), scratch->class_key);
	key = runtime_mix(runtime_mix(key, scratch->class_name), constant);
	key = runtime_mix(key, hotspot_const(loop, __u32, CONST_SIZE));
	if (describer_knows(describer, runtime_mix(key, scratch->vm.key)) ||
	    hotspot_describe_method(loop, constant, name))
		return describer->id;
	return RUNTIME_UNNAMED;
}

/* As that, but only once for a recursion. Also turns the bytecode pointer into an index. */
static __always_inline __u64 hotspot_enter_method(struct hotspot_loop *loop)
{
	struct hotspot_scratch *scratch = loop->scratch;

	if (scratch->method != scratch->last_method) {
		scratch->last_method = scratch->method;
		scratch->last_id = hotspot_identify_method(loop);
	}
	for (int i = 0; i < 2; i++) {
		__u64 index = scratch->bytecodes[i] - scratch->constant -
			      hotspot_layout(loop)->const_size;

		if (index < hotspot_const(loop, __u16, CONST_CODE_SIZE))
			scratch->index = index;
	}
	return scratch->last_id;
}

static __always_inline enum hotspot_task hotspot_want_method(struct hotspot_scratch *scratch,
							     __u64 method, __u32 index)
{
	scratch->method = method;
	scratch->index = index;
	scratch->bytecodes[0] = scratch->bytecodes[1] = 0;
	return HOTSPOT_ADD_METHOD;
}

/* For compiled code that has no record of the place. */
static __always_inline enum hotspot_task hotspot_want_nmethod(struct hotspot_loop *loop)
{
	return hotspot_want_method(loop->scratch, hotspot_blob(loop, __u64, NMETHOD_METHOD),
				   HOTSPOT_NO_BYTECODE);
}

/* Adds the site at that offset of the nmethod, if it has been described. */
static __always_inline bool hotspot_add_known_site(struct hotspot_loop *loop, __u32 offset)
{
	struct describer *describer = &loop->walk->describer;

	loop->scratch->site_id = runtime_mix(loop->scratch->nmethod_key, offset);
	if (!describer_knows(describer, loop->scratch->site_id))
		return false;
	runtime_push(&loop->walk->out, describer->id, 0);
	return true;
}

/* What the offsets of an nmethod's tables count from. */
#define hotspot_tables(loop, field)                                              \
	(hotspot_layout(loop)->has_data_apart ? hotspot_blob(loop, __u64, field) \
					      : (loop)->scratch->blob)

/* Starts to name the first recorded place of the nmethod that is at or after `wanted`. */
static __always_inline enum hotspot_task hotspot_want_site(struct hotspot_loop *loop)
{
	struct hotspot_scratch *scratch = loop->scratch;
	__u32 start = hotspot_blob(loop, __u32, NMETHOD_PCS);

	scratch->nmethod_key = runtime_mix(runtime_mix(runtime_mix(scratch->vm.key, scratch->blob),
						       hotspot_blob(loop, __u64, NMETHOD_METHOD)),
					   hotspot_blob(loop, __u32, NMETHOD_COMPILE_ID));
	if (hotspot_add_known_site(loop, scratch->wanted))
		return HOTSPOT_START_FRAME;
	scratch->low = 0;
	scratch->high =
		(hotspot_blob(loop, __u32, NMETHOD_PCS_END) - start) / HOTSPOT_PC_RECORD_SIZE;
	if (!scratch->high) /* the wrapper of a native method */
		return hotspot_want_nmethod(loop);
	scratch->pcs = hotspot_tables(loop, NMETHOD_IMMUTABLE_DATA) + start;
	scratch->record.offset = -1;
	scratch->record.scope = 0;
	return HOTSPOT_SEARCH_PCS;
}

/* One step of a binary search. */
static __always_inline enum hotspot_task hotspot_search_pcs(struct hotspot_loop *loop)
{
	struct hotspot_scratch *scratch = loop->scratch;
	__u32 middle = (scratch->low + scratch->high) / 2;

	if (scratch->low < scratch->high) {
		if (!hotspot_read(loop, probe,
				  scratch->pcs + (__u64)middle * HOTSPOT_PC_RECORD_SIZE))
			return HOTSPOT_FAIL;
		if (scratch->probe.offset < scratch->wanted) {
			scratch->low = middle + 1;
		} else {
			scratch->high = middle;
			scratch->record = scratch->probe;
		}
		return HOTSPOT_SEARCH_PCS;
	}
	if (scratch->must_match && scratch->record.offset != scratch->wanted)
		return HOTSPOT_FAIL; /* it was no return address */
	if (!scratch->record.scope)
		return hotspot_want_nmethod(loop);
	if (hotspot_add_known_site(loop, scratch->record.offset))
		return HOTSPOT_START_FRAME;
	scratch->in_site = true;
	scratch->site.event.size = 0;
	return HOTSPOT_READ_SCOPE;
}

/* A scope starts with its caller's offset, its method's number and its bytecode index plus 1. */
static __always_inline enum hotspot_task hotspot_read_scope(struct hotspot_loop *loop)
{
	struct hotspot_scratch *scratch = loop->scratch;
	const struct hotspot_layout *layout = hotspot_layout(loop);
	__u64 at = layout->has_data_apart ? hotspot_blob(loop, __u64, NMETHOD_IMMUTABLE_DATA) +
						    hotspot_blob(loop, __u32, NMETHOD_SCOPES)
					  : hotspot_blob(loop, __u64, NMETHOD_SCOPES);
	__u64 length, method;
	__u32 numbers[3];

	at += scratch->record.scope;
	for (int i = 0; i < 3; i++) {
		if (runtime_read(loop->task, &scratch->word, HOTSPOT_NUMBER_MAX_BYTES, at))
			return HOTSPOT_FAIL;
		numbers[i] = hotspot_number(scratch->word, layout->excluded_bytes, &length);
		at += length;
	}
	scratch->record.scope = numbers[0];
	method = hotspot_word(loop, hotspot_tables(loop, BLOB_MUTABLE_DATA) +
					    hotspot_blob(loop, __u32, NMETHOD_METADATA) +
					    (numbers[1] - 1) * sizeof(__u64));
	return hotspot_want_method(scratch, method, numbers[2] - 1);
}

static __always_inline void hotspot_add_site(struct hotspot_loop *loop)
{
	struct describer *describer = &loop->walk->describer;
	struct hotspot_scratch *scratch = loop->scratch;

	describer->first_line = HOTSPOT_OF_SITE;
	if (describer_knows(describer, scratch->site_id) ||
	    describer_send(describer, &scratch->site, 0))
		describer_note_sent(describer);
	else
		describer->id = RUNTIME_UNNAMED;
	runtime_push(&loop->walk->out, describer->id, 0);
	scratch->in_site = false;
}

/* Adds the method to the stack, or to the site that is being described. */
static __always_inline enum hotspot_task hotspot_add_method(struct hotspot_loop *loop)
{
	struct hotspot_scratch *scratch = loop->scratch;
	__u64 id = hotspot_enter_method(loop), size = scratch->site.event.size;

	if (!scratch->in_site) {
		runtime_push(&loop->walk->out, id, scratch->index);
		return HOTSPOT_START_FRAME;
	}
	barrier_var(size);
	if (size > RUNTIME_PIECE - sizeof(struct runtime_frame))
		return HOTSPOT_FAIL;
	*(struct runtime_frame *)(scratch->site.bytes + size) =
		(struct runtime_frame){ id, scratch->index };
	scratch->site.event.size += sizeof(struct runtime_frame);
	/* With a gap it counts as another site, so that the next sample tries again. */
	if (id == RUNTIME_UNNAMED)
		scratch->site_id = runtime_mix(scratch->site_id, size + 1);
	if (scratch->record.scope)
		return HOTSPOT_READ_SCOPE;
	hotspot_add_site(loop);
	return HOTSPOT_START_FRAME;
}

/* Returns the first 8 bytes of its name. */
static __always_inline __u64 hotspot_add_stub(struct hotspot_loop *loop)
{
	struct describer *describer = &loop->walk->describer;
	__u64 id = RUNTIME_UNNAMED;

	hotspot_begin_description(describer, HOTSPOT_OF_STUB);
	if (describer_read(loop->task, &describer->pieces[0], hotspot_blob(loop, __u64, BLOB_NAME),
			   HOTSPOT_STUB_NAME_SIZE)) {
		describer_identify(describer, loop->scratch->vm.key, 1);
		id = describer->id;
	}
	runtime_push(&loop->walk->out, id, 0);
	return *(const __u64 *)describer->pieces[0].bytes;
}
