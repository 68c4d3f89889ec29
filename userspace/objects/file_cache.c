#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/thread.h"
#include "objects/file_private.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>

#define DELETED " (deleted)"
/* A file that nobody maps keeps its id for this long, and so its tables in the kernel. */
#define IDLE_MAX_NS (120 * NS_PER_SEC)
#define IDLE_MAX_FILES 1024
#define SWEEP_NS (2 * NS_PER_SEC)
#define MAX_NOTICES 1000

static struct mapped_file *file_new(struct file_cache *cache, const char *path)
{
	struct mapped_file *file = xcalloc(1, sizeof(*file));
	size_t length = strlen(path);

	file->cache = cache;
	file->id = ++cache->last_id;
	file->path =
		xstrndup(path, text_ends_with(path, DELETED) ? length - strlen(DELETED) : length);
	file->fd = -1;
	file->debug_pins.debug = -1;
	file->debug_pins.shared = -1;
	return file;
}

struct file_cache *file_cache_new(const struct file_cache_owner *owner)
{
	struct file_cache *cache = xmalloc(sizeof(*cache));

	*cache = (struct file_cache){
		.references = 1,
		.store = owner->store ? object_store_ref(owner->store)
				      : object_store_new(STORE_DEFAULT_BUDGET),
		.client = owner->client ? xmemdup(owner->client, sizeof(*owner->client)) : NULL,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.parts_lock = PTHREAD_MUTEX_INITIALIZER,
		.part_changed = PTHREAD_COND_INITIALIZER,
		.owner_lock = PTHREAD_MUTEX_INITIALIZER,
		.owner = *owner,
	};
	cache->vdso = file_new(cache, "[vdso]");
	cache->compat_vdso = file_new(cache, "[vdso]");
	cache->number = object_store_join(cache->store);
	return cache;
}

struct object_store *file_cache_store(const struct file_cache *cache)
{
	return cache->store;
}

const struct credentials *file_cache_client(const struct file_cache *cache)
{
	return cache->client;
}

void file_cache_tell_loaded(struct file_cache *cache)
{
	LOCK_SCOPE(&cache->owner_lock);

	if (!cache->closed && cache->owner.loaded)
		cache->owner.loaded(cache->owner.context);
}

void file_cache_tell_once(struct file_cache *cache, const char *text)
{
	LOCK_SCOPE(&cache->owner_lock);
	uint32_t told = intern_count(&cache->told);

	if (!cache->closed && told < MAX_NOTICES && intern_string(&cache->told, text) > told)
		notify(cache->owner.notifier, "%s", text);
}

void file_cache_close(struct file_cache *cache)
{
	pthread_mutex_lock(&cache->owner_lock);
	cache->closed = true;
	pthread_mutex_unlock(&cache->owner_lock);
	LOCK_SCOPE(&cache->parts_lock);
	pthread_cond_broadcast(&cache->part_changed);
}

void file_cache_free(struct file_cache *cache)
{
	if (!cache)
		return;
	file_cache_close(cache);
	file_cache_unref(cache);
}

struct file_cache *file_cache_ref(struct file_cache *cache)
{
	cache->references++;
	return cache;
}

void file_cache_unref(struct file_cache *cache)
{
	if (--cache->references)
		return;
	idmap_foreach(entry, &cache->by_inode) {
		for (struct mapped_file *file = entry->pointer, *next; file; file = next) {
			next = file->next;
			mapped_file_destroy(file);
		}
	}
	mapped_file_destroy(cache->vdso);
	mapped_file_destroy(cache->compat_vdso);
	idmap_clear(&cache->by_inode);
	idmap_clear(&cache->stalled_until);
	intern_clear(&cache->told);
	object_store_leave(cache->store);
	object_store_unref(cache->store);
	free(cache->client);
	free(cache);
}

static bool stat_regular(int fd, struct statx *stat)
{
	return statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS, stat) == 0 &&
	       S_ISREG(stat->stx_mode);
}

static bool same_time(const struct statx_timestamp *a, const struct statx_timestamp *b)
{
	return a->tv_sec == b->tv_sec && a->tv_nsec == b->tv_nsec;
}

