/*
 * The stamps that the card leaves in completion signals. User space looks for them too, but a
 * signal may be used again or freed before it does, so they are also taken just before that.
 */
#pragma once

#include "bpf/abi/events_gpu_rocm.h"
#include "bpf/lib/ring.bpf.h"
#include "bpf/lib/user_memory.bpf.h"

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, ROCM_MAX_SIGNALS);
	__type(key, struct rocm_key);
	__type(value, struct rocm_signal);
} signals SEC(".maps");

static __always_inline bool emit_stamps(__u64 instance, const struct rocm_signal *use,
					const struct hsa_signal *signal, __u32 tid)
{
	struct rocm_stamps_event event = { .place = use->packet,
					   .instance = instance,
					   .start_ticks = signal->start_ticks,
					   .end_ticks = signal->end_ticks };

	if (!hsa_signal_has_stamps(signal, use->old_end_ticks))
		return false;
	event_begin(&event.header, MODE_GPU, ROCM_EVENT_STAMPS, tid, bpf_ktime_get_ns());
	ring_try_emit(&event, sizeof(event));
	return true;
}

/* The signal is about to stand for something other than a packet, or for nothing. */
__noinline __weak int signal_release(__u64 instance, __u64 address, __u32 tid)
{
	struct rocm_key key = { instance, address };
	const struct rocm_signal *use = bpf_map_lookup_elem(&signals, &key);
	struct hsa_signal signal;

	if (!use)
		return 0;
	if (read_user(&signal, address))
		emit_stamps(instance, use, &signal, tid);
	bpf_map_delete_elem(&signals, &key);
	return 0;
}

/* The signal is that of a new packet. Another ring of the doorbell may have started it already. */
__noinline __weak int signal_take(__u64 instance, __u64 address, const struct rocm_place *packet,
				  __u32 has_started, __u32 tid)
{
	struct rocm_key key = { instance, address };
	struct rocm_signal *use, next;
	struct hsa_signal signal;

	if (!packet)
		return 0;
	use = bpf_map_lookup_elem(&signals, &key);
	next.packet = *packet;
	if (use && use->packet.queue == packet->queue && use->packet.index == packet->index)
		return 0;
	if (!read_user(&signal, address)) {
		bpf_map_delete_elem(&signals, &key);
		return 0;
	}
	/* While it runs, the stamps may be its own or the old ones, and serve neither. */
	next.old_end_ticks = signal.value > 0 ? signal.end_ticks : 0;
	if (use && signal.value > 0 && !has_started)
		emit_stamps(instance, use, &signal, tid);
	bpf_map_update_elem(&signals, &key, &next, BPF_ANY);
	return 0;
}

struct sweep {
	__u64 instance;
	__u32 tid;
	bool has_more;
};

static long sweep_signal(void *map, const struct rocm_key *key, const struct rocm_signal *use,
			 struct sweep *sweep)
{
	struct hsa_signal signal;

	if (key->instance != sweep->instance)
		return 0;
	if (!read_user(&signal, key->address) ||
	    emit_stamps(key->instance, use, &signal, sweep->tid))
		bpf_map_delete_elem(map, key);
	else
		sweep->has_more = true;
	return 0;
}

/* All of the process's signals may be about to go. */
static __always_inline void signals_sweep(struct rocm_process *process, __u32 tid)
{
	struct sweep sweep = { process->instance, tid, false };

	if (!process->has_signals)
		return;
	process->has_signals = false;
	bpf_for_each_map_elem(&signals, sweep_signal, &sweep, 0);
	if (sweep.has_more)
		process->has_signals = true;
}
