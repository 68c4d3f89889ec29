#include "daemon/push/overlap.h"

#include "base/alloc.h"
#include "base/text.h"
#include "export/series.h"

#define CAPTURES_MAX 256
#define WARNINGS_MAX 1000

struct pushed_file {
	char *capture;
	struct span span;
	struct idmap pids;
};

static void pushed_file_free(struct pushed_file *file)
{
	free(file->capture);
	idmap_clear(&file->pids);
	free(file);
}

/* A pid that both have at the same time, or 0. */
static uint32_t shared_pid(const struct pushed_file *a, const struct pushed_file *b)
{
	if (a->span.end_ns <= b->span.start_ns || b->span.end_ns <= a->span.start_ns)
		return 0;
	idmap_foreach(entry, &a->pids)
		if (idmap_get(&b->pids, entry->key))
			return entry->key;
	return 0;
}

static void compare(struct overlap_watch *watch, const struct pushed_file *a,
		    const struct pushed_file *b)
{
	uint32_t pid = shared_pid(a, b), known = intern_count(&watch->warned);
	bool in_order = strcmp(a->capture, b->capture) < 0;
	AUTO_FREE char *pair = NULL;

	if (!pid || known == WARNINGS_MAX)
		return;
	pair = xasprintf("%s and %s", (in_order ? a : b)->capture, (in_order ? b : a)->capture);
	if (intern_string(&watch->warned, pair) > known)
		notify(watch->notifier,
		       "the captures %s both push process %u, so the server counts its time twice; "
		       "keep one, or query by the label capture",
		       pair, pid);
}

void overlap_watch_add(struct overlap_watch *watch, const struct profile *profile)
{
	struct pushed_file *file = xcalloc(1, sizeof(*file));
	size_t kept = 0;

	file->capture = xstrdup(trace_reader_header(profile->reader, 0)->name);
	file->span = source_span(profile->source);
	vec_foreach(entry, &profile->entries)
		if (series_process(profile, entry)->pid)
			idmap_set(&file->pids, series_process(profile, entry)->pid, true);
	for (size_t i = 0; i < watch->latest.count; i++) {
		struct pushed_file *other = watch->latest.items[i];
		bool is_earlier = streq(other->capture, file->capture);

		if (!is_earlier)
			compare(watch, file, other);
		if (is_earlier || (i == 0 && watch->latest.count > CAPTURES_MAX))
			pushed_file_free(other);
		else
			watch->latest.items[kept++] = other;
	}
	watch->latest.count = kept;
	vec_push(&watch->latest, file);
}

void overlap_watch_clear(struct overlap_watch *watch)
{
	vec_foreach(file, &watch->latest)
		pushed_file_free(*file);
	vec_free(&watch->latest);
	intern_clear(&watch->warned);
}
