/* Reads from libjvm.so where a JVM keeps its description of itself. */
#pragma once

#include "binary/elf/binary.h"
#include "bpf/abi/events_hotspot.h"

#define HOTSPOT_VERSIONS_KNOWN "17, 21 or 25"

struct hotspot_file {
	bool is_jvm, is_known;
	uint32_t version;		    /* 0 if the file does not say, as before 17 */
	uint64_t code_offset, code_address; /* of one of its functions */
	struct hotspot_process process;	    /* with the file's own addresses */
};

void hotspot_file_read(struct binary *binary, struct hotspot_file *out);
