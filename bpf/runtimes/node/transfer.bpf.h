/*
 * Sends descriptions. A step fills in at most one piece, which the walker's loop then sends; the
 * parts that lie in the target are queued, and take a step for each piece.
 */
#pragma once

#include "bpf/runtimes/node/state.bpf.h"

#define NODE_MAX_TABLE (256 * RUNTIME_PIECE)
#define NODE_MAX_SOURCE (64 << 20)
#define NODE_SMALL_SOURCE (16 * NODE_CHUNK)
#define NODE_MAX_HOPS 200 /* for all of a string */

#define NODE_STRING_LENGTH 12

/* The instance type of a string. */
#define NODE_FIRST_NON_STRING 0x80
#define NODE_STRING_FORM 7
#define NODE_STRING_ONE_BYTE 8
#define NODE_STRING_UNCACHED 0x10
enum {
	NODE_SEQUENTIAL,
	NODE_CONCATENATED,
	NODE_EXTERNAL,
	NODE_SLICED
};

static __always_inline __u64 node_id(__u64 seed, __u64 word)
{
	return runtime_mix(seed, word) | 1ULL << 63;
}

/* Descriptions refer to each other, so once a piece is lost none of them counts as sent. */
static __always_inline __u32 node_tag(struct node_loop *loop, __u64 id)
{
	return (id >> 31) + loop->walk->describer.era + (loop->scratch->losses << 16);
}

static __always_inline bool node_is_known(struct node_loop *loop, __u64 id)
{
	return loop->walk->describer.known[id % DESCRIBER_KNOWN_CODES] == node_tag(loop, id);
}

static __always_inline struct runtime_piece *node_piece(struct node_loop *loop, __u64 id, __u8 part,
							__u32 offset)
{
	struct runtime_piece *piece = &loop->walk->describer.pieces[0];

	loop->walk->describer.id = id;
	piece->event.part = part;
	piece->event.offset = offset;
	piece->event.cut = false;
	loop->scratch->has_piece = true;
	return piece;
}

static __always_inline void node_describe(struct node_loop *loop, __u64 id, struct node_head head)
{
	struct runtime_piece *piece = node_piece(loop, id, NODE_HEAD, 0);

	*(struct node_head *)piece->bytes = head;
	piece->event.size = sizeof(head);
	loop->walk->describer.known[id % DESCRIBER_KNOWN_CODES] = node_tag(loop, id);
}

__noinline __weak int node_enqueue(struct node_scratch *scratch, __u64 id, __u32 part_and_form,
				   __u64 address, __u32 size)
{
	if (scratch)
		scratch->queue[scratch->queued++ % NODE_QUEUE] =
			(struct node_transfer){ .id = id,
						.address = address,
						.size = size,
						.run_end = ~0U,
						.form = part_and_form,
						.part = part_and_form >> 8,
						.width = 1 };
	return 0;
}

/* A BPF function takes five arguments at most. */
#define node_queue(scratch, id, part, form, address, size) \
	node_enqueue(scratch, id, (part) << 8 | (form), address, size)

static __always_inline struct node_transfer *node_transfer_at_hand(struct node_scratch *scratch)
{
	return &scratch->queue[(scratch->queued - 1) % NODE_QUEUE];
}

/* 0 unless it is a ByteArray. Where V8 has yet to make a table, it has a constant instead. */
static __always_inline __u32 node_array_size(struct node_loop *loop, __u64 array)
{
	__u32 size;

	if (!node_is_object(array))
		return 0;
	size = node_integer(node_member(loop, array, NODE_ARRAY_LENGTH));
	return size < NODE_MAX_SOURCE ? size : 0;
}

static __always_inline void node_open_array(struct node_loop *loop, struct node_scratch *scratch)
{
	struct node_transfer *transfer = node_transfer_at_hand(scratch);

	if (runtime_read(loop->task, &scratch->word, sizeof(scratch->word),
			 transfer->address - 1 + NODE_ARRAY_LENGTH))
		scratch->queued--;
	transfer->size = node_integer(scratch->word);
	transfer->address += NODE_ARRAY_DATA - 1;
	transfer->form = NODE_FORM_BYTES;
}
NODE_STEP(node_open_array)

