#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/thread.h"
#include "objects/file_loader.h"

#include <stdatomic.h>

/* Reading a file's DWARF again may take one part in this many of the time. */
#define REREAD_SHARE 50
#define MIN_HUGE_PAGE (2 << 20)
#define RETRY_NS NS_PER_SEC
#define STALL_RETRY_NS (600 * NS_PER_SEC) /* each stalled load leaves a thread behind */

struct mapped_file *mapped_file_ref(struct mapped_file *file)
{
	file->references++;
	return file;
}

void mapped_file_unref(struct mapped_file *file)
{
	struct file_cache *cache = file ? file->cache : NULL;

	if (file && !--file->references)
		cache->released = true;
}

struct mapped_file *mapped_file_hold_with_cache(struct mapped_file *file)
{
	file_cache_ref(file->cache);
	return mapped_file_ref(file);
}

void mapped_file_release_with_cache(struct mapped_file *file)
{
	struct file_cache *cache = file->cache;

	mapped_file_unref(file);
	file_cache_unref(cache);
}

void mapped_file_release_parts(struct mapped_file *file)
{
	for (struct part_slot *slot = atomic_exchange(&file->slots, NULL), *next; slot;
	     slot = next) {
		next = slot->next;
		object_store_release(file->cache->store, slot->table);
		free(slot->failure);
		free(slot);
	}
}

void mapped_file_unpin(struct mapped_file *file)
{
	closep(&file->fd);
	closep(&(int){ atomic_exchange(&file->debug_pins.debug, -1) });
	closep(&(int){ atomic_exchange(&file->debug_pins.shared, -1) });
	root_unref(TAKE(file->root));
}

void mapped_file_destroy(struct mapped_file *file)
{
	mapped_file_release_parts(file);
	mapped_file_unpin(file);
	free(file->build_id);
	free(file->path);
	free(file);
}

uint32_t mapped_file_id(const struct mapped_file *file)
{
	return file->id;
}

const char *mapped_file_path(const struct mapped_file *file)
{
	return file->path;
}

bool mapped_file_is_vdso(const struct mapped_file *file)
{
	return file == file->cache->vdso || file == file->cache->compat_vdso;
}

/* By the size of its blocks, since statfs() could wait for a server. */
bool mapped_file_is_memory(const struct mapped_file *file)
{
	return text_after(file->path, "/memfd:") || file->stat.stx_blksize >= MIN_HUGE_PAGE;
}

int mapped_file_fd(const struct mapped_file *file)
{
	return file->fd;
}

const char *mapped_file_build_id(const struct mapped_file *file)
{
	return atomic_load(&file->build_id) ?: "";
}

/* 0 for never. */
static uint64_t when_to_retry(int code)
{
	if (code == -EMFILE || code == -ENFILE || code == -EAGAIN)
		return clock_now() + RETRY_NS;
	return code == -ETIMEDOUT ? clock_now() + STALL_RETRY_NS : 0;
}

static int load_or_warn(struct mapped_file *file, const struct file_part *part,
			struct stored_table **table, struct error *error)
{
	int r = file_load(file, part, table, error);

	if (r < 0 && part->warns && !atomic_exchange(&file->warned, true)) {
		AUTO_FREE char *text =
			xasprintf("%s; its frames may lack names or callers", error->text);

		file_cache_tell_once(file->cache, text);
	}
	return r;
}

/* Under the parts' lock. */
static void settle(struct part_slot *slot, int result, const struct error *error)
{
	free(slot->failure);
	slot->failure = result < 0 ? xstrdup(error->text) : NULL;
	slot->result = result;
	slot->retry_ns = when_to_retry(result);
	slot->state = result < 0 ? PART_FAILED : PART_READY;
	pthread_cond_broadcast(&slot->file->cache->part_changed);
}

static void load_slot(void *context)
{
	struct part_slot *slot = context;
	struct file_cache *cache = slot->file->cache;
	struct error error = { 0 };
	int r = load_or_warn(slot->file, slot->part, &slot->table, &error);

	pthread_mutex_lock(&cache->parts_lock);
	settle(slot, r, &error);
	pthread_mutex_unlock(&cache->parts_lock);
	file_cache_tell_loaded(cache);
	mapped_file_release_with_cache(slot->file);
}

static struct part_slot *find_slot(const struct mapped_file *file, const struct file_part *part)
{
	struct part_slot *slot = file->slots;

	while (slot && slot->part != part)
		slot = slot->next;
	return slot;
}

/* Under the parts' lock. Starts a load if one is due. */
static struct part_slot *request(struct mapped_file *file, const struct file_part *part)
{
	struct part_slot *slot = find_slot(file, part);
	struct error error;
	int r;

