#include "base/alloc.h"
#include "base/clock.h"
#include "objects/file_private.h"

/* After one file stalls, its neighbours are not tried for this long. */
#define STALL_MEMORY_NS (30 * NS_PER_SEC)
#define RETRY_NS NS_PER_SEC
#define STALL_RETRY_NS (600 * NS_PER_SEC) /* each stalled load leaves a thread behind */
#define MAX_NOTICES 1000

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

void mapped_file_destroy(struct mapped_file *file)
{
	vec_foreach(loaded, &file->parts) {
		if (loaded->data)
			loaded->part->free(loaded->data);
		free(loaded->failure);
	}
	vec_free(&file->parts);
	closep(&file->fd);
	root_unref(file->root);
	free(file->path);
	free(file);
}

size_t mapped_file_memory(const struct mapped_file *file)
{
	size_t bytes = sizeof(*file);

	vec_foreach(loaded, &file->parts)
		bytes += loaded->data ? loaded->part->memory(loaded->data) : sizeof(struct error);
	return bytes;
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
	return file == file->cache->vdso;
}

int mapped_file_fd(const struct mapped_file *file)
{
	return file->fd;
}

static void tell_once(void *context, const char *text)
{
	struct file_cache *cache = context;
	uint32_t told = intern_count(&cache->told);

	if (told < MAX_NOTICES && intern_string(&cache->told, text) > told)
		notify(cache->notifier, "%s", text);
}

static struct file_load request_for(const struct mapped_file *file, const struct file_part *part)
{
	return (struct file_load){ .part = part,
				   .fd = file->fd,
				   .root = file->root ? file->root->fd : -1,
				   .path = file->path,
				   .stat = &file->stat,
				   .client = file->cache->client };
}

void *mapped_file_load_apart(const struct mapped_file *file, const struct file_part *part)
{
	struct file_load request = request_for(file, part);
	char build_id[BUILD_ID_TEXT_SIZE];
	struct error error;
	void *data = NULL;

	if (file->fd >= 0)
		file_load(&request, NULL, &data, build_id, &error);
	return data;
}

static int load(struct mapped_file *file, const struct file_part *part, void **data,
		struct error *error)
{
	struct file_cache *cache = file->cache;
	uint64_t device = idmap_pair(file->stat.stx_dev_major, file->stat.stx_dev_minor);
	struct notifier notifier = { tell_once, cache };
	struct file_load request = request_for(file, part);
	int r;

	if (file->fd < 0 && !mapped_file_is_vdso(file))
		return error_set(error, ENOENT, "%s was gone before it could be opened",
				 file->path);
	if (idmap_get(&cache->stalled_until, device) > clock_now())
		return error_set(error, ETIMEDOUT, "the file system of %s does not answer",
				 file->path);
	request.meanwhile = cache->meanwhile;
	r = file_load(&request, &notifier, data, file->build_id, error);
	if (r == -ETIMEDOUT)
		idmap_set(&cache->stalled_until, device, clock_now() + STALL_MEMORY_NS);
	return r;
}

/* 0 for never. */
static uint64_t when_to_retry(int code)
{
	if (code == -EMFILE || code == -ENFILE || code == -EAGAIN)
		return clock_now() + RETRY_NS;
	return code == -ETIMEDOUT ? clock_now() + STALL_RETRY_NS : 0;
}

/* Loading one part can load another meanwhile, which moves the list. */
static const struct loaded_part *load_into_list(struct mapped_file *file,
						const struct file_part *part, size_t index)
{
	struct loaded_part loaded = { .part = part };
	struct error failure = { 0 };
	int r;

	if (index == file->parts.count)
		vec_push(&file->parts, loaded);
	r = load(file, part, &loaded.data, &failure);
	if (r < 0)
		loaded.failure = xmemdup(&failure, sizeof(failure));
	loaded.retry_ns = when_to_retry(r);
	free(file->parts.items[index].failure);
	file->parts.items[index] = loaded;
	return &file->parts.items[index];
}

/* Valid until another part is loaded. */
static const struct loaded_part *find_or_load(struct mapped_file *file,
					      const struct file_part *part)
{
	const struct loaded_part *parts = file->parts.items;
	size_t i = 0;

	while (i < file->parts.count && parts[i].part != part)
		i++;
	if (i < file->parts.count && (!parts[i].retry_ns || clock_now() < parts[i].retry_ns))
		return &parts[i];
	return load_into_list(file, part, i);
}

void *mapped_file_part(struct mapped_file *file, const struct file_part *part, struct error *error)
{
	const struct loaded_part *loaded = find_or_load(file, part);

	if (loaded->failure && error)
		*error = *loaded->failure;
	return loaded->data;
}

static void *part_or_warn(struct mapped_file *file, const struct file_part *part)
{
	const struct loaded_part *loaded = find_or_load(file, part);

	if (loaded->failure && !file->warned) {
		AUTO_FREE char *text = xasprintf("%s; its frames may lack names or callers",
						 loaded->failure->text);

		file->warned = true;
		tell_once(file->cache, text);
	}
	return loaded->data;
}

/*
 * Adapts binary/'s NAME_load(), NAME_free() and NAME_memory(). Having none to load is no failure.
 */
#define DEFINE_PART(name)                                                               \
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
	static const struct file_part name##_part = { .load = load_##name,              \
						      .free = free_##name,              \
						      .memory = measure_##name }

DEFINE_PART(symbols);
DEFINE_PART(unwind_table);
DEFINE_PART(lines);

const struct symbols *mapped_file_symbols(struct mapped_file *file)
{
	return part_or_warn(file, &symbols_part);
}

struct unwind_table *mapped_file_unwind_table(struct mapped_file *file)
{
	return part_or_warn(file, &unwind_table_part);
}

struct lines *mapped_file_lines(struct mapped_file *file)
{
	return part_or_warn(file, &lines_part);
}

void mapped_file_use_lines(struct mapped_file *file,
			   void (*use)(void *context, struct lines *lines), void *context)
{
	use(context, mapped_file_lines(file));
}

const char *mapped_file_build_id(struct mapped_file *file)
{
	if (!file->parts.count)
		mapped_file_symbols(file);
	return file->build_id;
}
