// SPDX-License-Identifier: MIT OR GPL-2.0
/*
 * Follows ROCm's queues from inside the HSA runtime. Whoever has written a packet to a queue's ring
 * then stores its index to the queue's doorbell, on the same thread; that is where this reads it.
 */
#include "bpf/abi/events_gpu_rocm.h"
#include "bpf/modes/gpu/rocm_kernels.bpf.h"
#include "bpf/modes/gpu/rocm_signals.bpf.h"
#include "bpf/unwind/stack.bpf.h"

#include "bpf/lib/probe.bpf.h"

#define SIGKILL 9

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct task_struct___rocm {
	__u64 self_exec_id;
} __attribute__((preserve_access_index));

struct queue {
	__u64 id, next; /* the index after the highest that was rung for */
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 4096);
	__type(key, __u32);
	__type(value, struct rocm_process);
} processes SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 4096);
	__type(key, struct rocm_key);
	__type(value, struct queue);
} queues SEC(".maps");

/* One ring of a doorbell. */
struct doorbell {
	struct rocm_packet_event event;
	struct hsa_packet packet;
	__u64 queue_address, ring, mask, read_index, write_index, first;
	__u64 loader;
	__u32 covered, troubles;
	bool has_signals;
};

/* Each thread's, since the stack walker needs nearly all of a program's stack. */
struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct doorbell);
} doorbells SEC(".maps");

static __always_inline __u64 current_program(void)
{
	struct task_struct *task = bpf_get_current_task_btf();

	return task->group_leader->start_time + ((struct task_struct___rocm *)task)->self_exec_id;
}

static __always_inline struct rocm_process *find_process(__u32 pid)
{
	struct rocm_process *process = bpf_map_lookup_elem(&processes, &pid), fresh = { 0 };

	fresh.program = current_program();
	if (process && process->program == fresh.program)
		return process;
	fresh.instance = bpf_ktime_get_ns() ^ (__u64)pid << 42;
	bpf_map_update_elem(&processes, &pid, &fresh, process ? BPF_ANY : BPF_NOEXIST);
	return bpf_map_lookup_elem(&processes, &pid);
}

/* The card marks a packet that it has taken as invalid, and leaves the rest of it. */
static __always_inline bool is_dispatch(const struct hsa_packet *packet)
{
	return packet->type == HSA_PACKET_DISPATCH ||
	       (packet->type == HSA_PACKET_INVALID && packet->workgroup[0] &&
		packet->workgroup[1] && packet->workgroup[2] && packet->kernel_object);
}

/* Fills in the event. False if the packet is not worth one, or is not there. */
__noinline __weak int take_packet(struct doorbell *bell, __u64 index, __u32 flags)
{
	struct rocm_packet_event *event;
	struct hsa_packet *packet;
	struct rocm_key key;
	const __u32 *told;
	__u32 tid;

	if (!bell)
		return false;
	event = &bell->event;
	packet = &bell->packet;
	tid = event->header.tid;
	if (!read_user(packet, bell->ring + (index & bell->mask) * sizeof(*packet))) {
		bell->troubles |= ROCM_UNREADABLE;
		ring_count_lost(MODE_GPU);
		return false;
	}
	/* Another thread has yet to write it, and will then ring. */
	if (flags & ROCM_COVERED && packet->type == HSA_PACKET_INVALID && index >= bell->read_index)
		return false;
	event->place.index = index;
	event->flags = flags | (is_dispatch(packet) ? ROCM_DISPATCH : 0) |
		       (packet->flags & HSA_PACKET_BARRIER_BIT ? ROCM_ORDERED : 0);
	event->signal = packet->signal;
	event->kernel_object = packet->kernel_object;
	__builtin_memcpy(event->grid, packet->grid, sizeof(event->grid));
	__builtin_memcpy(event->workgroup, packet->workgroup, sizeof(event->workgroup));

	key = (struct rocm_key){ event->instance, packet->kernel_object };
	told = bpf_map_lookup_elem(&kernels, &key);
	if (event->flags & ROCM_DISPATCH && (!told || *told != event->generation))
		tell_of_kernel(key.instance, key.address, event->generation, bell->loader, tid);
	if (packet->signal) {
		signal_take(key.instance, packet->signal, &event->place,
			    packet->type == HSA_PACKET_INVALID || index < bell->read_index, tid);
		bell->has_signals = true;
	}
	event->header.time_ns = bpf_ktime_get_ns();
	return event->flags & ROCM_DISPATCH || packet->signal;
}

static long take_covered(__u32 number, struct doorbell **context)
{
	struct doorbell *bell = *context;

	if (take_packet(bell, bell->first + number, ROCM_COVERED))
		bell->covered += ring_emit(&bell->event, sizeof(bell->event));
	return 0;
}

/* False if it is not a doorbell, or is troubled. */
__noinline __weak int read_queue(struct doorbell *bell, __u64 address)
{
	struct hsa_signal signal;
	struct hsa_queue queue;

	if (!bell || !read_user(&signal, address) || signal.kind == HSA_SIGNAL_USER)
		return false;
	if ((signal.kind != HSA_SIGNAL_DOORBELL && signal.kind != HSA_SIGNAL_LEGACY_DOORBELL) ||
	    !read_user(&queue, signal.queue) || queue.doorbell != address || !queue.size ||
	    queue.size & (queue.size - 1) ||
	    queue.read_index_offset != offsetof(struct hsa_queue, read_index)) {
		bell->troubles |= ROCM_UNKNOWN_LAYOUT;
		ring_count_lost(MODE_GPU);
		return false;
	}
	bell->event.place.queue = queue.id;
	bell->ring = queue.ring;
	bell->mask = queue.size - 1;
	bell->read_index = queue.read_index;
	bell->write_index = queue.write_index;
	bell->queue_address = signal.queue;
	return true;
}

