/* HotSpot's part of events_runtime.h. */
#pragma once

#include "bpf/abi/events.h"

/* The fields that the walker reads, named TYPE_FIELD. */
enum hotspot_field {
	HOTSPOT_ARRAY_LENGTH,
	HOTSPOT_ARRAY_DATA,
	HOTSPOT_HEAP_MEMORY,
	HOTSPOT_HEAP_SEGMENT_MAP,
	HOTSPOT_HEAP_SEGMENT_SHIFT,
	HOTSPOT_SPACE_START,
	HOTSPOT_SPACE_END,
	HOTSPOT_QUEUE_BUFFER,
	HOTSPOT_QUEUE_SIZE,
	HOTSPOT_BLOCK_USED,
	HOTSPOT_BLOB_NAME,
	HOTSPOT_BLOB_SIZE,
	HOTSPOT_BLOB_HEADER_SIZE,
	HOTSPOT_BLOB_FRAME_COMPLETE,
	HOTSPOT_BLOB_FRAME_SIZE,
	HOTSPOT_BLOB_CODE,		/* a pointer, or with `has_data_apart` an offset */
	HOTSPOT_BLOB_MUTABLE_DATA,	/* only with `has_data_apart` */
	HOTSPOT_NMETHOD_IMMUTABLE_DATA, /* likewise */
	HOTSPOT_NMETHOD_METHOD,
	HOTSPOT_NMETHOD_COMPILE_ID,
	HOTSPOT_NMETHOD_STUBS,
	HOTSPOT_NMETHOD_ORIGINAL_PC,
	HOTSPOT_NMETHOD_METADATA,
	HOTSPOT_NMETHOD_PCS,
	HOTSPOT_NMETHOD_PCS_END,
	HOTSPOT_NMETHOD_SCOPES, /* a pointer, or with `has_data_apart` an offset */
	HOTSPOT_METHOD_CONST,
	HOTSPOT_CONST_POOL,
	HOTSPOT_CONST_SIZE,
	HOTSPOT_CONST_FLAGS,
	HOTSPOT_CONST_CODE_SIZE,
	HOTSPOT_CONST_NAME,
	HOTSPOT_POOL_CLASS,
	HOTSPOT_POOL_FILE,
	HOTSPOT_CLASS_NAME,
	HOTSPOT_WRAPPER_ANCHOR,
	HOTSPOT_THREAD_ANCHOR,
	HOTSPOT_THREAD_STACK_BASE,
	HOTSPOT_THREAD_STACK_SIZE,
	HOTSPOT_THREADS_LENGTH,
	HOTSPOT_THREADS_ITEMS,
	HOTSPOT_FIELD_COUNT,
};

/* The JVM's variables that it reads. */
enum hotspot_variable {
	HOTSPOT_HEAPS,
	HOTSPOT_CODE_START,
	HOTSPOT_CODE_END,
	HOTSPOT_INTERPRETER,
	HOTSPOT_CALL_STUB_RETURN,
	HOTSPOT_THREADS,
	HOTSPOT_VARIABLE_COUNT,
};

/* An entry of gHotSpotVMStructs, the table in which a JVM describes its own fields. */
struct hotspot_entry {
	__u64 type_name, field_name, field_type, is_static, offset, address;
};

#define HOTSPOT_NO_ENTRY 0xffff
/* The walker's room for a block's header with an nmethod's, and for each other structure. */
#define HOTSPOT_BLOB_ROOM 512
#define HOTSPOT_STRUCT_ROOM 128

struct hotspot_layout {
	/* The file lacks the offsets, which the JVM fills in as it is loaded. */
	__u16 entries[HOTSPOT_FIELD_COUNT];
	__u16 block_size, nmethod_size, const_size, pool_size;
	__u8 has_data_apart; /* an nmethod's tables are outside the code cache, as in 25 */
	__u8 excluded_bytes; /* 1 if compressed numbers avoid the byte 0, as from 21 on */
};

struct hotspot_process {
	__u64 serial; /* tells it from an earlier process with its pid */
	__u64 table;
	__u64 variables[HOTSPOT_VARIABLE_COUNT];
	struct hotspot_layout layout;
};

/* What a description is of. This takes the place of its `first_line`. */
enum hotspot_description {
	HOTSPOT_OF_METHOD, /* a frame's place is a bytecode index */
	HOTSPOT_OF_SITE,   /* a pc in compiled code: one part, of runtime_frames, innermost first */
	HOTSPOT_OF_STUB,   /* one part, which starts with its name */
};

/* Of a method. */
enum hotspot_part {
	HOTSPOT_CLASS,
	HOTSPOT_NAME,
	HOTSPOT_FILE,
	HOTSPOT_LINES,
	HOTSPOT_PART_COUNT,
};

#define HOTSPOT_NO_BYTECODE 0xffffffff
#define HOTSPOT_NUMBER_MAX_BYTES 5

/* Decodes the UNSIGNED5 number in the low bytes of `word`. It has no branch for the verifier. */
UNWIND_INLINE __u32 hotspot_number(__u64 word, __u64 excluded_bytes, __u64 *length)
{
	__u64 sum = 0, more = 1;

	*length = 0;
	for (int i = 0; i < HOTSPOT_NUMBER_MAX_BYTES; i++) {
		__u64 byte = word >> 8 * i & 0xff;

		sum += more * (byte - excluded_bytes) << 6 * i;
		*length += more;
		more &= (byte + 64) >> 8;
	}
	return sum;
}
