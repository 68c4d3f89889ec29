#include "probes/offline_scan.h"

#include "base/alloc.h"
#include "base/text.h"
#include "objects/file_cache.h"

#include <sys/stat.h>

struct offline_scan {
	struct file_cache *files;
	struct root *root;
	struct library_search *search;
	struct probed_process process; /* with all that it has as `expected` */
	pid_t tid;
};

static struct mapped_file *open_file(void *context, UNUSED pid_t pid, const char *path)
{
	struct offline_scan *scan = context;

	return file_cache_get_path(scan->files, scan->root, path);
}

static struct offline_scan *offline_scan_new(pid_t tid, const struct notifier *notifier)
{
	struct root *root = root_of(tid, NULL);
	struct offline_scan *scan;

	if (!root)
		return NULL;
	scan = xcalloc(1, sizeof(*scan));
	*scan = (struct offline_scan){ .files = file_cache_new(
					       &(struct file_cache_owner){ .notifier = notifier }),
				       .root = root,
				       .tid = tid };
	scan->search = library_search_new((struct file_opener){ open_file, scan }, tid);
	return scan;
}

void offline_scan_free(struct offline_scan *scan)
{
	if (!scan)
		return;
	file_list_clear(&scan->process.expected);
	file_list_clear(&scan->process.named);
	library_search_free(scan->search);
	file_cache_free(scan->files);
	root_unref(scan->root);
	free(scan);
}

static void add_mapping(void *context, const struct map_report *map)
{
	struct offline_scan *scan = context;
	struct mapped_file *file;

	if (!map->inode || *map->path != '/')
		return;
	file = file_cache_get_mapped(scan->files, scan->tid, scan->root, map);
	file_list_add(&scan->process.expected, file);
	mapped_file_unref(file);
}

/* It is not always the lowest mapping. */
static void put_executable_first(struct offline_scan *scan)
{
	file_list *files = &scan->process.expected;
	struct stat executable, mapped;

	if (stat(proc_path(scan->tid, "exe").text, &executable) < 0)
		return;
	vec_foreach(file, files) {
		struct mapped_file *first = files->items[0];

		if (fstat(mapped_file_fd(*file), &mapped) == 0 &&
		    mapped.st_ino == executable.st_ino) {
			files->items[0] = *file;
			*file = first;
			return;
		}
	}
}

int offline_scan_pid(pid_t pid, const struct notifier *notifier, struct offline_scan **out,
		     struct error *error)
{
	CLEANUP(offline_scan_freep) struct offline_scan *scan = NULL;
	pid_t tid = proc_live_thread(pid);

	if (!tid)
		return error_set(error, ESRCH, "there is no process with pid %d", pid);
	scan = offline_scan_new(tid, notifier);
	if (!scan || proc_visit_maps(tid, add_mapping, scan) < 0)
		return error_set(error, EACCES,
				 "cannot look into pid %d; run as its user or as root", pid);
	if (!scan->process.expected.count)
		return error_set(error, ENOENT, "pid %d runs no program: it is a kernel thread",
				 pid);
	put_executable_first(scan);
	*out = TAKE(scan);
	return 0;
}

int offline_scan_binary(const char *binary, const struct notifier *notifier,
			struct offline_scan **out, struct error *error)
{
	CLEANUP(offline_scan_freep)
	struct offline_scan *scan = offline_scan_new(getpid(), notifier);
	AUTO_FREE char *found = NULL;
	int result;

	if (!scan)
		return error_set(error, ENOENT, "cannot read /proc/self; mount /proc");
	if (access(binary, R_OK) < 0) {
		result = -errno;
		found = strchr(binary, '/') ? NULL
					    : library_search_find_program(scan->search, binary);
		if (!found)
			return error_set(error, result, "cannot open %s: %m", binary);
	}
	result = library_search_add_command(scan->search, found ?: binary, &scan->process.expected,
					    error);
	if (result < 0)
		return result;
	*out = TAKE(scan);
	return 0;
}

const struct probed_process *offline_scan_process(struct offline_scan *scan,
						  const struct selection *selection)
{
	probed_process_find_named(&scan->process, selection,
				  (struct file_opener){ open_file, scan }, scan->tid);
	return &scan->process;
}
