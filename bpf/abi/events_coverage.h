/* The contract between coverage.bpf.c and modes/coverage. */
#pragma once

#include "bpf/abi/events.h"

#define COVERAGE_MAX_SITES (1 << 23)
/* Sets of probes whose hits are counted apart. More than this share counters. */
#define COVERAGE_COUNTERS 4096
/* A counter has first hits in its high half, and repeated ones in its low half. */
#define COVERAGE_FIRST_HIT (1ULL << 32)
/* This many repeated hits on a set ring the bell: its spent probes are costing time. */
#define COVERAGE_HITS_PER_BELL 64

union coverage_cookie {
	struct {
		__u32 site; /* they are numbered from 1, over all files */
		__u16 counter : 12;
		__u16 condition : 4;
		/* On a branch, how far on the site is that it leads to if taken; else the next
		 * runs. */
		__s16 taken;
	};
	__u64 value;
};

/* In `site`: the probe is on the conditional jump that ends it. */
#define COVERAGE_AT_BRANCH (1U << 31)

/* The first hit of a site. */
struct coverage_event {
	struct event_header header;
	__u64 site;
};
