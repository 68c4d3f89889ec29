#include "probes/moved_code.h"

#include "base/io.h"
#include "base/procfs.h"
#include "base/text.h"
#include "probes/file_parts.h"

#include <fcntl.h>
#include <fnmatch.h>

#define MAX_WORDS_SIZE (8 << 20)
#define NODE_FILES "?(lib)node*"

static const struct request {
	const char *name;
	const char *source; /* in /proc/PID */
	const char *word;
	const char *file; /* NULL: the executable */
} requests[] = {
	{ "--use-largepages", "cmdline", "--use[-_]largepages?(=on|=silent)", NODE_FILES },
	{ "--use-largepages in NODE_OPTIONS", "environ",
	  "NODE_OPTIONS=*--use[-_]largepages=@(on|silent)*", NODE_FILES },
	{ "libhugetlbfs's HUGETLB_ELFMAP", "environ", "HUGETLB_ELFMAP=*[Rr]*", NULL },
	{ "the preloaded liblppreload", "environ", "LD_PRELOAD=*liblppreload*", "*" },
};

static bool has_word(pid_t pid, const struct request *request)
{
	AUTO_FREE char *words = NULL;
	size_t size;

	if (read_file_at(AT_FDCWD, proc_path(pid, request->source).text, MAX_WORDS_SIZE, &words,
			 &size) < 0)
		return false;
	for (size_t at = 0; at < size; at += strlen(words + at) + 1)
		if (fnmatch(request->word, words + at, FNM_EXTMATCH) == 0)
			return true;
	return false;
}

const char *moved_code_request(pid_t pid, const char *path, bool is_executable)
{
	for (const struct request *request = requests; request < requests + ARRAY_SIZE(requests);
	     request++)
		if ((request->file ? fnmatch(request->file, path_base(path), FNM_EXTMATCH) == 0
				   : is_executable) &&
		    has_word(pid, request))
			return request->name;
	return NULL;
}

bool moved_code_is_common(const char *path)
{
	return fnmatch(NODE_FILES, path_base(path), FNM_EXTMATCH) == 0;
}

bool moved_code_in(const struct address_space *space, struct mapped_file *file)
{
	const struct dynamic *dynamic = file_dynamic(file);
	bool has_other_memory = false;
	uint64_t pages = 0;

	for (const struct mapping *mapping = space->mappings;
	     mapping < space->mappings + space->count; mapping++) {
		if (mapping->file == file)
			pages += (mapping->end - mapping->start) / getpagesize();
		/* [vsyscall] lies in the kernel's half. */
		has_other_memory |=
			mapping->kind == MAPPING_ANONYMOUS && (int64_t)mapping->start >= 0;
	}
	return dynamic && has_other_memory && pages < dynamic->code_pages &&
	       (pages || file == space->executable);
}
