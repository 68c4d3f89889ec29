/* What the file of a Ruby interpreter says of itself. */
#pragma once

#include "binary/elf/binary.h"
#include "bpf/abi/events_ruby.h"

/* All is 0 for any other file. */
struct ruby_interpreter {
	uint32_t version[2];
	bool is_release, can_be_walked;
	uint64_t landing_offset;
	struct ruby_process process; /* with the addresses of the ELF file */
};

void ruby_interpreter_read(struct binary *binary, struct ruby_interpreter *out);
