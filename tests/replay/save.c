/*
 * Linked into a copy of tracectl by the linker's --wrap, this saves the samples and changes of a
 * capture to the file SAVE_TO. With SAVE_SHIPPED set the kernel gets no tables, and so ships every
 * stack.
 */
#include "base/alloc.h"
#include "base/text.h"
#include "base/thread.h"
#include "pipeline/ring.h"
#include "stacks/kernel_tables.h"
#include "tests/replay/recording.h"

#include <err.h>

#define WRAP(result, name, ...)                                   \
	result real_##name(__VA_ARGS__) __asm__("__real_" #name); \
	result wrap_##name(__VA_ARGS__) __asm__("__wrap_" #name); \
	result wrap_##name(__VA_ARGS__)

static void save(struct saved_head head, const void *body)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static FILE *file;
	LOCK_SCOPE(&lock);

	file = file ?: fopen(getenv("SAVE_TO") ?: "", "we");
	if (!file || !fwrite(&head, sizeof(head), 1, file) || !fwrite(body, head.size, 1, file))
		err(1, "cannot write to SAVE_TO");
}

static void save_sample(UNUSED void *context, const struct event_header *event, size_t size)
{
	if (event->mode != EVENT_MODE_CORE)
		save((struct saved_head){ event->time_ns, false, size }, event);
}

WRAP(struct batch *, ring_take, struct ring *ring)
{
	struct batch *batch = real_ring_take(ring);

	if (batch)
		batch_visit(batch, 0, save_sample, NULL);
	return batch;
}

WRAP(void, space_history_apply, struct space_history *history, const struct target_change *change)
{
	const struct address_space *space = change->space;
	size_t size = sizeof(struct saved_change) + space->count * sizeof(struct saved_mapping);
	AUTO_FREE struct saved_change *saved = xcalloc(1, size);
	AUTO_FREE char *folder = xchecked(getcwd(NULL, 0));

	*saved = (struct saved_change){
		.serial = change->process->serial,
		.version = space->version,
		.kind = change->kind,
		.pid = change->process->pid,
		.tid = change->tid,
		.new_mapping = change->mapping ? (int)(change->mapping - space->mappings) : -1
	};
	memcpy(saved->name, change->name, sizeof(saved->name));
	for (size_t i = 0; i < space->count; i++) {
		const struct mapping *from = &space->mappings[i];
		const char *path = from->file ? mapped_file_path(from->file) : "";
		struct saved_mapping *to = &saved->mappings[i];

		*to = (struct saved_mapping){ from->start, from->end,  from->offset,
					      from->since, from->kind, from->replaced_ns != 0,
					      "" };
		snprintf(to->path, sizeof(to->path), "%s",
			 text_after(path, folder) ? text_after(path, folder) + 1 : path);
	}
	save((struct saved_head){ change->time_ns, true, size }, saved);
	real_space_history_apply(history, change);
}

WRAP(void, kernel_tables_want_process, struct kernel_tables *tables, pid_t pid)
{
	if (!getenv("SAVE_SHIPPED"))
		real_kernel_tables_want_process(tables, pid);
}
