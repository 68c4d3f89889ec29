/* What a file says of the PHP interpreter in it. It may be stripped. */
#pragma once

#include "binary/elf/binary.h"
#include "bpf/abi/events_runtime.h"

#define PHP_VERSIONS_KNOWN "8.0 to 8.5"

/* Addresses are those of the ELF file. */
struct php_interpreter {
	uint64_t evaluator_offset; /* in the file; 0 if it holds no interpreter */
	struct runtime_evaluator evaluator;
	struct php_process process;
	bool is_known; /* its version, and where its globals are */
};

void php_interpreter_read(struct binary *binary, struct php_interpreter *out);
