/* What a walker was told of one stopped thread, and the bytes that it read. */
#pragma once

#include "base/idmap.h"
#include "base/vec.h"
#include "bpf/runtimes/walk.h"

#include <stdbool.h>
#include <stdio.h>

#define SAVED_BLOCK 64

struct saved_block {
	uint64_t address; /* a multiple of the size */
	uint64_t known;	  /* a bit for each byte */
	uint8_t bytes[SAVED_BLOCK];
};

struct saved_thread {
	uint64_t thread_pointer;
	uint64_t pc, stack_pointer, frame_pointer;
};

/* A zeroed one is empty. */
struct saved_walk {
	struct runtime_process process;
	struct saved_thread thread;
	VEC(struct saved_block) blocks;
	struct idmap numbers; /* of the blocks, from 1, by address */
	int live;	      /* if not 0, a /proc/PID/mem from which missing bytes are added */
};

/* False if any of the bytes is missing. */
bool saved_walk_read(struct saved_walk *saved, void *to, size_t size, uint64_t from);

/* Files name their runtime, so they outlive changes to the others. */
bool saved_walk_parse(struct saved_walk *saved, const void *data, size_t size);
bool saved_walk_write(const struct saved_walk *saved, FILE *file);
void saved_walk_clear(struct saved_walk *saved);