/*
 * A string may be a slice of another, or a tree of them. This goes down one level, towards the run
 * of characters that has the next one to be sent.
 */
static __always_inline void node_open_string(struct node_loop *loop, struct node_scratch *scratch)
{
	struct node_transfer *transfer = node_transfer_at_hand(scratch);
	__u64 string = transfer->address, *words = scratch->object;
	int type =
		node_is_object(string) ? node_read(loop, words, 16, string) : NODE_FIRST_NON_STRING;
	__u32 length = type < NODE_FIRST_NON_STRING ? words[1] >> 32 : 0, first;
	__u8 form = type & NODE_STRING_FORM, width = 2 - !!(type & NODE_STRING_ONE_BYTE);

	if (!transfer->hops++) {
		transfer->string = string;
		transfer->size = length;
	}
	scratch->queued--; /* unless all goes well */
	if (type < 0 || length > NODE_MAX_SOURCE || transfer->hops > NODE_MAX_HOPS)
		return;
	if (!transfer->size || form == NODE_SEQUENTIAL) {
		transfer->address += NODE_ARRAY_DATA - 1;
	} else if (node_read_fields(loop, words, 16, string - 1 + 16)) {
		return;
	} else if (form == NODE_EXTERNAL) {
		transfer->address = type & NODE_STRING_UNCACHED ? 0 : words[1];
	} else {
		transfer->address = words[0];
		if (form == NODE_SLICED)
			transfer->skip += node_integer(words[1]);
		if (form == NODE_CONCATENATED) {
			if (runtime_read(loop->task, &first, sizeof(first),
					 words[0] - 1 + NODE_STRING_LENGTH))
				return;
			if (transfer->skip >= first) {
				transfer->skip -= first;
				transfer->address = words[1];
			}
		}
		scratch->queued++;
		return;
	}
	/* Only the characters' own string can be trusted to have their width. */
	if (!transfer->done) {
		transfer->width = width;
		transfer->size *= width;
	}
	if (width != transfer->width || transfer->skip > length)
		return;
	transfer->address += (__u64)transfer->skip * width - transfer->done;
	transfer->run_end = transfer->done + (length - transfer->skip) * width;
	if (transfer->form == NODE_FORM_SOURCE && transfer->run_end < transfer->size)
		return;
	transfer->form = transfer->form == NODE_FORM_SOURCE ? NODE_FORM_LINES : NODE_FORM_BYTES;
	scratch->small_script.id = 0;
	scratch->queued++;
}
NODE_STEP(node_open_string)

static __always_inline void node_copy_bytes(struct node_loop *loop, struct node_scratch *scratch)
{
	struct node_transfer *transfer = node_transfer_at_hand(scratch);
	struct runtime_piece *piece =
		node_piece(loop, transfer->id, transfer->part, transfer->done);
	__u32 end = transfer->run_end < transfer->size ? transfer->run_end : transfer->size;

	piece->event.width = transfer->width;
	scratch->has_piece = describer_read(loop->task, piece, transfer->address + transfer->done,
					    end - transfer->done);
	transfer->done += piece->event.size;
	piece->event.cut = transfer->done < transfer->size;
	if (!scratch->has_piece || !piece->event.cut ||
	    transfer->done >= (transfer->string ? RUNTIME_PIECE : NODE_MAX_TABLE)) {
		scratch->queued--;
	} else if (transfer->string) {
		transfer->address = transfer->string;
		transfer->skip = transfer->done >> ((transfer->width - 1) & 1);
		transfer->form = NODE_FORM_STRING;
	}
}
NODE_STEP(node_copy_bytes)

struct node_text {
	__u64 words[8];
};

