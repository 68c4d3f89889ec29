/* Who may capture what. Root may do anything; these are the rules for everybody else. */
#pragma once

#include "base/clock.h"
#include "capture/handles.h"
#include "daemon/config/config.h"
#include "daemon/peer.h"

#define ACCESS_MAX_FILES 4096 /* in a user's folder */
/* Nothing cuts a grace period short, so it holds up root's stop and the daemon's exit too. */
#define ACCESS_MAX_GRACE_NS (10 * NS_PER_SEC)

/* What a user's live captures take already. */
struct user_usage {
	uint32_t captures;
	uint64_t memory;
};

/* What the rings and the queue of such a capture take. */
uint64_t access_memory_needed(const struct capture_options *options, unsigned int cpus);

/*
 * Where no ring size was asked for and the usual one is too much for so many CPUs, sets a smaller
 * one that fits, if there is one, and returns true.
 */
bool access_fit_rings(struct capture_options *options, unsigned int cpus,
		      const struct user_usage *usage, const struct user_limits *limits);

int access_check_limits(const struct capture_options *options, unsigned int cpus,
			const struct user_usage *usage, const struct user_limits *limits,
			struct error *error);

int access_check_target(const struct peer *peer, const struct capture_options *options,
			const struct capture_handles *handles, struct error *error);

/*
 * Opens the user's own folder in the state folder, making it if need be, and takes what it holds
 * from *disk_left. Returns the descriptor.
 */
int access_open_user_folder(const struct peer *peer, int state_dir, uint64_t *disk_left,
			    struct error *error);

static inline bool access_may_see(const struct peer *peer, const struct peer *owner)
{
	return peer->privileged || peer->credentials.uid == owner->credentials.uid;
}
