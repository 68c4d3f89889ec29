/* The contract between probe.bpf.h and userspace/probes. */
#pragma once

#include <linux/types.h>

/* Probes that one mode can have attached through tracefs at a time. */
#define PROBE_EVENT_MAX (1 << 20)

/* Of the map probe_cookies. */
struct probe_key {
	__u64 event; /* its id in tracefs */
	__u64 offset;
};
