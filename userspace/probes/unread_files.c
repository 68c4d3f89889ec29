#include "probes/unread_files.h"

#include "base/alloc.h"

void unread_files_add(unread_list *list, struct mapped_file *file, bool is_executable,
		      const struct process *process, uint64_t mapped_ns)
{
	struct unread_file *unread = NULL;

	vec_foreach(listed, list)
		if ((*listed)->file == file && (*listed)->is_executable == is_executable)
			unread = *listed;
	if (!unread) {
		unread = xcalloc(1, sizeof(*unread));
		unread->file = mapped_file_ref(file);
		unread->is_executable = is_executable;
		vec_push(list, unread);
	}
	if (mapped_ns <= (idmap_get(&unread->waiting, process->serial) ?: NOT_MAPPED))
		idmap_set(&unread->waiting, process->serial, mapped_ns);
}

void unread_files_leave(unread_list *list, const struct process *process, uint64_t time_ns)
{
	vec_foreach(unread, list) {
		uint64_t mapped_ns = idmap_get(&(*unread)->waiting, process->serial);

		if (mapped_ns && mapped_ns != NOT_MAPPED)
			vec_push(&(*unread)->missed, { process->pid, mapped_ns, time_ns });
		idmap_remove(&(*unread)->waiting, process->serial);
	}
}

/* Executables first: a name that one of them has is not looked for in libraries. */
struct unread_file *unread_files_next(const unread_list *list)
{
	vec_foreach(unread, list)
		if ((*unread)->is_executable)
			return *unread;
	return list->count ? list->items[0] : NULL;
}

static void unlist(unread_list *list, const struct unread_file *unread)
{
	size_t kept = 0;

	vec_foreach(listed, list)
		if (*listed != unread)
			list->items[kept++] = *listed;
	list->count = kept;
}

void unread_files_move(unread_list *from, unread_list *to, struct unread_file *unread)
{
	unlist(from, unread);
	vec_push(to, unread);
}

void unread_files_remove(unread_list *list, struct unread_file *unread)
{
	unlist(list, unread);
	mapped_file_unref(unread->file);
	idmap_clear(&unread->waiting);
	vec_free(&unread->missed);
	free(unread);
}
