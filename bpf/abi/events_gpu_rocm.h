/* The events and tables of rocm.bpf.c. */
#pragma once

#include "bpf/abi/events.h"
#include "bpf/abi/hsa.h"

#define ROCM_MAX_TEXT 2048
#define ROCM_MAX_CODE_OBJECTS 65536 /* of one process */
#define ROCM_MAX_PACKETS 65536	    /* under one ring of a doorbell */
#define ROCM_MAX_SIGNALS 32768

/* After those of enum gpu_event_kind. */
enum rocm_event_kind {
	ROCM_EVENT_PACKET = 64,
	ROCM_EVENT_KERNEL,
	ROCM_EVENT_STAMPS,
	ROCM_EVENT_TROUBLE,
};

/* The low byte of a probe's cookie. Above it is the distance to _amdgpu_r_debug, or 0. */
enum rocm_site {
	ROCM_SITE_DOORBELL = 1,
	ROCM_SITE_NEW_QUEUE,
	ROCM_SITE_COPY,
	ROCM_SITE_SIGNAL_ENDS,
	ROCM_SITE_QUEUE_ENDS,
	ROCM_SITE_UNLOAD,
};

#define ROCM_SITE_BITS 8

/* The value of the table `processes`, by pid. Deleting it forgets all that is known of one. */
struct rocm_process {
	__u64 program;	/* tells it from a later one with its pid, and from itself after an exec */
	__u64 instance; /* of this entry, and in the keys of the other tables */
	__u32 generation; /* how often it has unloaded code */
	__u8 makes_queues, has_signals, troubles;
};

struct rocm_key {
	__u64 instance, address;
};

/* A packet, within its process. */
struct rocm_place {
	__u64 queue, index;
};

/* The value of the table `signals`: the packet that a signal is to complete. */
struct rocm_signal {
	struct rocm_place packet;
	__u64 old_end_ticks;
};

enum rocm_packet_flags {
	ROCM_DISPATCH = 1 << 0,
	ROCM_ORDERED = 1 << 1, /* it starts when all packets before it have ended */
	ROCM_COVERED = 1 << 2, /* by the ring for a later one: the thread's next, with the stack */
};

/* Where threads share a queue, a packet may come twice: covered, and from its own thread. */
struct rocm_packet_event {
	struct event_header header;
	struct rocm_place place;
	__u64 instance, kernel_object, signal;
	__u32 generation;
	__u32 grid[3];
	__u16 workgroup[3];
	__u16 flags;
};

/* Comes before a kernel's first packet in each generation. */
struct rocm_kernel_event {
	struct event_header header;
	__u64 instance, kernel_object;
	__u64 base; /* of the nearest code object below it, or 0 */
	__u32 generation, is_symbol;
	char text[ROCM_MAX_TEXT]; /* the kernel's symbol, or else the code object's URI */
};

/* Of a signal that is about to be used again, or to go. */
struct rocm_stamps_event {
	struct event_header header;
	struct rocm_place place;
	__u64 instance, start_ticks, end_ticks;
};

enum rocm_trouble {
	ROCM_UNKNOWN_LAYOUT = 1 << 0,
	ROCM_UNREADABLE = 1 << 1,
};

/* Once for each process and trouble. The packets are counted as lost. */
struct rocm_trouble_event {
	struct event_header header;
	__u64 trouble;
};
