/*
 * The files that patterns concern and that are yet to be read, with the processes that wait for
 * each. If one turns out to have chosen functions, the time since each of those mapped it is a gap,
 * also for a process that has ended meanwhile.
 */
#pragma once

#include "base/idmap.h"
#include "base/vec.h"
#include "objects/mapped_file.h"
#include "target/process.h"

/* In place of a time, for a process that has not mapped the file yet. */
#define NOT_MAPPED UINT64_MAX

struct missed_run {
	pid_t pid;
	uint64_t start_ns, end_ns;
};

struct unread_file {
	struct mapped_file *file;
	bool is_executable;
	struct idmap waiting; /* by a process's serial: since when it maps the file */
	VEC(struct missed_run) missed;
	uint64_t told_ns; /* its gaps are recorded up to then */
};

typedef VEC(struct unread_file *) unread_list;

void unread_files_add(unread_list *list, struct mapped_file *file, bool is_executable,
		      const struct process *process, uint64_t mapped_ns);

/* The process has ended, or runs another program. */
void unread_files_leave(unread_list *list, const struct process *process, uint64_t time_ns);

/* The one to read next, or NULL. It stays in the list. */
struct unread_file *unread_files_next(const unread_list *list);

void unread_files_move(unread_list *from, unread_list *to, struct unread_file *unread);

/* Takes it out of the list, and frees it. */
void unread_files_remove(unread_list *list, struct unread_file *unread);
