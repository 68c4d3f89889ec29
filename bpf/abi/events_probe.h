/* The contract of probe.bpf.h and debuggers.bpf.c with userspace/probes. */
#pragma once

#include <linux/types.h>

/* Probes that one mode can have attached through tracefs at a time. */
#define PROBE_EVENT_MAX (1 << 20)

/* Of the map probe_cookies. */
struct probe_key {
	__u64 event; /* its id in tracefs */
	__u64 offset;
};

/* What the iterator of debuggers.bpf.c writes for each thread that is under ptrace. */
struct debugged_thread {
	__u32 pid, tid;
	__u64 code_version; /* differs once the process has other code mapped */
	__u64 has_had_probes;
};
