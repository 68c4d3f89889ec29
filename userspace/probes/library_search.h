/*
 * Finds the files that a process is going to map, by the search of the kernel and of glibc's
 * loader. A wrong guess does no harm: what is mapped after all is probed then.
 */
#pragma once

#include "base/vec.h"
#include "objects/mapped_file.h"
#include "probes/pattern.h"

/* Holds a reference to each file, and none twice. */
typedef VEC(struct mapped_file *) file_list;

bool file_list_has(const file_list *files, const struct mapped_file *file);
void file_list_add(file_list *files, struct mapped_file *file);
void file_list_add_all(file_list *files, const file_list *others);
void file_list_remove(file_list *files, struct mapped_file *file);
void file_list_clear(file_list *files);

/* Gives a reference to the file at an absolute path, as the process would open it, or NULL. */
struct file_opener {
	struct mapped_file *(*open)(void *context, pid_t pid, const char *path);
	void *context;
};

struct library_search;

struct library_search *library_search_new(struct file_opener opener, pid_t pid);
void library_search_free(struct library_search *search);
DEFINE_CLEANUP(struct library_search *, library_search_free)

/* The program of that name, for the caller to free, or NULL. */
char *library_search_find_program(const struct library_search *search, const char *name);

/*
 * Adds the program that an exec of `path` comes to, through #! lines and env, and then its loader
 * and libraries. Returns how many execs it takes to get there, or a negative errno.
 */
int library_search_add_command(struct library_search *search, const char *path, file_list *files,
			       struct error *error);

/* Adds the libraries that the pattern's object names and that `program`, or NULL, could dlopen. */
void library_search_add_named(struct library_search *search, struct mapped_file *program,
			      const struct pattern *pattern, file_list *files);
