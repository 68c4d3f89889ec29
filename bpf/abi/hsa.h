/* What GPU mode reads in a ROCm process: the layouts that the HSA runtime shares with the card. */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

enum hsa_signal_kind {
	HSA_SIGNAL_USER = 1,
	HSA_SIGNAL_DOORBELL = -1,
	HSA_SIGNAL_LEGACY_DOORBELL = -2,
};

struct hsa_signal {
	__s64 kind;
	__s64 value;
	__u64 mailbox, event;
	__u64 start_ticks, end_ticks; /* of the last packet that it completed */
	__u64 queue;		      /* of a doorbell */
};

struct hsa_queue {
	__u32 type, features;
	__u64 ring, doorbell;
	__u32 size, unused;
	__u64 id;
	__u64 reserved[2];
	__u64 write_index;
	__u64 others[8];
	__u64 read_index;
	__u32 read_index_offset; /* where the runtime tells the card to find that */
	__u32 scratch;
};

enum hsa_packet_type {
	HSA_PACKET_INVALID = 1, /* not written yet, or taken by the card */
	HSA_PACKET_DISPATCH = 2,
};

#define HSA_PACKET_BARRIER_BIT 1

/* The other types have only `type`, `flags` and `signal` in common with a dispatch. */
struct hsa_packet {
	__u8 type, flags;
	__u16 setup;
	__u16 workgroup[3], unused;
	__u32 grid[3];
	__u32 segment_sizes[2];
	__u64 kernel_object, arguments, reserved;
	__u64 signal;
};

#define HSA_ELF_MACHINE 224

/* _amdgpu_r_debug and its list, as far as they are read: those of <link.h>. */
struct hsa_loader {
	__u64 version, first;
};

struct hsa_code_object {
	__u64 base, uri, dynamic, next;
};

/* A signal is used again and again, and is not cleared: its old end tells old stamps from new. */
static inline bool hsa_signal_has_stamps(const struct hsa_signal *signal, __u64 old_end_ticks)
{
	return signal->kind == HSA_SIGNAL_USER && signal->end_ticks != old_end_ticks &&
	       signal->start_ticks > old_end_ticks && signal->start_ticks <= signal->end_ticks;
}
