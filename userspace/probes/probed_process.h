/* One process that the tracker follows, and the files that it has or is going to have. */
#pragma once

#include "base/idmap.h"
#include "binary/code/hazards.h"
#include "probes/library_search.h"
#include "probes/no_match.h"
#include "target/process.h"

struct probed_process {
	struct process *process;
	struct address_space *space;
	/* For a command: its program first, then what that links. */
	file_list expected;
	int execs_to_go; /* until it runs that program; its mappings mean nothing before */
	file_list named; /* libraries that patterns name, and that it may load */
	bool is_command, is_searched;
	pid_t attach_thread; /* that its own probes are tied to; 0 if it has had none */
	struct idmap uses;   /* its struct file_user for each tracked file, by that one's address */
};

/* The copy has the files, but uses none. */
struct probed_process *probed_process_copy(const struct probed_process *target);
void probed_process_free(struct probed_process *target);

/* NULL in the middle of an exec. */
struct mapped_file *probed_process_executable(const struct probed_process *target);

/* All that it has mapped or is about to, the executable first; the second adds `named`. */
file_list probed_process_files(const struct probed_process *target);
file_list probed_process_files_to_probe(const struct probed_process *target);

/* Whether a pattern names an object that is not among its files. */
bool probed_process_lacks_named(const struct probed_process *target,
				const struct selection *selection);

/* Fills in `named`. It waits for the files. */
void probed_process_find_named(struct probed_process *target, const struct selection *selection,
			       struct file_opener opener, pid_t pid);

/* Shows its files to `findings`, but for those whose ids are in `seen`, which may be NULL. */
void probed_process_look_around(const struct probed_process *target, struct no_match *findings,
				struct idmap *seen);

/* Whether it has executable memory that is no file. */
bool probed_process_generates_code(const struct probed_process *target);

/* Waits for the files. */
struct hazards probed_process_hazards(const struct probed_process *target);

/* `vdso_pages` is a cache that starts as 0. */
uint64_t probed_process_code_pages(const struct probed_process *target, uint64_t *vdso_pages);
