/* The contract of memory mode's BPF programs with userspace/modes/memory. */
#pragma once

#include "bpf/abi/events.h"

enum memory_event_kind {
	/* struct event_block */
	MEMORY_ALLOCATED, /* a stack follows */
	MEMORY_FREED,
	MEMORY_REALLOCATING, /* as MEMORY_FREED, but the next may take it back */
	MEMORY_KEPT,	     /* realloc has failed */
	/* struct event_fault */
	MEMORY_TOUCHED,	  /* a stack follows */
	MEMORY_REWRITTEN, /* the page was mapped already, but not for writing */
	MEMORY_KILLED,	  /* for lack of memory; only `resident` is set */
	/* struct event_range */
	MEMORY_RELEASED,
	MEMORY_MOVED,
	MEMORY_BREAK, /* the end of the brk heap is now at `address` */
};

/* Starts each of the events. */
struct event_memory {
	struct event_header header;
	__u32 life;	  /* tells a process from the same pid before or after an exec; never 0 */
	__u8 type;	  /* an enum allocator or enum page_type */
	__u8 shift;	  /* of a fault: it stands for 1 << shift */
	__u8 is_unpaired; /* of a block: the table was full, so its end will not be seen */
	__u8 is_read;	  /* of a fault */
};

struct event_block {
	struct event_memory memory;
	__u64 address, size;
};

enum page_type {
	PAGE_ANONYMOUS,
	PAGE_FILE,
	PAGE_HUGE,
};

/* A fault in a file maps the cached pages around it, by default within this many bytes. */
#define FAULT_AROUND_SIZE 65536

struct event_fault {
	struct event_memory memory;
	__u64 address;
	__u64 resident, heap_end; /* of the process, in bytes */
	/* If it has mapped more of a file than is usual: about so many pages, within that mapping.
	 */
	__u64 pages, area_start, area_end;
};

struct event_range {
	struct event_memory memory;
	__u64 address, size;
	__u64 new_address, new_size; /* MEMORY_MOVED */
};

/* `blocks`: those that were seen to be allocated, and not to be freed. The value is when. */
#define HEAP_BLOCKS_MAX (2 << 20)

struct block_key {
	__u64 address;
	__u32 pid, life;
};

/* `meters`, by pid. */
struct heap_meter {
	__u64 cost_ns; /* of its probes */
	__u64 ticks;   /* hits of progress points */
	__u64 frees;   /* of any block */
	__u64 missed;  /* allocations and frees that user space has not heard of */
};

/* What a probed place is. */
enum heap_role {
	HEAP_RETURN = 1,
	HEAP_FILLS,    /* a tail call of memset or the like, which will return its first argument */
	HEAP_ESCAPES,  /* a tail call whose result will not be seen */
	HEAP_MALLOC,   /* (size) */
	HEAP_CALLOC,   /* (count, size) */
	HEAP_MEMALIGN, /* (alignment, size) */
	HEAP_POSIX_MEMALIGN, /* (&result, alignment, size) */
	HEAP_REALLOC,	     /* (block, size) */
	HEAP_FREE,	     /* (block) */
	HEAP_PROGRESS_POINT,
};

#define HEAP_PROGRESS_POINTS 8

union heap_cookie {
	__u64 number;
	struct {
		__u8 role;
		__u8 detail; /* an enum allocator, or a progress point's slot */
		__u16 is_stepped;
		__u32 set; /* differs for each attachment */
	};
};
