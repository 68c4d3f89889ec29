#include "objects/file_loader.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/procfs.h"
#include "base/text.h"
#include "base/thread.h"
#include "objects/stall_guard.h"

#include <fcntl.h>
#include <stdatomic.h>

#define MAX_NOTICES 8
/* After one file stalls, its neighbours are not tried for this long. */
#define STALL_MEMORY_NS (30 * NS_PER_SEC)

/* Shared by the loader and its reading thread, which may outlive the loader and the capture. */
struct load {
	_Atomic unsigned int references;
	struct mapped_file *file;
	const struct file_part *part;

	_Atomic(struct stored_table *) table; /* held */
	struct stored_table *unused; /* held: the shared table, if one of its own took its place */
	bool is_reading;	     /* it has the table's lock */
	int result;
	struct error error;
};

static void load_unref(struct load *load)
{
	if (--load->references)
		return;
	object_store_release(load->file->cache->store, load->table);
	object_store_release(load->file->cache->store, load->unused);
	mapped_file_release_with_cache(load->file);
	free(load);
}

/* What is noticed while reading a table is kept with it, for each capture that takes it. */
static void on_notice(void *context, const char *text)
{
	struct load *load = context;
	struct stored_table *table = load->table;

	if (!load->is_reading)
		file_cache_tell_once(load->file->cache, text);
	else if (table->notices.count < MAX_NOTICES)
		vec_push(&table->notices, xstrdup(text));
}

static int reopen(const struct mapped_file *file, struct error *error)
{
	int fd = open(proc_fd_link(file->fd).text, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);

	return fd < 0 ? error_set(error, errno, "cannot read %s: %m", file->path) : fd;
}

/* Not by ctime, which deleting the file changes too. `binary` is NULL if it is no ELF file now. */
static bool is_unchanged(const struct mapped_file *file, int fd, const struct binary *binary)
{
	const char *build_id = mapped_file_build_id(file);
	struct stat now;

	if (fstat(fd, &now) < 0 || (uint64_t)now.st_size != file->stat.stx_size)
		return false;
	return (now.st_mtim.tv_sec == file->stat.stx_mtime.tv_sec &&
		now.st_mtim.tv_nsec == file->stat.stx_mtime.tv_nsec) ||
	       (binary && build_id[0] && streq(build_id, binary_build_id(binary)));
}

static struct stored_table *hold_table(const struct load *load, struct binary *binary)
{
	const struct mapped_file *file = load->file;
	struct table_key key;

	memset(&key, 0, sizeof(key));
	key.part = load->part;
	/* A FUSE server can give a file any identity that it likes. */
	if (!binary_identify(binary, load->part->urgency != LOAD_URGENT, &key.identity) ||
	    load->part->per_capture)
		key.owner = (uintptr_t)file;
	/* Notices name the file, and another capture may know it by another path. */
	key.path_hash = hash_bytes(0, file->path, strlen(file->path));
	return object_store_hold(file->cache->store, &key);
}

/* Waits for another capture that is reading the same table, while other files take its turn. */
static bool lock_table(const struct load *load, struct stored_table *table)
{
	struct object_store *store = load->file->cache->store;
	bool locked = pthread_mutex_trylock(&table->lock) == 0;

	if (!locked) {
		object_store_resize_pool(store, load->part->urgency, 1);
		locked = lock_without_stalling(&table->lock, &table->stalled);
		object_store_resize_pool(store, load->part->urgency, -1);
	}
	return locked;
}

static int read_table(struct load *load, struct binary *binary, struct stored_table *table)
{
	int r = 0;

	load->table = table;
	if (!table->loaded) {
		if (!lock_table(load, table))
			return -ETIMEDOUT;
		load->is_reading = true;
		if (!table->loaded)
			r = load->part->load(binary, &table->data, &load->error);
		table->loaded = r == 0;
		table->stalled = load->is_reading = false;
		object_store_measure(load->file->cache->store, table);
		pthread_mutex_unlock(&table->lock);
	}
	for (size_t i = 0; r == 0 && i < table->notices.count; i++)
		on_notice(load, table->notices.items[i]);
	return r;
}

/* Another client may not have the right to read the same files of split DWARF. */
static int read_unshared_table(struct load *load, struct binary *binary)
{
	struct table_key key;

	load->unused = load->table;
	memcpy(&key, &load->unused->key, sizeof(key));
	key.capture = load->file->cache->number;
	binary_allow_more_files(binary);
	return read_table(load, binary, object_store_hold(load->file->cache->store, &key));
}

