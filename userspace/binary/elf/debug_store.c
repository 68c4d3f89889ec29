#include "binary/elf/debug_store.h"

#include "base/alloc.h"
#include "base/intern.h"
#include "base/text.h"
#include "base/units.h"
#include "binary/elf/debug_file.h"
#include "binary/elf/regular_file.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <fts.h>
#include <sys/stat.h>

/* The best files of one build. */
struct build {
	char *program; /* has the code */
	char *debug;
	int debug_merit;
	bool asked_server;
};

/* Loaded only when it is wanted: it brings in libcurl and all that that needs. */
struct debuginfod {
	debuginfod_client *client;
	__typeof__(debuginfod_find_debuginfo) *find;
	__typeof__(debuginfod_end) *end;
};

struct debug_store {
	const struct notifier *notifier;
	struct intern ids;
	VEC(struct build) builds; /* by id */
	struct debuginfod server;
};

enum {
	HAS_NOTHING,
	HAS_SYMBOLS,
	HAS_DWARF,
};

static struct build *build_of(struct debug_store *store, const char *build_id)
{
	uint32_t id = intern_string(&store->ids, build_id);

	vec_extend(&store->builds, id + 1);
	return &store->builds.items[id];
}

static int merit_of(const struct elf_file *file)
{
	if (elf_file_section(file, ".debug_line") || elf_file_section(file, ".debug_str") ||
	    elf_file_section(file, ".zdebug_line"))
		return HAS_DWARF;
	return elf_file_section_of_type(file, SHT_SYMTAB) ? HAS_SYMBOLS : HAS_NOTHING;
}

/* Files are filed under the id that they have, whatever they were sought as. */
static void consider(struct debug_store *store, const char *path)
{
	CLEANUP(elf_file_freep) struct elf_file *file = NULL;
	AUTO_CLOSE int fd = regular_file_open(-1, path);
	struct build *build;

	if (fd < 0 || elf_file_open(fd, &file, NULL) < 0 || !file->build_id[0] || file->truncated)
		return;
	build = build_of(store, file->build_id);
	if (!build->program && elf_file_has_code(file))
		build->program = xstrdup(path);
	if (merit_of(file) > build->debug_merit) {
		free(build->debug);
		build->debug = xstrdup(path);
		build->debug_merit = merit_of(file);
	}
}

static int add_folder(struct debug_store *store, const char *dir, struct error *error)
{
	size_t count = 0;
	FTSENT *entry;
	FTS *tree;

	if (access(dir, R_OK) < 0 ||
	    !(tree = fts_open((char *[]){ (char *)dir, NULL },
			      FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL)))
		return error_set(error, errno, "cannot read the debug folder %s: %m", dir);
	while (count <= DEBUG_STORE_MAX_FILES && (entry = fts_read(tree))) {
		count += entry->fts_level > FTS_ROOTLEVEL && entry->fts_info != FTS_DP;
		if (entry->fts_info == FTS_F || entry->fts_info == FTS_SL)
			consider(store, entry->fts_path);
	}
	fts_close(tree);
	if (count > DEBUG_STORE_MAX_FILES)
		return error_set(error, EFBIG, "%s holds more than %s files; name a smaller folder",
				 dir, count_text(DEBUG_STORE_MAX_FILES).text);
	return 0;
}

/* The library stays loaded: what it depends on is not made to be unloaded. */
static void connect_server(struct debug_store *store)
{
	const char *urls = getenv(DEBUGINFOD_URLS_ENV_VAR);
	struct debuginfod *server = &store->server;
	__typeof__(debuginfod_begin) *begin;
	void *library;

	if (!urls || !urls[strspn(urls, " ")])
		return;
	library = dlopen(DEBUGINFOD_SONAME, RTLD_NOW);
	if (library && (begin = dlsym(library, "debuginfod_begin")) &&
	    (server->find = dlsym(library, "debuginfod_find_debuginfo")) &&
	    (server->end = dlsym(library, "debuginfod_end")))
		server->client = begin();
	if (!server->client)
		notify(store->notifier,
		       "ignoring DEBUGINFOD_URLS: cannot load %s; install libdebuginfod1",
		       DEBUGINFOD_SONAME);
}

int debug_store_new(const char *const *dirs, size_t dir_count, const struct notifier *notifier,
		    struct debug_store **out, struct error *error)
{
	CLEANUP(debug_store_freep) struct debug_store *store = xcalloc(1, sizeof(*store));

	store->notifier = notifier;
	for (size_t i = 0; i < dir_count; i++) {
		int r = add_folder(store, dirs[i], error);

		if (r < 0)
			return r;
	}
	connect_server(store);
	*out = TAKE(store);
	return 0;
}

void debug_store_free(struct debug_store *store)
{
	if (!store)
		return;
	if (store->server.client)
		store->server.end(store->server.client);
	vec_foreach(build, &store->builds) {
		free(build->program);
		free(build->debug);
	}
	vec_free(&store->builds);
	intern_clear(&store->ids);
	free(store);
}

static void ask_server(struct debug_store *store, const char *build_id)
{
	AUTO_FREE char *path = NULL;
	AUTO_CLOSE int fd =
		store->server.find(store->server.client, (const uint8_t *)build_id, 0, &path);

	if (fd >= 0)
		consider(store, path);
	else if (fd != -ENOENT)
		notify(store->notifier, "debuginfod failed for build %s: %s; check DEBUGINFOD_URLS",
		       build_id, strerror(-fd));
	if (fd >= 0 && !build_of(store, build_id)->debug)
		notify(store->notifier, "ignoring %s from debuginfod: it is not of build %s", path,
		       build_id);
}

static const char *locate(void *context, const char *build_id)
{
	struct debug_store *store = context;
	AUTO_FREE char *installed =
		xasprintf(SYSTEM_DEBUG_DIR "/.build-id/%.2s/%s.debug", build_id, build_id + 2);
	struct build *build;

	consider(store, installed);
	build = build_of(store, build_id);
	if (store->server.client && build->debug_merit < HAS_DWARF && !build->asked_server) {
		build->asked_server = true;
		ask_server(store, build_id);
	}
	return build_of(store, build_id)->debug;
}

/* An id from a trace goes into paths and URLs. */
static bool is_build_id(const char *text)
{
	size_t length = strspn(text, "0123456789abcdef");

	return length && length % 2 == 0 && length <= 2 * ELF_MAX_BUILD_ID && !text[length];
}

struct binary *debug_store_open(struct debug_store *store, const char *build_id, const char *path)
{
	struct debug_search search = {
		.root = -1, .path = path, .locate = locate, .context = store
	};
	CLEANUP(binary_freep) struct binary *binary = NULL;
	AUTO_CLOSE int fd = -1;
	const char *found;

	if (!is_build_id(build_id))
		return NULL;
	consider(store, path);
	found = build_of(store, build_id)->program ?: locate(store, build_id);
	fd = found ? regular_file_open(-1, found) : -1;
	if (fd < 0 || binary_open(fd, &search, store->notifier, &binary, NULL) < 0 ||
	    !streq(binary_build_id(binary), build_id))
		return NULL;
	if (!elf_file_has_code(binary->file))
		elf_file_infer_layout(binary->file);
	return TAKE(binary);
}
