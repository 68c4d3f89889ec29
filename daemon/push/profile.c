#include "daemon/push/profile.h"

#include "analysis/sampling/profile.h"
#include "base/alloc.h"
#include "base/procfs.h"
#include "daemon/push/query.h"
#include "export/pprof.h"

/*
 * The server's defaults: it takes profiles of 4 MiB, but its rate limit passes only 2 MB at once.
 */
#define PART_SAMPLES_MAX 16000
#define PART_SIZE_MAX (1536 << 10)

struct conversion {
	const struct profile *profile;
	struct spool *spool;
	unsigned int parts; /* of the current series so far */
};

static const struct trace_process *process_of(const struct profile *profile,
					      const struct profile_entry *entry)
{
	return trace_process(profile->reader,
			     trace_thread(profile->reader, entry->thread)->process);
}

static int compare_series(const struct trace_process *a, const struct trace_process *b)
{
	return strcmp(a->container_id, b->container_id)	      ?:
	       strcmp(a->container_name, b->container_name) ?:
	       strcmp(a->pod_uid, b->pod_uid)		      ?:
							      strcmp(a->unit, b->unit);
}

/* Stacks that are alike then fall into the same part, and share its names. */
static int compare_entries(const void *a, const void *b, void *profile)
{
	const struct profile_entry *first = a, *second = b;

	return compare_series(process_of(profile, first), process_of(profile, second))
		       ?: COMPARE(first->node, second->node);
}

static int encode(const struct profile *profile, const struct pprof_options *options, char **body,
		  size_t *size, struct error *error)
{
	FILE *stream = open_memstream(body, size);
	int r = stream ? pprof_encode(profile, options, stream, error) : 0;

	if (!stream || fclose(stream) != 0)
		return error_set(error, ENOMEM,
				 "there is no memory for its profile; rotate more often");
	return r;
}

/* Returns -EMSGSIZE, and spools nothing, if the server would not take that much at once. */
static int spool_part(struct conversion *conversion, const struct profile_entry *entries,
		      size_t count, bool is_split, struct error *error)
{
	const struct profile *profile = conversion->profile;
	size_t size, inflated_size = 0;
	const struct pprof_options options = {
		.entries = entries,
		.entry_count = count,
		.series_labels = true,
		.inflated_size = &inflated_size,
	};
	AUTO_FREE char *body = NULL, *query = NULL;
	int r;

	if (count > PART_SAMPLES_MAX)
		return -EMSGSIZE;
	r = encode(profile, &options, &body, &size, error);
	if (r < 0)
		return r;
	if (inflated_size > PART_SIZE_MAX && count > 1)
		return -EMSGSIZE;
	query = push_query(trace_reader_header(profile->reader, 0), process_of(profile, entries),
			   source_span(profile->source).duration_ns,
			   is_split ? ++conversion->parts : 0);
	return spool_add(conversion->spool, query, body, size, error);
}

static int spool_series(struct conversion *conversion, const struct profile_entry *entries,
			size_t count, bool is_split, struct error *error)
{
	int r = spool_part(conversion, entries, count, is_split, error);

	if (r != -EMSGSIZE)
		return r;
	return spool_series(conversion, entries, count / 2, true, error)
		       ?: spool_series(conversion, entries + count / 2, count - count / 2, true,
				       error);
}

static int spool_profile(struct profile *profile, struct spool *spool, struct error *error)
{
	struct profile_entry *entries = profile->entries.items;
	size_t count = profile->entries.count;
	int r = 0;

	if (count)
		qsort_r(entries, count, sizeof(*entries), compare_entries, profile);
	for (size_t first = 0, end = 0; r == 0 && first < count; first = end) {
		const struct trace_process *process = process_of(profile, &entries[first]);
		struct conversion conversion = { .profile = profile, .spool = spool };

		while (end < count &&
		       compare_series(process, process_of(profile, &entries[end])) == 0)
			end++;
		r = spool_series(&conversion, entries + first, end - first, false, error);
	}
	return r;
}

int push_profile_spool(int trace_fd, struct spool *spool, struct error *error)
{
	const struct event_selection everything = { 0 };
	struct proc_path path = proc_fd_link(trace_fd);
	CLEANUP(source_freep) struct source *source = NULL;
	CLEANUP(profile_freep) struct profile *profile = NULL;
	int r = source_open((const char *[]){ path.text }, 1, &everything, NULL, &source, error);

	if (r < 0 || !(source_modes(source) & MODE_BIT(sampling_profile.mode)))
		return r;
	r = profile_build(source, &sampling_profile, &profile, error);
	return r < 0 ? r : spool_profile(profile, spool, error);
}
