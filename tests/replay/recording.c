#include "tests/replay/recording.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"

#include <err.h>
#include <fcntl.h>

static int by_time(const void *a, const void *b)
{
	const struct saved_head *left = *(void *const *)a, *right = *(void *const *)b;

	return COMPARE(left->time_ns, right->time_ns) ?: COMPARE(left, right);
}

struct recording recording_load(const char *path)
{
	struct recording recording = { 0 };
	size_t size;

	if (read_file_at(AT_FDCWD, path, 1 << 30, &recording.bytes, &size) < 0)
		errx(1, "cannot read %s", path);
	for (size_t at = 0; at < size;) {
		const struct saved_head *head = (const void *)(recording.bytes + at);

		vec_push(&recording.entries, head);
		at += sizeof(*head) + head->size;
	}
	vec_sort(&recording.entries, by_time);
	return recording;
}

void recording_clear(struct recording *recording)
{
	free(recording->bytes);
	vec_free(&recording->entries);
}

static struct mapped_file *open_file(struct file_cache *files, const char *path)
{
	AUTO_FREE char *whole = realpath(path, NULL);
	struct root *root = root_of(getpid(), NULL);
	struct mapped_file *file = whole ? file_cache_get_path(files, root, whole) : NULL;

	root_unref(root);
	return streq(path, "[vdso]") ? file_cache_get_vdso(files) : file;
}

struct target_change recording_change(const struct saved_head *entry, struct process *process,
				      struct file_cache *files)
{
	const struct saved_change *saved = (const void *)(entry + 1);
	size_t count = (entry->size - sizeof(*saved)) / sizeof(*saved->mappings);
	struct address_space *space = xmalloc(sizeof(*space) + count * sizeof(*space->mappings));
	struct target_change change = { .kind = saved->kind,
					.time_ns = clock_now(),
					.process = process_ref(process),
					.space = space,
					.tid = saved->tid };

	*space = (struct address_space){ .references = 1,
					 .version = saved->version,
					 .count = count };
	for (size_t i = 0; i < count; i++) {
		const struct saved_mapping *from = &saved->mappings[i];
		struct mapped_file *file = from->path[0] ? open_file(files, from->path) : NULL;

		space->mappings[i] = (struct mapping){
			.start = from->start,
			.end = from->end,
			.offset = from->offset,
			.file = file,
			.since = from->since,
			.kind = from->path[0] && !file ? MAPPING_ANONYMOUS : from->kind,
			.replaced_ns = from->was_replaced ? change.time_ns : 0,
		};
	}
	if (saved->new_mapping >= 0)
		change.mapping = &space->mappings[saved->new_mapping];
	memcpy(change.name, saved->name, sizeof(change.name));
	return change;
}
