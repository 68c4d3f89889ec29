#include "daemon/push/profile.h"

#include "analysis/memory/profile.h"
#include "analysis/sampling/profile.h"
#include "base/alloc.h"
#include "base/procfs.h"
#include "base/text.h"
#include "daemon/push/parcel.h"
#include "export/pprof.h"

#define PART_SAMPLES_MAX 16000 /* Pyroscope's default */

struct conversion {
	const struct profile *profile;
	const struct series *capture;
	struct spool *spool;
	enum pprof_values values;
	unsigned int parts; /* of the current series so far */
};

/* Returns -EMSGSIZE, and spools nothing, if the server would not take that much at once. */
static int spool_part(struct conversion *conversion, const struct profile_entry *entries,
		      size_t count, bool is_split, struct error *error)
{
	const struct pprof_options options = { .entries = entries,
					       .entry_count = count,
					       .values = conversion->values,
					       .labels = PPROF_LABEL_PROCESS };
	CLEANUP(protobuf_clear) struct protobuf pprof = { 0 };
	CLEANUP(series_clear) struct series series = { 0 };
	const char *metric = conversion->profile->type->metric ?: "";
	AUTO_FREE char *part = NULL;

	if (count > PART_SAMPLES_MAX)
		return -EMSGSIZE;
	pprof_encode(conversion->profile, &options, &pprof);
	if (pprof.bytes.count > PARCEL_SIZE_MAX && count > 1)
		return -EMSGSIZE;
	/* Profiles of one series and one time would be taken for copies of each other. */
	if (is_split)
		part = xasprintf("%s%u", metric, ++conversion->parts);
	series_add(&series, "part", part ?: metric);
	series_describe(&series, conversion->capture, series_process(conversion->profile, entries));
	return parcel_spool(conversion->spool, &series, protobuf_view(&pprof), error);
}

static int spool_parts(struct conversion *conversion, const struct profile_entry *entries,
		       size_t count, bool is_split, struct error *error)
{
	int r = spool_part(conversion, entries, count, is_split, error);

	if (r != -EMSGSIZE)
		return r;
	return spool_parts(conversion, entries, count / 2, true, error)
		       ?: spool_parts(conversion, entries + count / 2, count - count / 2, true,
				      error);
}

/* Neither threads nor states are told apart in a push. */
static bool are_alike(const struct profile *profile, const struct profile_entry *a,
		      const struct profile_entry *b)
{
	return a->node == b->node &&
	       streq(series_process(profile, a)->name, series_process(profile, b)->name);
}

static int spool_series(struct conversion *conversion, enum pprof_values values,
			const struct profile_entry *entries, size_t count, struct error *error)
{
	AUTO_VEC VEC(struct profile_entry) merged = { 0 };

	for (const struct profile_entry *entry = entries; entry < entries + count; entry++) {
		if (values == PPROF_RUNNING && entry->state != TRACE_RUNNING)
			continue;
		if (merged.count && are_alike(conversion->profile, &vec_last(&merged), entry)) {
			vec_last(&merged).count += entry->count;
			vec_last(&merged).value += entry->value;
		} else {
			vec_push(&merged, *entry);
		}
	}
	conversion->values = values;
	conversion->parts = 0;
	return merged.count ? spool_parts(conversion, merged.items, merged.count, false, error) : 0;
}

/* Also in a file in which nothing waited, or the series would have holes. */
static bool has_wall_time(const struct profile *profile)
{
	return profile_total(profile).blocked ||
	       strcasestr(trace_reader_header(profile->reader, 0)->options, "--clock wall");
}

/* The two kinds of time go apart, since Pyroscope names all of a profile after one of its types. */
static int spool_profile(struct profile *profile, struct spool *spool, struct error *error)
{
	CLEANUP(series_clear) struct series capture = { 0 };
	struct conversion conversion = { .profile = profile, .capture = &capture, .spool = spool };
	bool wall = profile->period_ns && has_wall_time(profile);
	int r = 0;

	series_describe_capture(&capture, profile->source);
	series_sort(profile);
	for (size_t first = 0, count; r == 0 && first < profile->entries.count; first += count) {
		const struct profile_entry *entries = &profile->entries.items[first];

		count = series_length(profile, first);
		r = spool_series(&conversion, PPROF_RUNNING, entries, count, error);
		if (r == 0 && wall)
			r = spool_series(&conversion, PPROF_WALL, entries, count, error);
	}
	return r;
}

/* `overlaps` may be NULL. */
static int spool_type(struct source *source, const struct profile_type *type, struct spool *spool,
		      struct overlap_watch *overlaps, struct error *error)
{
	CLEANUP(profile_freep) struct profile *profile = NULL;
	int r;

	if (!(source_modes(source) & MODE_BIT(type->mode)))
		return 0;
	r = profile_build_metric(source, type, &profile, error);
	if (r < 0)
		return r;
	if (overlaps)
		overlap_watch_add(overlaps, profile);
	return spool_profile(profile, spool, error);
}

int push_profile_spool(int trace_fd, struct spool *spool, struct overlap_watch *overlaps,
		       struct error *error)
{
	const struct event_selection everything = { 0 };
	struct proc_path path = proc_fd_link(trace_fd);
	CLEANUP(source_freep) struct source *source = NULL;
	int r = source_open((const char *[]){ path.text }, 1, &everything, NULL, &source, error);

	if (r == 0)
		r = spool_type(source, &sampling_profile, spool, overlaps, error);
	for (size_t i = 0; r == 0 && memory_metrics[i]; i++)
		r = spool_type(source, memory_metrics[i], spool, NULL, error);
	return r;
}
