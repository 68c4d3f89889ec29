#include "probes/strangers.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "probes/moved_code.h"
#include "target/target_map.h"

struct search {
	int targets_fd;
	struct strangers *items;
	size_t count;
	pid_t pid;
	pid_t *last; /* for each item, the last process that was counted */
};

static void note_mapping(void *context, const struct map_report *map)
{
	struct search *search = context;

	for (size_t i = 0; i < search->count; i++) {
		struct strangers *item = &search->items[i];

		if (search->last[i] == search->pid || !file_identity_matches(&item->file, map))
			continue;
		search->last[i] = search->pid;
		/* A target's child shows in /proc a moment before it is listed, and may have ended.
		 */
		if (target_map_has(search->targets_fd, search->pid) ||
		    !proc_live_thread(search->pid))
			continue;
		item->oldest = item->oldest ?: search->pid;
		item->count++;
		item->copies_code |= moved_code_request(search->pid, item->file.path, true) != NULL;
	}
}

void strangers_find(int targets_fd, struct strangers *items, size_t count)
{
	AUTO_FREE pid_t *last = xcalloc(count, sizeof(*last));
	struct search search = { targets_fd, items, count, 0, last };
	AUTO_VEC pid_list pids = { 0 };

	proc_list_processes(&pids);
	vec_foreach(pid, &pids) {
		search.pid = *pid;
		if (!target_map_has(targets_fd, *pid))
			proc_visit_maps(proc_live_thread(*pid), note_mapping, &search);
	}
}
