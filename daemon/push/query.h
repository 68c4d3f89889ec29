/* The query string of Pyroscope's /ingest, which names a profile's series and its time. */
#pragma once

#include "trace/model.h"

/*
 * For the caller to free. `process` is any of those in the profile, which share a unit and a
 * container. `part` counts from 1, and is 0 for a profile that was not split.
 */
char *push_query(const struct trace_header *header, const struct trace_process *process,
		 uint64_t duration_ns, unsigned int part);