	if (!slot) {
		slot = xmalloc(sizeof(*slot));
		*slot = (struct part_slot){ .next = file->slots, .file = file, .part = part };
		file->slots = slot;
	} else if (slot->state != PART_FAILED || !slot->retry_ns || clock_now() < slot->retry_ns) {
		return slot;
	}
	slot->state = PART_LOADING;
	mapped_file_hold_with_cache(file);
	r = object_store_run(file->cache->store, part->urgency, load_slot, slot);
	if (r < 0) {
		settle(slot, error_set(&error, r, "cannot read %s: %m", file->path), &error);
		mapped_file_release_with_cache(file);
	}
	return slot;
}

static int get_part(struct mapped_file *file, const struct file_part *part, bool wait, void **out,
		    struct error *error)
{
	struct file_cache *cache = file->cache;
	struct part_slot *slot = find_slot(file, part);

	*out = NULL;
	if (!slot || slot->state != PART_READY) {
		LOCK_SCOPE(&cache->parts_lock);

		slot = request(file, part);
		while (wait && slot->state == PART_LOADING && !cache->closed)
			pthread_cond_wait(&cache->part_changed, &cache->parts_lock);
		if (slot->state == PART_FAILED)
			return error ? error_set(error, slot->result, "%s", slot->failure)
				     : slot->result;
		if (slot->state == PART_LOADING && wait)
			return error_set(error, ECANCELED, "the capture ended before %s was read",
					 file->path);
		if (slot->state == PART_LOADING)
			return -EINPROGRESS;
	}
	*out = slot->table->data;
	return 0;
}

int mapped_file_try_part(struct mapped_file *file, const struct file_part *part, void **out)
{
	return get_part(file, part, false, out, NULL);
}

void *mapped_file_part(struct mapped_file *file, const struct file_part *part, struct error *error)
{
	void *data;

	get_part(file, part, true, &data, error);
	return data;
}

enum part_state mapped_file_part_state(const struct mapped_file *file, const struct file_part *part)
{
	const struct part_slot *slot = find_slot(file, part);

	return slot ? slot->state : PART_ABSENT;
}

/* Adapts binary/'s NAME_load(), NAME_free() and NAME_memory(). Having none is no failure. */
#define DEFINE_PART(name, load_class)                                                   \
	static int load_##name(struct binary *binary, void **part, struct error *error) \
	{                                                                               \
		struct name *loaded = NULL;                                             \
		int r = name##_load(binary, &loaded, error);                            \
		*part = loaded;                                                         \
		return r == -ENODATA ? 0 : r;                                           \
	}                                                                               \
	static void free_##name(void *part)                                             \
	{                                                                               \
		name##_free(part);                                                      \
	}                                                                               \
	static size_t measure_##name(const void *part)                                  \
	{                                                                               \
		return name##_memory(part);                                             \
	}                                                                               \
	const struct file_part name##_part = { .load = load_##name,                     \
					       .free = free_##name,                     \
					       .memory = measure_##name,                \
					       .urgency = (load_class),                 \
					       .warns = true,                           \
					       .reads_compat = true }

DEFINE_PART(symbols, LOAD_SYMBOLS);
DEFINE_PART(unwind_table, LOAD_URGENT);
DEFINE_PART(lines, LOAD_LINES);

static int load_parameters(struct binary *binary, void **part, struct error *error)
{
	int r = lines_load_with_parameters(binary, (struct lines **)part, error);

	return r == -ENODATA ? 0 : r;
}

static const struct file_part parameters_part = {
	.load = load_parameters, .free = free_lines, .memory = measure_lines, .urgency = LOAD_LINES
};

const struct symbols *mapped_file_symbols(struct mapped_file *file)
{
	return mapped_file_part(file, &symbols_part, NULL);
}

bool mapped_file_may_have_lines(const struct mapped_file *file)
{
	return clock_now() >= file->no_lines_until_ns;
}

/* Having had its key shows that the client may read them, so the files need not be opened again. */
static struct stored_table *hold_known_lines(struct mapped_file *file)
{
	LOCK_SCOPE(&file->cache->parts_lock);

	return file->lines_key.part ? object_store_hold(file->cache->store, &file->lines_key)
				    : NULL;
}

/* The budget has pushed out a table that is in use. Reading it over and over would cost a core. */
static void keep_from_thrashing(struct mapped_file *file, struct stored_table *table,
				uint64_t load_ns)
{
	AUTO_FREE char *text = xasprintf(
		"the DWARF of %s does not fit the budget of memory, and is read again from time to "
		"time; raise max-memory in the daemon's [symbols], or use --symbols names",
		file->path);

	table->keep_until_ns = clock_now() + load_ns * REREAD_SHARE;
	file_cache_tell_once(file->cache, text);
}

