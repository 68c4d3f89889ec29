#include "probes/library_search.h"

#include "arch/abi.h"
#include "base/alloc.h"
#include "base/intern.h"
#include "base/io.h"
#include "base/text.h"
#include "binary/elf/regular_file.h"
#include "options/capture_options.h"
#include "probes/file_parts.h"
#include "probes/loader_cache.h"

#include <fcntl.h>
#include <limits.h>

#define MAX_ENVIRONMENT (8 << 20)
#define MAX_FOLDERS 256
#define MAX_LIBRARIES 4096
#define MAX_SCRIPTS 5
#define SCRIPT_LINE_SIZE 256 /* as much as the kernel reads */
/* A glob that names more is a sieve for what gets mapped, not a list of what will be. */
#define MAX_NAMED 16

struct library_search {
	struct file_opener opener;
	pid_t pid;
	int root;
	char *environment, *cache;
	size_t environment_size, cache_size;
	char folder[PATH_MAX]; /* the current one */
};

bool file_list_has(const file_list *files, const struct mapped_file *file)
{
	vec_foreach(listed, files)
		if (*listed == file)
			return true;
	return false;
}

void file_list_add(file_list *files, struct mapped_file *file)
{
	if (file && !file_list_has(files, file))
		vec_push(files, mapped_file_ref(file));
}

void file_list_add_all(file_list *files, const file_list *others)
{
	vec_foreach(file, others)
		file_list_add(files, *file);
}

void file_list_remove(file_list *files, struct mapped_file *file)
{
	vec_foreach(listed, files) {
		if (*listed == file) {
			*listed = files->items[--files->count];
			mapped_file_unref(file);
			return;
		}
	}
}

void file_list_clear(file_list *files)
{
	vec_foreach(file, files)
		mapped_file_unref(*file);
	vec_free(files);
}

struct library_search *library_search_new(struct file_opener opener, pid_t pid)
{
	struct library_search *search = xcalloc(1, sizeof(*search));
	AUTO_FREE char *path = xasprintf("/proc/%d", pid);
	AUTO_CLOSE int process = open(path, O_PATH | O_CLOEXEC);
	AUTO_CLOSE int cache = -1;

	search->opener = opener;
	search->pid = pid;
	search->root = openat(process, "root", O_PATH | O_CLOEXEC);
	if (search->root >= 0)
		cache = regular_file_open(search->root, "/etc/ld.so.cache");
	if (cache >= 0)
		read_fd(cache, LOADER_CACHE_MAX_SIZE, &search->cache, &search->cache_size);
	read_file_at(process, "environ", MAX_ENVIRONMENT, &search->environment,
		     &search->environment_size);
	if (readlinkat(process, "cwd", search->folder, sizeof(search->folder) - 1) < 0)
		search->folder[0] = '\0';
	return search;
}

void library_search_free(struct library_search *search)
{
	if (!search)
		return;
	closep(&search->root);
	free(search->environment);
	free(search->cache);
	free(search);
}

/* `prefix` is "NAME=". */
static const char *variable(const struct library_search *search, const char *prefix)
{
	for (size_t at = 0; at < search->environment_size;) {
		const char *entry = search->environment + at;

		if (text_after(entry, prefix))
			return text_after(entry, prefix);
		at += strlen(entry) + 1;
	}
	return NULL;
}

static char *absolute(const struct library_search *search, const char *path)
{
	return *path == '/' ? xstrdup(path) : xasprintf("%s/%s", search->folder, path);
}

/* A reference, or NULL unless it is an ELF file that we can read. */
static struct mapped_file *open_elf(const struct library_search *search, const char *path,
				    struct error *why)
{
	AUTO_FREE char *whole = absolute(search, path);
	struct mapped_file *file = search->opener.open(search->opener.context, search->pid, whole);

	if (file && !file_try_dynamic(file, why)) {
		mapped_file_unref(file);
		return NULL;
	}
	return file;
}

static void folders_clear(string_list *folders)
{
	vec_foreach(folder, folders)
		free(*folder);
	vec_free(folders);
}

