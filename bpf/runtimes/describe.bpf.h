/*
 * Tells user space what a function is. It is identified by a hash of what it says at this moment,
 * and is described from here when the hash is new: by the time that user space could look, it may
 * have been freed and its memory used for another, or the process may be gone.
 */
#pragma once

#include "bpf/runtimes/walker.bpf.h"

/* Reads as much of `size` bytes as fits. */
static __always_inline bool describer_read(struct task_struct *task, struct runtime_piece *piece,
					   __u64 from, __u64 size)
{
	piece->event.cut = size > RUNTIME_PIECE;
	barrier_var(size);
	if (size > RUNTIME_PIECE)
		size = RUNTIME_PIECE;
	piece->event.size = size;
	return runtime_read(task, piece->bytes, size, from) == 0;
}

/* Adds a piece's bytes to the id. */
__noinline __weak int describer_hash(struct describer *describer, struct runtime_piece *piece)
{
	__u64 size, hash;

	if (!describer || !piece)
		return 0;
	size = piece->event.size;
	barrier_var(size);
	if (size > RUNTIME_PIECE)
		return 0;
	for (__u64 at = 0; at < RUNTIME_BLOCK; at += sizeof(__u64))
		*(volatile __u64 *)(piece->bytes + size + at) = 0;
	hash = runtime_mix(describer->id, size << 8 | piece->event.width);
	for (__u64 at = 0; at < RUNTIME_PIECE && at < piece->event.size; at += RUNTIME_BLOCK)
		hash = runtime_mix_block(hash, piece->bytes + at);
	describer->id = hash;
	return 0;
}

__noinline __weak int describer_send(struct describer *describer, struct runtime_piece *piece,
				     __u32 part)
{
	__u64 size;

	if (!describer || !piece)
		return false;
	/* The time keeps the pieces in order when a CPU changes rings between two of them. */
	event_begin(&piece->event.header, EVENT_MODE_CORE, CORE_RUNTIME, 0, bpf_ktime_get_ns());
	piece->event.code = describer->id;
	piece->event.part = part;
	piece->event.first_line = describer->first_line;
	size = (piece->event.size + 7) & ~7;
	barrier_var(size);
	return size <= RUNTIME_PIECE && ring_try_emit(piece, sizeof(piece->event) + size);
}

/* Sets the id, and tells whether its description has been sent lately. */
static __always_inline bool describer_knows(struct describer *describer, __u64 hash)
{
	describer->id = hash | 1ULL << 63; /* so it is never below RUNTIME_FIRST_CODE */
	return describer->known[describer->id % DESCRIBER_KNOWN_CODES] ==
	       (__u32)(describer->id >> 31) + describer->era;
}

static __always_inline void describer_note_sent(struct describer *describer)
{
	describer->known[describer->id % DESCRIBER_KNOWN_CODES] =
		(__u32)(describer->id >> 31) + describer->era;
}

/* Sends the first `parts` pieces as the description of the id. */
static __always_inline bool describer_send_all(struct describer *describer, const int parts)
{
	for (int part = 0; part < parts; part++)
		if (!describer_send(describer, &describer->pieces[part], part))
			return false;
	describer_note_sent(describer);
	return true;
}

/*
 * Sets the id from `seed` and the first `parts` pieces, and sends those unless it has lately. True
 * if it has just sent them, so that the rest of a part that was cut should follow.
 */
static __always_inline bool describer_identify(struct describer *describer, __u64 seed,
					       const int parts)
{
	describer->id = runtime_mix(seed, describer->first_line);
	for (int part = 0; part < parts; part++)
		describer_hash(describer, &describer->pieces[part]);
	return !describer_knows(describer, describer->id) && describer_send_all(describer, parts);
}
