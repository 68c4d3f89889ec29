/*
 * Which interrupt a CPU is serving, if any, for telling what causes a wake-up.
 *
 * A packet for the loopback device or a veth is delivered by a softirq on the sender's own CPU,
 * before its system call returns. Such a wake-up is the sender's. The same softirq may also deliver
 * packets from outside, so each is known by its address.
 */
#pragma once

#include "base/wait_cause.h"
#include "bpf/lib/target.bpf.h"

/* The kernel's numbers, plus one. */
enum softirq {
	SOFTIRQ_NONE,
	SOFTIRQ_TIMER = 2,
	SOFTIRQ_NET_TX,
	SOFTIRQ_NET_RX,
	SOFTIRQ_BLOCK,
	SOFTIRQ_IRQ_POLL,
};

struct interrupts {
	__u64 sent;	  /* a packet of the current task's that awaits delivery */
	__u64 delivering; /* one that is being delivered */
	__u32 softirq;
	bool in_timer, in_handler;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct interrupts);
} cpu_interrupts SEC(".maps");

static __always_inline struct interrupts *interrupts_get(void)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(&cpu_interrupts, &zero);
}

/* At a switch, when there is none. */
static __always_inline void interrupts_forget(void)
{
	struct interrupts *now = interrupts_get();

	if (now)
		*now = (struct interrupts){ 0 };
}

/* WAIT_SOCKET if it delivers the current task's packet; WAIT_UNKNOWN if none is known of. */
static __always_inline enum wait_cause interrupts_cause(void)
{
	const struct interrupts *now = interrupts_get();

	if (!now)
		return WAIT_UNKNOWN;
	if (now->in_timer)
		return WAIT_TIMER;
	if (now->in_handler)
		return WAIT_INTERRUPT;
	switch (now->softirq) {
	case SOFTIRQ_NONE:
		return WAIT_UNKNOWN;
	case SOFTIRQ_TIMER:
		return WAIT_TIMER;
	case SOFTIRQ_NET_TX:
	case SOFTIRQ_NET_RX:
		return now->delivering ? WAIT_SOCKET : WAIT_NETWORK;
	case SOFTIRQ_BLOCK:
	case SOFTIRQ_IRQ_POLL:
		return WAIT_DISK;
	default:
		return WAIT_INTERRUPT;
	}
}

#define INTERRUPT_PROGRAM(tracepoint, name, field, value)  \
	SEC("tp_btf/" tracepoint)                          \
	int name(__u64 *arguments)                         \
	{                                                  \
		struct interrupts *now = interrupts_get(); \
                                                           \
		if (now)                                   \
			now->field = (value);              \
		return 0;                                  \
	}

/* Each exit is attached before its entry. */
INTERRUPT_PROGRAM("hrtimer_expire_exit", tracectl_timed, in_timer, false)
INTERRUPT_PROGRAM("hrtimer_expire_entry", tracectl_timer, in_timer, true)
INTERRUPT_PROGRAM("irq_handler_exit", tracectl_handled, in_handler, false)
INTERRUPT_PROGRAM("irq_handler_entry", tracectl_handler, in_handler, true)

SEC("tp_btf/softirq_exit")
int BPF_PROG(tracectl_served, unsigned int softirq)
{
	struct interrupts *now = interrupts_get();

	if (!now)
		return 0;
	if (softirq + 1 == SOFTIRQ_NET_RX)
		now->sent = now->delivering = 0;
	now->softirq = SOFTIRQ_NONE;
	return 0;
}

INTERRUPT_PROGRAM("softirq_entry", tracectl_softirq, softirq, arguments[0] + 1)

/* What a delivery sends on, such as an acknowledgement or a forwarded packet, is the task's too. */
SEC("tp_btf/netif_rx")
int BPF_PROG(tracectl_sent, void *packet)
{
	struct interrupts *now = interrupts_get();

	if (now && !now->sent && !now->in_timer && !now->in_handler &&
	    (now->softirq == SOFTIRQ_NONE || now->delivering))
		now->sent = (__u64)packet;
	return 0;
}

SEC("tp_btf/netif_receive_skb")
int BPF_PROG(tracectl_deliver, void *packet)
{
	struct interrupts *now = interrupts_get();

	if (!now || now->delivering == (__u64)packet)
		return 0;
	now->delivering = now->sent == (__u64)packet ? now->sent : 0;
	if (now->delivering)
		now->sent = 0;
	return 0;
}