/* $ORIGIN stands for the folder of `owner`. */
static void add_folders(const struct library_search *search, const char *list,
			struct mapped_file *owner, string_list *folders)
{
	AUTO_FREE char *copy = list && *list ? xstrdup(list) : NULL;
	const char *path = owner ? mapped_file_path(owner) : "";
	char *rest = copy, *item;

	while ((item = strsep(&rest, ":")) && folders->count < MAX_FOLDERS) {
		const char *tail = text_after(item, "$ORIGIN") ?: text_after(item, "${ORIGIN}");

		vec_push(folders,
			 tail ? xasprintf("%.*s.%s", (int)(path_base(path) - path), path, tail)
			      : absolute(search, item));
	}
}

/* Where the loader looks on behalf of `needer`, before its cache. */
static void add_search_path(const struct library_search *search, struct mapped_file *needer,
			    struct mapped_file *program, string_list *folders)
{
	const struct dynamic *own = needer ? file_dynamic(needer) : NULL;
	const struct dynamic *main = program && program != needer ? file_dynamic(program) : NULL;

	if (own && !own->runpath) {
		add_folders(search, own->rpath, needer, folders);
		if (main && !main->runpath)
			add_folders(search, main->rpath, program, folders);
	}
	add_folders(search, variable(search, "LD_LIBRARY_PATH="), program, folders);
	if (own)
		add_folders(search, own->runpath, needer, folders);
}

static struct mapped_file *open_in_folders(const struct library_search *search,
					   const string_list *folders, const char *name)
{
	vec_foreach(folder, folders) {
		AUTO_FREE char *path = xasprintf("%s/%s", *folder, name);
		struct mapped_file *file = open_elf(search, path, NULL);

		if (file)
			return file;
	}
	return NULL;
}

struct cache_query {
	const char *name, *path;
};

static void match_name(void *context, const char *name, const char *path)
{
	struct cache_query *query = context;

	if (!query->path && streq(name, query->name))
		query->path = path;
}

static void add_library(const struct library_search *search, const char *name,
			struct mapped_file *needer, struct mapped_file *program, file_list *files)
{
	CLEANUP(folders_clear) string_list first = { 0 };
	CLEANUP(folders_clear) string_list last = { 0 };
	struct cache_query query = { .name = name };
	struct mapped_file *file;

	if (strchr(name, '/')) {
		file = open_elf(search, name, NULL);
	} else {
		add_search_path(search, needer, program, &first);
		loader_cache_visit(search->cache, search->cache_size, match_name, &query);
		add_folders(search, ARCH_LIBRARY_FOLDERS, NULL, &last);
		file = open_in_folders(search, &first, name);
		if (!file && query.path)
			file = open_elf(search, query.path, NULL);
		file = file ?: open_in_folders(search, &last, name);
	}
	file_list_add(files, file);
	mapped_file_unref(file);
}

static void add_linked(const struct library_search *search, struct mapped_file *program,
		       file_list *files)
{
	CLEANUP(intern_clear) struct intern names = { 0 };
	AUTO_FREE char *preload = xstrdup(variable(search, "LD_PRELOAD=") ?: "");
	const char *loader = file_dynamic(program)->interpreter;
	char *rest = preload, *name;

	if (loader)
		add_library(search, loader, program, program, files);
	while (loader && (name = strsep(&rest, ": ")) && files->count < MAX_LIBRARIES)
		if (*name)
			add_library(search, name, program, program, files);
	/* Breadth first, and each name once, as the loader does it. */
	for (size_t i = 0; i < files->count; i++) {
		const struct dynamic *dynamic = file_dynamic(files->items[i]);

		vec_foreach(needed, &dynamic->needed) {
			uint32_t known = intern_count(&names);

			if (known < MAX_LIBRARIES && intern_string(&names, *needed) > known)
				add_library(search, *needed, files->items[i], program, files);
		}
	}
}

