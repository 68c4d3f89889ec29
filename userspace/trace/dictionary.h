/*
 * One generation of a lane's definitions: gives each distinct one an id, and encodes it the first
 * time. The encoded blocks go to the lane's queue, and outlive the dictionary's tables.
 */
#pragma once

#include "base/intern.h"
#include "trace/kept_definition.h"
#include "trace/queue.h"
#include "trace/record.h"

struct dictionary_step {
	uint32_t frame, stack;
};

/* Zeroed but for the first three fields, it is empty. */
struct dictionary {
	struct queue *queue;
	uint8_t lane;
	_Atomic uint64_t generation;

	struct intern tables[TRACE_DEF_COUNT]; /* of texts, or of the fields as uint64_t */
	struct record_encoder encoder;
	size_t sealed_bytes;
	/* The last stack, from its root. The next one mostly starts the same. */
	VEC(struct dictionary_step) path;
};

/* 0 for NULL or "". */
uint32_t dictionary_text(struct dictionary *dictionary, const char *text);

/* `record` is the struct of model.h for that kind, which is neither a text nor a stack. */
uint32_t dictionary_define(struct dictionary *dictionary, enum trace_definition kind,
			   const void *record);
uint32_t dictionary_stack(struct dictionary *dictionary, const uint32_t *frames, size_t count,
			  enum trace_partial partial);
bool dictionary_stack_is_whole(const struct dictionary *dictionary, uint32_t stack);

/* Defines here what `id` means in `source`, with all that it refers to. */
uint32_t dictionary_import(struct dictionary *dictionary, const struct dictionary *source,
			   enum trace_definition kind, uint32_t id);

/* See trace_keep_definition(). */
struct kept_definition *dictionary_copy_out(const struct dictionary *dictionary,
					    enum trace_definition kind, uint32_t id);
uint32_t dictionary_copy_in(struct dictionary *dictionary, const struct kept_definition *kept);

/* Moves the newest definitions to the queue. */
void dictionary_seal(struct dictionary *dictionary);

size_t dictionary_memory(const struct dictionary *dictionary);
size_t dictionary_encoded_size(const struct dictionary *dictionary);

/* Seals, frees all memory and starts the next generation. */
void dictionary_renew(struct dictionary *dictionary);
