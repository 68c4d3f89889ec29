/*
 * What a file says of the CPython interpreter in it. All of that is exported, so it may be
 * stripped.
 */
#pragma once

#include "binary/elf/binary.h"
#include "bpf/abi/events_python.h"

#define PYTHON_EVALUATOR "_PyEval_EvalFrameDefault"

struct python_interpreter {
	uint64_t evaluator_offset;	    /* in the file; 0 if it holds no interpreter */
	int64_t runtime_distance;	    /* of _PyRuntime from the evaluator, in memory */
	uint32_t version;		    /* as PY_VERSION_HEX; 0 before 3.10 */
	const struct python_layout *layout; /* NULL if this version or build is not known */
};

void python_interpreter_read(struct binary *binary, struct python_interpreter *out);
