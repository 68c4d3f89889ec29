/* What /proc says of a process. */
#pragma once

#include "base/vec.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

typedef VEC(pid_t) pid_list;

struct proc_path {
	char text[96];
};

/* /proc/PID/NAME. A thread's id serves as well as a process's. */
struct proc_path proc_path(pid_t pid, const char *name);

/* The link in /proc by which one of our descriptors can be opened again. */
struct proc_path proc_fd_link(int fd);

/* Where one of our descriptors leads, or "", for the caller to free. */
char *proc_path_of_fd(int fd);

struct proc_stat {
	char name[16];
	char state;
	pid_t parent;
	bool kernel_thread;
	uint64_t start_ns; /* to a clock tick */
};

int proc_read_stat(pid_t tid, struct proc_stat *stat);

static inline bool proc_is_dead(const struct proc_stat *stat)
{
	return stat->state == 'Z' || stat->state == 'X';
}

struct proc_identity {
	uid_t uid;     /* that its files get */
	pid_t own_pid; /* of its process, in its own pid namespace */
};

int proc_read_identity(pid_t tid, struct proc_identity *identity);

/* How often the thread has left a CPU; 0 if it is gone. */
uint64_t proc_count_switches(pid_t tid);

/* These append to the list. */
void proc_list_processes(pid_list *pids);
void proc_list_threads(pid_t pid, pid_list *tids);

/*
 * A thread that has not exited: once the main one has, only another's files are of use. 0 if none.
 */
pid_t proc_live_thread(pid_t pid);

/* Whether one of its first threads is on a CPU or waits for one, at this moment. */
bool proc_is_running(pid_t pid);

/* Its path in the v2 hierarchy, for the caller to free; NULL if it is gone. */
char *proc_cgroup(pid_t pid);

/* A mapping, as /proc/PID/maps and perf both describe it. */
struct map_report {
	uint64_t start, end, offset;
	uint64_t device, inode;
	const char *path;
	bool is_data; /* it is not executable */
};

/* Whether it has no file, or one that the kernel made up for it. */
bool map_is_anonymous(const struct map_report *map);

/* The first visits only the executable ones. */
int proc_visit_maps(pid_t tid, void (*visit)(void *context, const struct map_report *map),
		    void *context);
int proc_visit_all_maps(pid_t tid, void (*visit)(void *context, const struct map_report *map),
			void *context);
