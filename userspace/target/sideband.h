/* perf's reports of executable mappings, execs and renamed threads, from every CPU. */
#pragma once

#include "base/error.h"
#include "base/procfs.h"

struct sideband_record {
	enum {
		SIDEBAND_MAP,
		SIDEBAND_NAME,
		SIDEBAND_EXEC,
		SIDEBAND_LOST
	} kind;
	uint64_t time_ns;
	pid_t pid, tid;
	struct map_report map; /* for a name or an exec, only `path`: the thread's name */
};

struct sideband;

/* Every record makes `epoll_fd` readable. */
int sideband_new(int epoll_fd, struct sideband **out, struct error *error);
void sideband_free(struct sideband *sideband);

/* Follows CPUs that come online. Returns how many have, whose records until now are missing. */
int sideband_update(struct sideband *sideband, struct error *error);

/* Visits what is new, one CPU after another. */
void sideband_read(struct sideband *sideband,
		   void (*visit)(void *context, const struct sideband_record *record),
		   void *context);
