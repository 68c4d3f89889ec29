/* One process that the follower follows, and the files that it has or is going to have. */
#pragma once

#include "base/idmap.h"
#include "binary/code/hazards.h"
#include "probes/library_search.h"
#include "probes/no_match.h"
#include "target/process.h"

struct followed {
	struct process *process;
	struct space *space;
	/* For a command: its program first, then what that links. */
	file_list expected;
	int execs_to_go; /* until it runs that program; its mappings mean nothing before */
	file_list named; /* libraries that patterns name, and that it may load */
	pid_t anchor;
	/* By file id. A failure is remembered too, as a placement without a file. */
	struct idmap placements;
};

/* NULL in the middle of an exec. */
struct mapped_file *followed_executable(const struct followed *followed);

/* All that it has mapped or is about to, the executable first; the second adds `named`. */
file_list followed_files(const struct followed *followed);
file_list followed_files_to_probe(const struct followed *followed);

/* Fills in `named`. */
void followed_foresee_named(struct followed *followed, const struct selection *selection,
			    struct file_opener opener, pid_t pid);

/* Shows its files to `findings`, but for those whose ids are in `seen`, which may be NULL. */
void followed_look_around(const struct followed *followed, struct no_match *findings,
			  struct idmap *seen);

struct hazards followed_hazards(const struct followed *followed);

/* `vdso_pages` is a cache that starts as 0. */
uint64_t followed_code_pages(const struct followed *followed, uint64_t *vdso_pages);
