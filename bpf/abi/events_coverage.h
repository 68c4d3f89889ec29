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

/* Sites are numbered from 1, over all files. */
#define COVERAGE_COOKIE(counter, site) ((__u64)(counter) << 32 | (site))

/* The first hit of a site. */
struct coverage_event {
	struct event_header header;
	__u64 site;
};
