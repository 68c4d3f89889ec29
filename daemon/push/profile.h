/* Turns a trace into a profile of CPU time for each series, and one of wall time if it has that. */
#pragma once

#include "daemon/push/overlap.h"
#include "daemon/push/spool.h"

/* Spools them. If it fails, some may have been spooled and the rest are lost. */
int push_profile_spool(int trace_fd, struct spool *spool, struct overlap_watch *overlaps,
		       struct error *error);
