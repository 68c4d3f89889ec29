/* Memory mode's tracks: each process's live heap and resident growth, and its largest functions'.
 */
#include "analysis/memory/functions.h"
#include "analysis/memory/owner.h"
#include "base/alloc.h"
#include "base/text.h"
#include "export/perfetto.h"

#define FUNCTION_TRACKS 10 /* of the heap, and as many of pages */

struct track {
	uint64_t parent;
	char *name;
	uint64_t bytes;
	bool is_changed;
};

struct tracks {
	struct perfetto *perfetto;
	struct memory_summary summary;
	struct owners owners;
	struct intern chosen; /* names of functions, each after its kind of memory */
	struct intern keys;
	VEC(struct track) all;
	id_list changed;
	uint64_t time_ns;
};

static void tracks_clear(struct tracks *tracks)
{
	vec_foreach(track, &tracks->all)
		free(track->name);
	vec_free(&tracks->all);
	vec_free(&tracks->changed);
	intern_clear(&tracks->chosen);
	intern_clear(&tracks->keys);
	owners_clear(&tracks->owners);
	memory_summary_clear(&tracks->summary);
}

static char *track_name(const struct usage *usage, bool is_heap, const char *function)
{
	bool is_estimate = is_heap ? usage->heap_is_estimate : usage->pages_are_estimate;

	return xasprintf("%s%s%s%s", is_heap ? "live heap" : "resident growth",
			 is_estimate ? " (estimated)" : "", function ? ": " : "", function ?: "");
}

static void choose_functions(struct tracks *tracks, bool is_heap)
{
	memory_rows *rows = &tracks->summary.functions;

	memory_rows_sort(rows, is_heap ? MEMORY_BY_GROWTH : MEMORY_BY_RESIDENT);
	for (size_t i = 0; i < MIN(rows->count, FUNCTION_TRACKS); i++) {
		AUTO_FREE char *name =
			track_name(&tracks->summary.usage, is_heap, rows->items[i].name);

		if (is_heap ? rows->items[i].live.bytes : rows->items[i].resident.bytes)
			intern_string(&tracks->chosen, name);
	}
}

/* The sites of a process are written at one moment, which makes one value. */
static void write_changed(struct tracks *tracks)
{
	vec_foreach(index, &tracks->changed) {
		struct track *track = &tracks->all.items[*index];

		perfetto_counter(
			tracks->perfetto, track->parent, tracks->time_ns,
			&(struct trace_counter){ track->name, "bytes", (int64_t)track->bytes });
		track->is_changed = false;
	}
	tracks->changed.count = 0;
}

static void add_to_track(struct tracks *tracks, uint32_t thread, const char *name, uint64_t change)
{
	uint64_t parent = perfetto_process_track(tracks->perfetto, thread);
	AUTO_FREE char *key = xasprintf("%jx %s", (uintmax_t)parent, name);
	uint32_t index = intern_string(&tracks->keys, key) - 1;

	if (index == tracks->all.count)
		vec_push(&tracks->all, { .parent = parent, .name = xstrdup(name) });
	tracks->all.items[index].bytes += change;
	if (!tracks->all.items[index].is_changed)
		vec_push(&tracks->changed, index);
	tracks->all.items[index].is_changed = true;
}

static void add_change(void *context, const struct usage_change *change)
{
	struct tracks *tracks = context;
	const struct profile *names = tracks->summary.names;
	const struct usage *usage = &tracks->summary.usage;
	bool is_heap = usage_is_heap(change->site), is_new = !change->site->is_told;
	uint32_t symbol = profile_node(names, owner_node(&tracks->owners, change->site))->symbol;
	AUTO_FREE char *total = track_name(usage, is_heap, NULL);
	AUTO_FREE char *own = track_name(usage, is_heap, names->symbols.items[symbol].name);
	uint64_t bytes = change->live_bytes + (is_new ? change->site->start_bytes : 0);

	if (!bytes)
		return;
	if (change->time_ns != tracks->time_ns)
		write_changed(tracks);
	tracks->time_ns = change->time_ns;
	add_to_track(tracks, change->thread, total, bytes);
	if (intern_find(&tracks->chosen, own, strlen(own)))
		add_to_track(tracks, change->thread, own, bytes);
}

perfetto_part perfetto_write_memory;

int perfetto_write_memory(struct perfetto *perfetto, struct source *source, struct error *error)
{
	CLEANUP(tracks_clear) struct tracks tracks = { .perfetto = perfetto };
	CLEANUP(usage_clear) struct usage changes = { .changed = add_change, .context = &tracks };
	int r = memory_summarize(source, &tracks.summary, error);

	if (r < 0)
		return r;
	tracks.owners.profile = tracks.summary.names;
	choose_functions(&tracks, true);
	choose_functions(&tracks, false);
	source_begin(source, MODE_BIT(MODE_MEMORY));
	r = usage_read(&changes, source, error);
	write_changed(&tracks);
	vec_foreach(account, &changes.accounts)
		if (account->last.flags & TRACE_ACCOUNT_KILLED)
			perfetto_instant(
				perfetto,
				&(struct perfetto_event){
					.track = perfetto_thread_track(perfetto, account->thread)
							 ?: perfetto_track(perfetto, 0, "tracectl"),
					.category = "memory",
					.name = "killed for lack of memory",
					.start_ns = account->killed_ns });
	return r;
}