/* Returns their number. It takes 8 bytes at a time, and has no branch for the verifier. */
__noinline __weak int node_mark_newlines(const struct node_text *text, __u32 width, __u64 *bits)
{
	const __u64 bytes = 0x0101010101010101;
	__u64 ones = bytes - (width - 1) * 0x0100010001000100ULL;
	__u64 low = ~(ones << ((8 * width - 1) & 15)), newlines = ones * '\n', count = 0;

	if (!text || !bits)
		return 0;
	NODE_NO_UNROLLING
	for (__u32 i = 0; i < sizeof(*bits); i++) {
		__u64 others = text->words[i] ^ newlines;
		__u64 found = ~(((others & low) + low) | others | low) >> 7;

		((__u8 *)bits)[i] = found * 0x0102040810204080 >> 56;
		count += found;
	}
	return count * bytes >> 56;
}

static __always_inline struct node_progress *node_large_script(struct node_scratch *scratch,
							       __u64 turn)
{
	barrier_var(turn);
	return &scratch->large_scripts[turn % NODE_LARGE_SCRIPTS];
}

/* Each has two slots to choose from, so that it need not push out one that is half done. */
__noinline __weak int node_find_large_script(struct node_scratch *scratch, __u64 id)
{
	const struct node_progress *first;

	if (!scratch)
		return 0;
	first = node_large_script(scratch, id);
	if (first->id != id &&
	    (first->unfinished_seed || node_large_script(scratch, id ^ 1)->id == id))
		id ^= 1;
	return id % NODE_LARGE_SCRIPTS;
}

/*
 * V8 has positions in characters, and finds where the lines end only when it must. So that is done
 * here: at once for a small script, and over several samples for a large one.
 */
static __always_inline void node_scan_lines(struct node_loop *loop, struct node_scratch *scratch)
{
	struct node_transfer *transfer = node_transfer_at_hand(scratch);
	struct runtime_piece *text = &loop->walk->describer.pieces[1], *piece;
	struct node_progress *progress = &scratch->small_script;
	bool is_large = transfer->size > NODE_SMALL_SOURCE;
	__u32 era = loop->walk->describer.era + (scratch->losses << 16);
	struct node_newlines *newlines;

	if (is_large) {
		scratch->turn = node_find_large_script(scratch, transfer->id);
		progress = node_large_script(scratch, scratch->turn);
	}
	/* User space forgets a script that has been out of use. */
	if (progress->id != transfer->id || era - progress->era > 1)
		*progress = (struct node_progress){ .id = transfer->id };
	progress->era = era;
	if (is_large && progress->done < transfer->size && !scratch->chunks_left) {
		progress->unfinished_script = scratch->script;
		progress->unfinished_seed = scratch->seed;
	}
	if (progress->done >= transfer->size ||
	    !(is_large ? scratch->chunks_left : scratch->is_new_script) ||
	    !describer_read(loop->task, text, transfer->address + progress->done,
			    transfer->size - progress->done)) {
		scratch->queued--;
		return;
	}
	piece = node_piece(loop, transfer->id, NODE_NEWLINES,
			   progress->done / NODE_CHUNK * sizeof(*newlines));
	piece->event.size = sizeof(*newlines);
	piece->event.width = transfer->width;
	piece->event.cut = text->event.cut;
	scratch->chunks_left -= is_large;
	progress->done += NODE_CHUNK;
	newlines = (struct node_newlines *)piece->bytes;
	newlines->before = progress->lines;
	NODE_NO_UNROLLING
	for (__u32 i = 0; i < NODE_CHUNK / sizeof(struct node_text); i++)
		progress->lines += node_mark_newlines((const struct node_text *)text->bytes + i,
						      transfer->width, (__u64 *)newlines->bits + i);
}
NODE_STEP(node_scan_lines)

static __always_inline void node_transfer(struct node_loop *loop)
{
	__u8 form = node_transfer_at_hand(loop->scratch)->form;

	if (form == NODE_FORM_ARRAY)
		node_open_array_step(loop);
	else if (form == NODE_FORM_BYTES)
		node_copy_bytes_step(loop);
	else if (form == NODE_FORM_LINES)
		node_scan_lines_step(loop);
	else
		node_open_string_step(loop);
}
