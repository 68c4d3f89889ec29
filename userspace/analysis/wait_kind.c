#include "analysis/wait_kind.h"

static const struct {
	const char *name, *title;
} kinds[WAIT_KIND_COUNT] = {
	[WAIT_KIND_LOCK] = { "lock", "lock" },
	[WAIT_KIND_DISK] = { "disk", "disk" },
	[WAIT_KIND_NETWORK] = { "network", "network" },
	[WAIT_KIND_CPU] = { "cpu", "waiting for a CPU" },
	[WAIT_KIND_OTHER] = { "other", "other" },
	[WAIT_KIND_PIPE] = { "pipe", "pipe or terminal" },
	[WAIT_KIND_CHILD] = { "child", "child process" },
	[WAIT_KIND_THREAD] = { "thread", "condition or join" },
	[WAIT_KIND_SLEEP] = { "sleep", "sleep" },
	[WAIT_KIND_POLL] = { "poll", "idle in a poll" },
};

/* A lock or a sleep may be made of a poll or a futex, so the first role that fits decides. */
enum wait_kind wait_kind_of(struct sites *sites, uint32_t stack, uint32_t state)
{
	static const struct {
		uint32_t role;
		enum wait_kind kind;
	} rules[] = {
		{ ROLE_SYNCS, WAIT_KIND_DISK },		  { ROLE_LOCKS, WAIT_KIND_LOCK },
		{ ROLE_SLEEPS, WAIT_KIND_SLEEP },	  { ROLE_POLLS, WAIT_KIND_POLL },
		{ ROLE_AWAITS_THREAD, WAIT_KIND_THREAD }, { ROLE_USES_PIPE, WAIT_KIND_PIPE },
		{ ROLE_USES_SOCKET, WAIT_KIND_NETWORK },  { ROLE_AWAITS_CHILD, WAIT_KIND_CHILD },
	};

	if (state == TRACE_RUNNABLE)
		return WAIT_KIND_CPU;
	if (state == TRACE_IO_WAIT)
		return WAIT_KIND_DISK;
	for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
		if (site_roles(sites, stack) & rules[i].role)
			return rules[i].kind;
	return WAIT_KIND_OTHER;
}

const char *wait_kind_name(enum wait_kind kind)
{
	return kinds[kind].name;
}

const char *wait_kind_title(enum wait_kind kind)
{
	return kinds[kind].title;
}