static struct stored_table *hold_lines(struct mapped_file *file)
{
	uint64_t start_ns = clock_now(), used_ns = atomic_exchange(&file->lines_used_ns, start_ns);
	struct stored_table *table = hold_known_lines(file);
	bool was_pushed_out = table && start_ns < used_ns + STORE_IDLE_NS;
	struct error error = { 0 };
	int r;

	if (table && table->loaded)
		return table;
	object_store_release(file->cache->store, TAKE(table));
	r = load_or_warn(file, &lines_part, &table, &error);
	if (r < 0 || !table->data)
		file->no_lines_until_ns = when_to_retry(r) ?: UINT64_MAX;
	if (r < 0)
		return NULL;
	if (was_pushed_out && !table->key.owner)
		keep_from_thrashing(file, table, clock_now() - start_ns);
	LOCK_SCOPE(&file->cache->parts_lock);
	memcpy(&file->lines_key, &table->key, sizeof(table->key));
	return table;
}

/* They are asked for once in a capture, so nothing is remembered of them. */
static struct stored_table *hold_parameters(struct mapped_file *file)
{
	struct stored_table *table = NULL;
	struct error error;

	if (file_load(file, &parameters_part, &table, &error) < 0)
		file_cache_tell_once(file->cache, error.text);
	return table;
}

typedef struct stored_table *lines_holder(struct mapped_file *file);

struct lines_request {
	struct mapped_file *file;
	lines_holder *hold;
	lines_user use;
	void *context;
};

static void lend_lines(void *context)
{
	AUTO_FREE struct lines_request *request = context;
	struct mapped_file *file = request->file;
	struct stored_table *table = mapped_file_may_have_lines(file) ? request->hold(file) : NULL;

	if (table) {
		LOCK_SCOPE(&table->lock);

		request->use(request->context, table->data);
		object_store_measure(file->cache->store, table);
	} else {
		request->use(request->context, NULL);
	}
	object_store_release(file->cache->store, table);
	file_cache_tell_loaded(file->cache);
	mapped_file_release_with_cache(file);
}

static void request_lines(struct mapped_file *file, lines_holder *hold, lines_user use,
			  void *context)
{
	struct lines_request *request = xmalloc(sizeof(*request));

	*request = (struct lines_request){ mapped_file_hold_with_cache(file), hold, use, context };
	if (object_store_run(file->cache->store, LOAD_LINES, lend_lines, request) < 0) {
		file->no_lines_until_ns = when_to_retry(-EAGAIN);
		lend_lines(request);
	}
}

void mapped_file_request_lines(struct mapped_file *file, lines_user use, void *context)
{
	request_lines(file, hold_lines, use, context);
}

/* Whoever is the last to be done with it frees it. Its state is under the parts' lock. */
struct lines_wait {
	struct file_cache *cache;
	lines_user use;
	void *context;
	enum {
		WAIT_QUEUED,
		WAIT_IN_USE,
		WAIT_DONE,
		WAIT_GIVEN_UP
	} state;
};

static void use_unless_given_up(void *context, struct lines *lines)
{
	struct lines_wait *wait = context;
	struct file_cache *cache = wait->cache;
	LOCK_SCOPE(&cache->parts_lock);

	if (wait->state == WAIT_GIVEN_UP) {
		free(wait);
		return;
	}
	wait->state = WAIT_IN_USE;
	pthread_mutex_unlock(&cache->parts_lock);
	wait->use(wait->context, lines);
	pthread_mutex_lock(&cache->parts_lock);
	wait->state = WAIT_DONE;
	pthread_cond_broadcast(&cache->part_changed);
}

static void use_lines(struct mapped_file *file, lines_holder *hold, lines_user use, void *context)
{
	struct file_cache *cache = file->cache;
	struct lines_wait *wait = xmalloc(sizeof(*wait));
	bool was_used;

	*wait = (struct lines_wait){ cache, use, context, WAIT_QUEUED };
	request_lines(file, hold, use_unless_given_up, wait);
	pthread_mutex_lock(&cache->parts_lock);
	while (wait->state == WAIT_IN_USE || (wait->state == WAIT_QUEUED && !cache->closed))
		pthread_cond_wait(&cache->part_changed, &cache->parts_lock);
	was_used = wait->state == WAIT_DONE;
	wait->state = WAIT_GIVEN_UP;
	pthread_mutex_unlock(&cache->parts_lock);
	if (was_used)
		free(wait);
	else
		use(context, NULL);
}

void mapped_file_use_lines(struct mapped_file *file, lines_user use, void *context)
{
	use_lines(file, hold_lines, use, context);
}

void mapped_file_use_parameters(struct mapped_file *file, lines_user use, void *context)
{
	use_lines(file, hold_parameters, use, context);
}