static int open_and_read(void *context)
{
	struct load *load = context;
	struct mapped_file *file = load->file;
	struct debug_search search = { .path = file->path, .pins = &file->debug_pins };
	struct notifier notifier = { on_notice, load };
	CLEANUP(binary_freep) struct binary *binary = NULL;
	AUTO_CLOSE int fd = -1, outer_root = -1;
	int r;

	if (file == file->cache->compat_vdso) {
		r = binary_open_compat_vdso(&binary, &load->error);
	} else if (file == file->cache->vdso) {
		r = binary_open_vdso(&binary, &load->error);
	} else {
		fd = reopen(file, &load->error);
		if (fd < 0)
			return fd;
		if (load->part->urgency != LOAD_URGENT)
			outer_root = root_locate_file(file->root, fd, &search.path);
		search.root = outer_root < 0 && file->root ? file->root->fd : outer_root;
		r = binary_open(fd, &search, &notifier, &binary, &load->error);
		if (!is_unchanged(file, fd, binary))
			return error_set(&load->error, ESTALE,
					 "%s was overwritten after it was mapped", file->path);
	}
	if (r == 0 && binary_is_compat(binary) && !load->part->reads_compat)
		r = error_set(&load->error, ENOEXEC,
			      "it is 32-bit code, which can be sampled but not probed");
	if (r == 0) {
		char *none = NULL, *build_id = xstrdup(binary_build_id(binary));

		if (!atomic_compare_exchange_strong(&file->build_id, &none, build_id))
			free(build_id);
		r = read_table(load, binary, hold_table(load, binary));
		if (r == -BINARY_NEEDS_MORE)
			r = read_unshared_table(load, binary);
		if (load->part->urgency != LOAD_URGENT && !lines_may_exist(binary))
			file->no_lines_until_ns = UINT64_MAX;
	}
	return r < 0 ? error_set(&load->error, r, "cannot read %s: %s", file->path,
				 load->error.text)
		     : 0;
}

static void *read_as_client(void *context)
{
	struct load *load = context;

	load->result = credentials_run(load->file->cache->client, open_and_read, load);
	if (load->result < 0 && !load->error.text[0])
		error_format(&load->error, "cannot read %s as its user: %s", load->file->path,
			     strerror(-load->result));
	load_unref(load);
	return NULL;
}

static int load_guarded(struct mapped_file *file, const struct file_part *part,
			struct stored_table **out, struct error *error)
{
	struct load *load = xmalloc(sizeof(*load));
	int r;

	*load = (struct load){ .references = 2,
			       .file = mapped_file_hold_with_cache(file),
			       .part = part };
	r = run_unless_stalled(read_as_client, load);
	if (r == -ETIMEDOUT) {
		struct stored_table *table = load->table;

		if (table)
			table->stalled = true;
	} else if (r < 0) {
		load->references--;
		r = error_set(error, r, "cannot read %s: %m", file->path);
	} else if ((r = load->result) < 0) {
		*error = load->error;
	} else {
		*out = atomic_exchange(&load->table, NULL);
	}
	load_unref(load);
	return r;
}

/* Returns until when the file's device counts as stalled, after extending that to `until_ns`. */
static uint64_t stalled_until(const struct mapped_file *file, uint64_t until_ns)
{
	uint64_t device = idmap_pair(file->stat.stx_dev_major, file->stat.stx_dev_minor);
	LOCK_SCOPE(&file->cache->parts_lock);

	if (until_ns)
		idmap_set(&file->cache->stalled_until, device, until_ns);
	return idmap_get(&file->cache->stalled_until, device);
}

int file_load(struct mapped_file *file, const struct file_part *part, struct stored_table **out,
	      struct error *error)
{
	if (file->cache->closed)
		return error_set(error, ECANCELED, "the capture ended before %s was read",
				 file->path);
	if (file->fd < 0 && !mapped_file_is_vdso(file))
		return error_set(error, ENOENT, "%s was gone before it could be opened",
				 file->path);
	if (stalled_until(file, 0) <= clock_now()) {
		int r = load_guarded(file, part, out, error);

		if (r != -ETIMEDOUT)
			return r;
		stalled_until(file, clock_now() + STALL_MEMORY_NS);
	}
	return error_set(error, ETIMEDOUT, "the file system of %s does not answer", file->path);
}