char *library_search_find_program(const struct library_search *search, const char *name)
{
	CLEANUP(folders_clear) string_list folders = { 0 };

	if (strchr(name, '/'))
		return absolute(search, name);
	add_folders(search, variable(search, "PATH=") ?: "/bin:/usr/bin", NULL, &folders);
	vec_foreach(folder, &folders) {
		AUTO_FREE char *path = xasprintf("%s/%s", *folder, name);
		AUTO_CLOSE int fd = regular_file_open(search->root, path);

		if (fd >= 0)
			return TAKE(path);
	}
	return NULL;
}

/* What runs the script at `path`, for the caller to free; NULL if that is no script. */
static char *find_interpreter(const struct library_search *search, const char *path, int *execs)
{
	AUTO_CLOSE int fd = regular_file_open(search->root, path);
	char line[SCRIPT_LINE_SIZE + 1] = { 0 }, *rest, *program, *word, *found;

	if (fd < 0 || pread_all(fd, line, SCRIPT_LINE_SIZE, 0) < 0 || !text_after(line, "#!"))
		return NULL;
	line[strcspn(line, "\n")] = '\0';
	program = strtok_r(line + 2, " \t", &rest);
	if (!program || !streq(path_base(program), "env"))
		return program ? absolute(search, program) : NULL;
	while ((word = strtok_r(NULL, " \t", &rest)) && (*word == '-' || strchr(word, '=')))
		continue;
	found = word ? library_search_find_program(search, word) : NULL;
	*execs += !!found;
	return found ?: absolute(search, program);
}

int library_search_add_command(struct library_search *search, const char *path, file_list *files,
			       struct error *error)
{
	AUTO_FREE char *program_path = absolute(search, path);
	struct error why = { "it cannot be opened" };
	struct mapped_file *program;
	char *interpreter;
	int execs = 1;

	for (int i = 0;
	     i < MAX_SCRIPTS && (interpreter = find_interpreter(search, program_path, &execs));
	     i++) {
		free(program_path);
		program_path = interpreter;
	}
	program = open_elf(search, program_path, &why);
	if (!program)
		return error_set(error, ENOEXEC,
				 "cannot probe %s: it is neither a readable " ARCH_NAME
				 " ELF file nor a #! script for one (%s)",
				 program_path, why.text);
	file_list_add(files, program);
	add_linked(search, program, files);
	mapped_file_unref(program);
	return execs;
}

struct name_query {
	const struct pattern *pattern;
	struct intern names;
};

static void match_object(void *context, const char *name, UNUSED const char *path)
{
	struct name_query *query = context;

	if (intern_count(&query->names) <= MAX_NAMED &&
	    pattern_matches_object(query->pattern, name))
		intern_string(&query->names, name);
}

static void match_in_folder(const struct library_search *search, const char *folder,
			    struct name_query *query)
{
	/* Only names are taken from here; the files are opened inside the target's root. */
	AUTO_FREE char *path = xasprintf("/proc/self/fd/%d/%s", search->root, folder);
	CLEANUP(closedirp) DIR *entries = opendir(path);
	const struct dirent *entry;

	while (entries && (entry = readdir(entries)))
		if (strstr(entry->d_name, ".so"))
			match_object(query, entry->d_name, NULL);
}

void library_search_add_named(struct library_search *search, struct mapped_file *program,
			      const struct pattern *pattern, file_list *files)
{
	CLEANUP(folders_clear) string_list folders = { 0 };
	struct name_query query = { .pattern = pattern };

	if (strchr(pattern->object, '/')) {
		add_library(search, pattern->object, program, program, files);
		return;
	}
	add_search_path(search, program, program, &folders);
	vec_foreach(folder, &folders)
		match_in_folder(search, *folder, &query);
	loader_cache_visit(search->cache, search->cache_size, match_object, &query);
	for (uint32_t id = 1;
	     id <= intern_count(&query.names) && intern_count(&query.names) <= MAX_NAMED; id++)
		add_library(search, intern_data(&query.names, id), program, program, files);
	intern_clear(&query.names);
}
