/*
 * Attaches a BPF program to many places of one file, in one process or in all, with a cookie for
 * each: by one uprobe_multi link, or by one tracefs event where that cannot be had. The program is
 * written with PROBE_PROGRAM() of bpf/lib/probe.bpf.h. Any thread may attach and close.
 */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct bpf_object;
struct prober;
struct probe_set;

struct prober_support {
	bool multi; /* otherwise tracefs is used, as it is under TRACECTL_ATTACH=tracefs */
	bool sessions;
};

/* Fails if this host offers no way to attach. */
int prober_check_host(struct prober_support *support, struct error *error);

/* Between the skeleton's open and its load. The object must outlive the prober. */
int prober_new(struct bpf_object *object, struct prober **out, struct error *error);

/* Waits for the sets that are closing. All must have been closed. */
void prober_free(struct prober *prober);

/* Whether sets are links, which close side by side; tracefs events close one after another. */
bool prober_has_links(const struct prober *prober);

/* Whether a program NAME_session is loaded, which can veto the return probe of each call. */
bool prober_has_sessions(const struct prober *prober);

struct probe {
	uint64_t offset;
	uint64_t cookie; /* not 0 */
	/*
	 * The offset of a counter that the kernel raises in each process for as long as that has
	 * the probe; or 0. All probes at one place must give the same.
	 */
	uint64_t semaphore;
};

struct probe_request {
	const char *program; /* the name given to PROBE_PROGRAM() */
	bool at_return;	     /* return probes, whose offsets are entry sites */
	/* Entry and return, for NAME_session. -EOPNOTSUPP once the first thread has left. */
	bool session;
	/* All its threads, through execs; the file need not be mapped yet. 0: every process. */
	pid_t pid;
	int file_fd;		    /* O_PATH will do */
	const char *path;	    /* for errors */
	const struct probe *probes; /* at least one, and no offset twice */
	size_t count;
	/* Told of each probe that the kernel refuses; without it, one such fails them all. */
	void (*refused)(void *context, const struct probe *probe);
	void *context;
};

/*
 * -ESRCH if the process is gone. A set cannot be changed: to replace it without a gap, attach the
 * new one and then close the old. In between a hit runs the program twice, first for the newer set.
 */
int probe_set_attach(struct prober *prober, const struct probe_request *request,
		     struct probe_set **out, struct error *error);

/* Returns at once: the kernel takes a while, so sets close on other threads, many at a time. */
void probe_set_close(struct probe_set *set);

/* How often the program has run for a process that is no target. */
uint64_t prober_stranger_hits(const struct prober *prober);

/* Whether so many sets are still closing that none should be added without need. */
bool prober_is_backed_up(struct prober *prober);

/* Waits until the program runs no more for any set that has been closed. */
void prober_wait(struct prober *prober);

/*
 * Only until their probes are out: a run that has begun may go on. Never held up by other probes.
 */
void prober_wait_removed(struct prober *prober);
