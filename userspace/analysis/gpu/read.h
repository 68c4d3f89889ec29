/* The jobs, waits, dispatches and other GPU events that the user's filters select. */
#pragma once

#include "analysis/gpu/jobs.h"
#include "analysis/profile.h"
#include "analysis/source.h"

/*
 * Makes a pass over `source`. A job is selected by its submitter, and if any part of it is in the
 * window. The sink's `event` also gets the counters of the GPU's sensors. Rings last for the call.
 */
int gpu_read(struct source *source, const struct gpu_sink *sink, struct error *error);

/* The part of a stretch of time that lies in the window. */
uint64_t gpu_time_in_window(const struct source *source, uint64_t start_ns, uint64_t end_ns);

/* The part of the job's time on its ring that lies in the window. */
uint64_t gpu_busy_in_window(const struct source *source, const struct gpu_job *job);

extern const struct profile_type gpu_profile;
