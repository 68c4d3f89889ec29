/* Tells from a process's memory whether a block has been freed while no probe was watching. */
#pragma once

#include "modes/memory/allocators.h"

enum block_state {
	BLOCK_UNREAD, /* the process could not be read */
	BLOCK_FREE,
	BLOCK_IN_USE, /* by that block or a later one, as far as the allocator shows */
};

struct block_look {
	uint64_t address, size;
	enum allocator allocator;
	uint64_t content; /* a hash of its first bytes, from an earlier look or 0; and from this one
			   */
	enum block_state state;
};

/* Whether the allocator marks its free blocks in a way that is understood here. */
bool allocator_shows_frees(enum allocator allocator);

/* `memory` is the process's /proc/PID/mem. */
void block_look_at(int memory, struct block_look *look);