/* What an unknown queue has before `index` is from before our time, unless we saw it made. */
static __always_inline struct queue *
find_queue(const struct rocm_key *key, const struct doorbell *bell, __u64 index, bool is_new)
{
	struct queue *queue = bpf_map_lookup_elem(&queues, key);
	struct queue fresh = { bell->event.place.queue, is_new && !bell->read_index ? 0 : index };

	if (queue && queue->id == fresh.id)
		return queue;
	bpf_map_update_elem(&queues, key, &fresh, queue ? BPF_ANY : BPF_NOEXIST);
	return bpf_map_lookup_elem(&queues, key);
}

static __always_inline void ring_doorbell(struct doorbell *bell, struct rocm_process *process,
					  __u64 signal, __u64 index, struct task_ids ids)
{
	struct rocm_key key = { .instance = process->instance };
	struct queue *queue;
	__u64 next;

	if (!read_queue(bell, signal))
		return;
	key.address = bell->queue_address;
	/* Other threads have rung for it, and have since gone all the way round the ring. */
	if (index < bell->read_index && bell->write_index > index + bell->mask + 1)
		return;
	queue = find_queue(&key, bell, index, process->makes_queues);
	if (!queue)
		return;
	next = queue->next;
	if (index >= next)
		queue->next = index + 1;
	bell->first = next;
	if (index > next && index - next <= bell->mask && index - next <= ROCM_MAX_PACKETS)
		bpf_loop(index - next, take_covered, &(struct doorbell *){ bell }, 0);
	else if (index > next)
		ring_count_lost(MODE_GPU);

	if (!take_packet(bell, index, 0) && !bell->covered)
		return;
	if (bell->event.flags & ROCM_COVERED) /* it could not be read */
		bell->event.flags = bell->event.signal = 0;
	if (bell->event.flags & ROCM_DISPATCH || bell->covered)
		stack_emit(NULL, &bell->event, sizeof(bell->event), ids.pid);
	else
		ring_emit(&bell->event, sizeof(bell->event));
}

static __always_inline void on_store(const struct pt_regs *regs, struct rocm_process *process,
				     __s64 to_loader, struct task_ids ids)
{
	struct doorbell *bell = bpf_task_storage_get(&doorbells, bpf_get_current_task_btf(), NULL,
						     BPF_LOCAL_STORAGE_GET_F_CREATE);
	struct rocm_trouble_event trouble;

	if (!bell) {
		ring_count_lost(MODE_GPU);
		return;
	}
	bell->covered = bell->troubles = bell->has_signals = 0;
	event_begin(&bell->event.header, MODE_GPU, ROCM_EVENT_PACKET, ids.tid, 0);
	bell->event.instance = process->instance;
	bell->event.generation = process->generation;
	bell->loader = to_loader ? PT_REGS_IP(regs) + to_loader : 0;
	ring_doorbell(bell, process, PT_REGS_PARM1(regs), PT_REGS_PARM2(regs), ids);
	if (bell->has_signals)
		process->has_signals = true;
	trouble.trouble = bell->troubles & ~process->troubles;
	if (!trouble.trouble)
		return;
	event_begin(&trouble.header, MODE_GPU, ROCM_EVENT_TROUBLE, ids.tid, bpf_ktime_get_ns());
	if (ring_try_emit(&trouble, sizeof(trouble)))
		process->troubles |= trouble.trouble;
}

static __always_inline void rocm_site(struct pt_regs *regs, __u64 cookie)
{
	enum rocm_site site = (__u8)cookie;
	struct rocm_process *process;
	struct task_ids ids;

	process = probe_hit_is_target(&ids) ? find_process(ids.pid) : NULL;
	if (!process)
		return;
	switch (site) {
	case ROCM_SITE_DOORBELL:
		on_store(regs, process, (__s64)cookie >> ROCM_SITE_BITS, ids);
		break;
	case ROCM_SITE_NEW_QUEUE:
		process->makes_queues = true;
		break;
	case ROCM_SITE_COPY:
		signal_release(process->instance, regs_eighth_argument(regs), ids.tid);
		break;
	case ROCM_SITE_SIGNAL_ENDS:
		signal_release(process->instance, PT_REGS_PARM1(regs), ids.tid);
		break;
	case ROCM_SITE_UNLOAD:
	case ROCM_SITE_QUEUE_ENDS:
		__sync_fetch_and_add(&process->generation, site == ROCM_SITE_UNLOAD);
		signals_sweep(process, ids.tid);
		break;
	}
}

PROBE_PROGRAM(rocm_site)

/*
 * HIP tears nothing down at exit. But the runtime has a thread of its own, which the kernel then
 * kills, and which still has the process's memory when it hears of that.
 */
SEC("raw_tp/signal_deliver")
int BPF_PROG(rocm_last_stamps, int signal)
{
	struct rocm_process *process;
	struct task_ids ids;

	if (signal != SIGKILL || !current_is_target(&ids))
		return 0;
	process = bpf_map_lookup_elem(&processes, &ids.pid);
	if (process && process->program == current_program())
		signals_sweep(process, ids.tid);
	return 0;
}

/* To have the kernel clear breakpoints that a child has inherited. */
static __always_inline void rocm_nothing(struct pt_regs *regs, __u64 cookie)
{
}

PROBE_PROGRAM(rocm_nothing)
