/*
 * Takes out the probes that have been hit, by attaching a set of the rest and then closing the old
 * one. A hot probe all but stops its thread, so this has a thread of its own, which the BPF program
 * wakes. The functions are for the control thread.
 */
#pragma once

#include "modes/coverage/sites.h"
#include "probes/prober.h"

/* Does not change while anything is watched in it. */
struct covered_file {
	struct probed_file *probed;
	site_list sites;
	uint32_t first_site; /* the number of sites.items[0] */
	int fd;
	const char *path;
};

/* The BPF program's variables, and its bell. */
struct sweeper_maps {
	uint64_t *hit_sites;
	const uint64_t *set_hits;
	int bell_fd;
};

struct sweeper;
struct watch;

/* `refused` is told, on either thread, the number of each site that the kernel will not probe. */
int sweeper_new(struct prober *prober, struct sweeper_maps maps,
		void (*refused)(void *context, uint32_t site), void *context, struct sweeper **out,
		struct error *error);
void sweeper_free(struct sweeper *sweeper);

/*
 * Probes the sites of the file that have not been hit, in one process or with pid 0 in all.
 * `*out` starts as NULL; after -EINPROGRESS, call again with it to go on.
 */
int sweeper_watch(struct sweeper *sweeper, const struct covered_file *file, pid_t pid,
		  struct watch **out, struct error *error);
void sweeper_unwatch(struct sweeper *sweeper, struct watch *watch);

/* Has its sets replaced when they are next tidied, even if none of their probes is spent. */
void sweeper_shed(struct sweeper *sweeper, struct watch *watch);

/* Waits until the sets of all that is no longer watched have been closed. */
void sweeper_wait(struct sweeper *sweeper);

/* Has spent probes that are not hot taken out as well, as far as that is cheap. */
void sweeper_tidy(struct sweeper *sweeper);

/* True once after a set could not be replaced, and so stays as it is. */
bool sweeper_take_failure(struct sweeper *sweeper, struct error *error);
