#include "probes/offline_scan.h"

#include "base/alloc.h"
#include "base/text.h"
#include "objects/file_cache.h"

#include <sys/stat.h>

struct survey {
	struct file_cache *files;
	struct root *root;
	struct foresight *foresight;
	struct followed process; /* with all that it has as `expected` */
	pid_t tid;
};

static struct mapped_file *open_file(void *context, UNUSED pid_t pid, const char *path)
{
	struct survey *survey = context;

	return file_cache_get_path(survey->files, survey->root, path);
}

static struct survey *survey_new(pid_t tid, const struct notifier *notifier)
{
	struct root *root = root_of(tid, NULL);
	struct survey *survey;

	if (!root)
		return NULL;
	survey = xcalloc(1, sizeof(*survey));
	*survey = (struct survey){ .files = file_cache_new(NULL, notifier),
				   .root = root,
				   .tid = tid };
	survey->foresight = foresight_new((struct file_opener){ open_file, survey }, tid);
	return survey;
}

void survey_free(struct survey *survey)
{
	if (!survey)
		return;
	file_list_clear(&survey->process.expected);
	file_list_clear(&survey->process.named);
	foresight_free(survey->foresight);
	file_cache_free(survey->files);
	root_unref(survey->root);
	free(survey);
}

static void add_mapping(void *context, const struct map_report *map)
{
	struct survey *survey = context;
	struct mapped_file *file;

	if (!map->inode || *map->path != '/')
		return;
	file = file_cache_get_mapped(survey->files, survey->tid, survey->root, map);
	file_list_add(&survey->process.expected, file);
	mapped_file_unref(file);
}

/* It is not always the lowest mapping. */
static void put_executable_first(struct survey *survey)
{
	file_list *files = &survey->process.expected;
	struct stat executable, mapped;

	if (stat(proc_path(survey->tid, "exe").text, &executable) < 0)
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

int survey_pid(pid_t pid, const struct notifier *notifier, struct survey **out, struct error *error)
{
	CLEANUP(survey_freep) struct survey *survey = NULL;
	pid_t tid = proc_live_thread(pid);

	if (!tid)
		return error_set(error, ESRCH, "there is no process with pid %d", pid);
	survey = survey_new(tid, notifier);
	if (!survey || proc_visit_maps(tid, add_mapping, survey) < 0)
		return error_set(error, EACCES,
				 "cannot look into pid %d; run as its user or as root", pid);
	if (!survey->process.expected.count)
		return error_set(error, ENOENT, "pid %d runs no program: it is a kernel thread",
				 pid);
	put_executable_first(survey);
	*out = TAKE(survey);
	return 0;
}

int survey_binary(const char *binary, const struct notifier *notifier, struct survey **out,
		  struct error *error)
{
	CLEANUP(survey_freep) struct survey *survey = survey_new(getpid(), notifier);
	AUTO_FREE char *found = NULL;
	int result;

	if (!survey)
		return error_set(error, ENOENT, "cannot read /proc/self; mount /proc");
	if (access(binary, R_OK) < 0) {
		result = -errno;
		found = strchr(binary, '/') ? NULL : foresee_on_path(survey->foresight, binary);
		if (!found)
			return error_set(error, result, "cannot open %s: %m", binary);
	}
	result = foresee_command(survey->foresight, found ?: binary, &survey->process.expected,
				 error);
	if (result < 0)
		return result;
	*out = TAKE(survey);
	return 0;
}

const struct followed *survey_process(struct survey *survey, const struct selection *selection)
{
	followed_foresee_named(&survey->process, selection,
			       (struct file_opener){ open_file, survey }, survey->tid);
	return &survey->process;
}