static bool same_content(const struct statx *a, const struct statx *b)
{
	return a->stx_dev_major == b->stx_dev_major && a->stx_dev_minor == b->stx_dev_minor &&
	       a->stx_ino == b->stx_ino && a->stx_size == b->stx_size &&
	       same_time(&a->stx_mtime, &b->stx_mtime) && same_time(&a->stx_ctime, &b->stx_ctime);
}

/* Whether two paths are the same, but for the mark of a deleted file. */
static bool same_path(const char *a, const char *b)
{
	size_t shared = MIN(strlen(a), strlen(b));

	return strncmp(a, b, shared) == 0 && (!a[shared] || streq(a + shared, DELETED)) &&
	       (!b[shared] || streq(b + shared, DELETED));
}

bool mapped_file_matches(const struct mapped_file *file, const struct map_report *map)
{
	return file->stat.stx_ino == map->inode && same_path(file->path, map->path);
}

static void insert(struct file_cache *cache, struct mapped_file *file)
{
	file->next = idmap_get_pointer(&cache->by_inode, file->stat.stx_ino);
	idmap_set_pointer(&cache->by_inode, file->stat.stx_ino, file);
}

/* Takes `fd`. */
static struct mapped_file *get_pinned(struct file_cache *cache, int fd, const struct statx *stat,
				      struct root *root, const char *path)
{
	LOCK_SCOPE(&cache->lock);
	struct mapped_file *file = idmap_get_pointer(&cache->by_inode, stat->stx_ino);

	while (file && !same_content(&file->stat, stat))
		file = file->next;
	if (!file) {
		file = file_new(cache, path);
		file->stat = *stat;
		insert(cache, file);
	}
	if (file->fd < 0) {
		file->fd = fd;
		file->root = root_ref(root);
	} else {
		close(fd);
	}
	file->idle_since_ns = 0;
	return mapped_file_ref(file);
}

/*
 * Most mappings are of libraries that are pinned already. That inode number cannot have been
 * reused. A process that has ended has no root left to compare.
 */
static struct mapped_file *get_held(struct file_cache *cache, const struct root *root,
				    const struct map_report *map)
{
	LOCK_SCOPE(&cache->lock);
	struct mapped_file *file = idmap_get_pointer(&cache->by_inode, map->inode);
	struct statx now;

	for (; file; file = file->next)
		if (file->fd >= 0 && file->map_device == map->device &&
		    (!root || root_equal(file->root, root)) && mapped_file_matches(file, map) &&
		    stat_regular(file->fd, &now) && same_content(&file->stat, &now))
			return mapped_file_ref(file);
	return NULL;
}

static struct mapped_file *get_gone(struct file_cache *cache, const struct map_report *map)
{
	LOCK_SCOPE(&cache->lock);
	struct mapped_file *file = idmap_get_pointer(&cache->by_inode, map->inode);

	while (file && (file->stat.stx_mode || !mapped_file_matches(file, map)))
		file = file->next;
	if (!file) {
		file = file_new(cache, map->path);
		file->stat.stx_ino = map->inode;
		insert(cache, file);
	}
	return mapped_file_ref(file);
}

/*
 * Something else may be at those addresses by now. Overlays can report another inode than stat
 * does.
 */
static int open_mapping(pid_t tid, const struct map_report *map, struct statx *stat)
{
	AUTO_FREE char *name = xasprintf("map_files/%" PRIx64 "-%" PRIx64, map->start, map->end);
	AUTO_CLOSE int fd = open(proc_path(tid, name).text, O_PATH | O_CLOEXEC);
	AUTO_FREE char *path = NULL;

	if (fd < 0 || !stat_regular(fd, stat))
		return -1;
	if (stat->stx_ino == map->inode)
		return take_fd(&fd);
	path = proc_path_of_fd(fd);
	return same_path(path, map->path) ? take_fd(&fd) : -1;
}

static int open_by_path(const struct root *root, const struct map_report *map, struct statx *stat)
{
	AUTO_CLOSE int fd = root_open(root, map->path, true);

	return fd >= 0 && stat_regular(fd, stat) && stat->stx_ino == map->inode ? take_fd(&fd) : -1;
}

