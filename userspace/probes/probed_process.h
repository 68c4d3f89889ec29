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
	pid_t attach_thread;
	/* By file id. A failure is remembered too, as a placement without a file. */
	struct idmap placements;
};

/* NULL in the middle of an exec. */
struct mapped_file *probed_process_executable(const struct probed_process *target);

/* All that it has mapped or is about to, the executable first; the second adds `named`. */
file_list probed_process_files(const struct probed_process *target);
file_list probed_process_files_to_probe(const struct probed_process *target);

/* Fills in `named`. */
void probed_process_find_named(struct probed_process *target, const struct selection *selection,
			       struct file_opener opener, pid_t pid);

/* Shows its files to `findings`, but for those whose ids are in `seen`, which may be NULL. */
void probed_process_look_around(const struct probed_process *target, struct no_match *findings,
				struct idmap *seen);

struct hazards probed_process_hazards(const struct probed_process *target);

/* `vdso_pages` is a cache that starts as 0. */
uint64_t probed_process_code_pages(const struct probed_process *target, uint64_t *vdso_pages);
