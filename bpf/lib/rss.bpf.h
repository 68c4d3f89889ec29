/* A process's resident pages, as /proc/PID/stat has them: less what each CPU has yet to add in. */
#pragma once

#include "vmlinux/sched.h"

enum {
	RSS_FILE = 0,
	RSS_ANONYMOUS = 1,
	RSS_SHARED = 3,
};

/* `kind` must be a constant. */
#define resident_pages_of(mm, kind)                                                               \
	(bpf_core_field_exists(((struct mm_struct___atomic *)(mm))->rss_stat)                     \
		 ? BPF_CORE_READ((struct mm_struct___atomic *)(mm), rss_stat.count[kind].counter) \
		 : BPF_CORE_READ((struct mm_struct___sched *)(mm), rss_stat[kind].count))

static __always_inline __u64 resident_pages(void *mm)
{
	__s64 pages = resident_pages_of(mm, RSS_FILE) + resident_pages_of(mm, RSS_ANONYMOUS) +
		      resident_pages_of(mm, RSS_SHARED);

	return pages > 0 ? pages : 0;
}
