/* The keys and values of the maps that all of a capture's BPF objects share. */
#pragma once

#include "bpf/abi/events.h"

/* The one entry of `settings`. */
struct capture_settings {
	__u32 pid_namespace; /* our own, by inode; 0 for the initial one */
	__u32 page_size;
	__u32 uid, gid; /* of the user, if restricted */
	__u8 all, children, restricted, command_lines;
	__u8 by_cgroup; /* the processes in or under those of `target_cgroups` are the targets */
};

#define TARGETS_MAX 32768
#define TARGET_CGROUPS_MAX 4096

#define KERNEL_NAME_SIZE 640 /* the longest symbol, two offsets and a module */

/* The one per-CPU entry of `losses`. */
struct ring_losses {
	__u64 count[EVENT_MODE_COUNT];
};

/* A record of the `lifecycle` ring. */
enum lifecycle_kind {
	LIFECYCLE_FORK,
	LIFECYCLE_MOVE, /* to another cgroup; it may be new as a target */
	LIFECYCLE_EXEC, /* perf's records tell all but the command line */
	LIFECYCLE_THREAD,
	LIFECYCLE_THREAD_EXIT,
	LIFECYCLE_EXIT,
};

struct lifecycle_event {
	__u64 time_ns;
	__u64 cgroup_id;
	__u32 kind;
	__u32 pid, tid, parent;
	char name[16];
};

#define COMMAND_LINE_MAX 8192 /* bytes; a longer one is cut */

/* Only `size` bytes of the arguments are sent. */
struct lifecycle_exec {
	struct lifecycle_event event;
	__u64 size; /* one more than COMMAND_LINE_MAX if there are more */
	char arguments[COMMAND_LINE_MAX + 1];
};

/* `unwind_spaces`, by pid: the mappings that the kernel can walk through. */
#define UNWIND_SPACES_MAX 8192
#define UNWIND_MAPPINGS 160
#define UNWIND_NO_ADDRESS (1ULL << 62)

struct unwind_mapping {
	__u64 start; /* sorted; UNWIND_NO_ADDRESS in those that are unused */
	__u64 end;
	__u32 table;  /* 0: there is none, so walk by frame pointer */
	__u32 offset; /* with no table, 0 or UNWIND_SHARED_MEMORY */
};

#define UNWIND_SHARED_MEMORY 1

struct unwind_space {
	__u64 version;
	struct unwind_mapping mappings[UNWIND_MAPPINGS];
};

/*
 * `unwind_blocks`: the rows for one page of a file's code, in as many parts as they need. Table ids
 * are never reused, so any block may be absent at any time and none is ever wrong.
 */
#define UNWIND_BLOCKS_MAX 16384
#define UNWIND_PAGE 4096
#define UNWIND_PARTS 8
#define UNWIND_ROWS 96 /* with the map's own header, a block just fits 1 KiB */
#define UNWIND_NO_ROW 0xffff

struct unwind_block_key {
	__u32 table;
	__u32 page_and_part; /* the page's offset, plus the part's number */
};

struct unwind_block {
	__u16 starts[UNWIND_ROWS]; /* within the page; UNWIND_NO_ROW in those that are unused */
	__u64 end;		   /* the next part goes on from here */
	struct unwind_rule rules[UNWIND_ROWS];
};
