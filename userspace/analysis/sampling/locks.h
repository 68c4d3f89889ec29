/* Contended locks: the time that threads lost on each, where they waited, and who held it. */
#pragma once

#include "analysis/sites.h"

/* The threads of one name, at one site. */
struct lock_user {
	const char *thread;
	uint32_t site;
	uint64_t ns;
};

typedef VEC(struct lock_user) lock_user_list;

struct lock {
	uint64_t address; /* 0 where each thread parks on its own futex: such locks go by their site
			   */
	bool is_gil;
	uint32_t thread; /* any that waited for it */
	uint64_t lost_ns, held_ns;
	lock_user_list waiters; /* their times add up to `lost_ns` */
	/*
	 * By where they let go of it. Their times add up to `held_ns`, and only their shares of
	 * that mean anything. One that was not seen has no thread.
	 */
	lock_user_list holders;
};

/* Each list has the largest first. */
typedef VEC(struct lock) lock_list;

/* Makes a pass over the source of `sites`. `locks` must be cleared even after a failure. */
int locks_find(struct sites *sites, lock_list *locks, struct error *error);
void locks_clear(lock_list *locks);
