/* Finds V8 in an ELF file, and what the walker needs to know of it. */
#pragma once

#include "binary/elf/binary.h"
#include "bpf/abi/events_node.h"

struct node_engine {
	uint32_t major, minor; /* of V8; 0 if the file does not have that */
	bool can_be_walked;
	/* Of one of V8's functions, in the file and among its addresses. */
	uint64_t function_offset, function_address;
	struct node_process process; /* with the file's addresses, and without the text */
};

void node_engine_read(struct binary *binary, struct node_engine *out);