struct map_search {
	pid_t tid;
	const struct map_report *wanted;
	struct statx *stat;
	int fd;
};

/* The mapping may have been split or joined since it was reported. */
static void try_mapping(void *context, const struct map_report *map)
{
	struct map_search *search = context;

	if (search->fd < 0 && map->inode == search->wanted->inode &&
	    map->device == search->wanted->device)
		search->fd = open_mapping(search->tid, map, search->stat);
}

struct mapped_file *file_cache_get_mapped(struct file_cache *cache, pid_t tid, struct root *root,
					  const struct map_report *map)
{
	struct mapped_file *file = get_held(cache, root, map);
	struct statx stat;
	struct map_search search = { .tid = tid, .wanted = map, .stat = &stat };

	if (file)
		return file;
	search.fd = open_mapping(tid, map, &stat);
	if (search.fd < 0)
		search.fd = open_by_path(root, map, &stat);
	if (search.fd < 0)
		proc_visit_maps(tid, try_mapping, &search);
	if (search.fd < 0)
		return get_gone(cache, map);
	file = get_pinned(cache, search.fd, &stat, root, map->path);
	file->map_device = map->device;
	return file;
}

struct mapped_file *file_cache_get_vdso(struct file_cache *cache)
{
	return mapped_file_ref(cache->vdso);
}

struct mapped_file *file_cache_get_compat_vdso(struct file_cache *cache)
{
	return mapped_file_ref(cache->compat_vdso);
}

struct path_lookup {
	const struct root *root;
	const char *path;
};

static int look_up(void *context)
{
	const struct path_lookup *lookup = context;

	return root_open(lookup->root, lookup->path, false);
}

struct mapped_file *file_cache_get_path(struct file_cache *cache, struct root *root,
					const char *path)
{
	struct path_lookup lookup = { root, path };
	AUTO_CLOSE int fd = credentials_run(cache->client, look_up, &lookup);
	AUTO_FREE char *real_path = NULL;
	struct statx stat;

	if (fd < 0 || !stat_regular(fd, &stat)) {
		errno = fd < 0 ? -fd : ENOEXEC;
		return NULL;
	}
	real_path = proc_path_of_fd(fd);
	return get_pinned(cache, take_fd(&fd), &stat, root, real_path);
}

static void forget(struct file_cache *cache, struct mapped_file *file)
{
	struct mapped_file *first = idmap_get_pointer(&cache->by_inode, file->stat.stx_ino);
	struct mapped_file **link = &first;

	while (*link && *link != file)
		link = &(*link)->next;
	*link = file->next;
	idmap_set_pointer(&cache->by_inode, file->stat.stx_ino, first);
	mapped_file_destroy(file);
}

static int newest_first(const void *a, const void *b)
{
	return COMPARE((*(struct mapped_file *const *)b)->idle_since_ns,
		       (*(struct mapped_file *const *)a)->idle_since_ns);
}

void file_cache_sweep(struct file_cache *cache, uint64_t now_ns)
{
	AUTO_VEC VEC(struct mapped_file *) idle = { 0 };

	if (!atomic_exchange(&cache->released, false) && now_ns < cache->next_sweep_ns)
		return;
	cache->next_sweep_ns = now_ns + SWEEP_NS;
	object_store_trim(cache->store, now_ns);

	LOCK_SCOPE(&cache->lock);
	idmap_foreach(entry, &cache->by_inode) {
		for (struct mapped_file *file = entry->pointer; file; file = file->next) {
			if (file->references)
				continue;
			mapped_file_unpin(file);
			file->idle_since_ns = file->idle_since_ns ?: now_ns;
			vec_push(&idle, file);
		}
	}
	vec_sort(&idle, newest_first);
	vec_foreach(file, &idle) {
		uint64_t age = now_ns - (*file)->idle_since_ns;

		if (age > SWEEP_NS)
			mapped_file_release_parts(*file);
		if (!((*file)->slots || (*file)->build_id) || age > IDLE_MAX_NS ||
		    file - idle.items >= IDLE_MAX_FILES)
			forget(cache, *file);
	}
}
