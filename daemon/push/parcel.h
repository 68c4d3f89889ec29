/*
 * A profile as it waits in the spool, whichever protocol will carry it: its series as a URL's
 * query, "series=SERVICE&KEY=VALUE...", and then its gzipped pprof.
 */
#pragma once

#include "daemon/push/spool.h"
#include "export/pprof_reader.h"
#include "export/series.h"

/*
 * Before compression, and also the most of one request. By default Pyroscope takes profiles of
 * 4 MiB, but its rate limit passes only 2 MB at once.
 */
#define PARCEL_SIZE_MAX (1536 << 10)

struct parcel {
	struct spool_file file;
	struct series series;
	struct protobuf inflated;
	struct pprof_parts pprof;
};

int parcel_spool(struct spool *spool, const struct series *series, struct protobuf_view pprof,
		 struct error *error);

/* As spool_borrow(). `parcel` is written only if it returns 1. */
int parcel_borrow(struct spool *spool, struct parcel *parcel);
void parcel_clear(struct parcel *parcel);

/* Whether its time is that of the wall clock, and not the CPU's. */
bool parcel_is_wall(const struct parcel *parcel);

/* Whether it has bytes, and no time. */
bool parcel_is_space(const struct parcel *parcel);
