/* The kinds of probe that a pattern can choose, by its prefix. */
#pragma once

#include "base/text.h"

#define USDT_PREFIX "usdt:"
#define SYSCALL_PREFIX "syscall:"

enum probe_kind {
	PROBE_FUNCTION,
	PROBE_USDT,
	PROBE_SYSCALL,
};

/* A second colon makes it C++, as in syscall::wrap. */
static inline enum probe_kind probe_kind_of(const char *pattern)
{
	if (text_after(pattern, USDT_PREFIX) && !text_after(pattern, USDT_PREFIX ":"))
		return PROBE_USDT;
	if (text_after(pattern, SYSCALL_PREFIX) && !text_after(pattern, SYSCALL_PREFIX ":"))
		return PROBE_SYSCALL;
	return PROBE_FUNCTION;
}
