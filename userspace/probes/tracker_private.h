/* What probe_tracker.c, which follows the processes, shares with file_intake.c. */
#pragma once

#include "probes/file_examiner.h"
#include "probes/file_table.h"
#include "probes/unread_files.h"

enum stage {
	STAGE_NEW,
	STAGE_READING,
	STAGE_CHECKING,
	STAGE_PREPARED,
};

struct probe_tracker {
	struct probe_context context;
	struct file_examiner examiner;
	struct file_table files;
	struct debugger_watch *debuggers;
	enum stage stage;
	bool may_place; /* the files of the processes that were there at attach() have been read */
	bool began_with_process, has_advised_naming;
	uint64_t began_at_ns; /* by the clock of files' times */

	struct idmap processes; /* by serial */
	struct idmap by_pid;	/* the same */
	struct idmap unsettled; /* those whose libraries or hazards are yet to be found */
	uint64_t process_count, search_count, last_searched;

	unread_list unread;
	struct unread_file *reading;
	unread_list unreadable; /* only while a target maps them */
	struct idmap ignored;	/* by file id, and whether as an executable: an enum verdict */
	struct idmap wanted;	/* by file id: those to probe even if no function is chosen */

	uint64_t checked_ns, gaps_written_ns;
	uint64_t vdso_pages;
	uint64_t strays_shed, shed_after_ns;
};

static inline struct probed_process *target_of(const struct probe_tracker *tracker,
					       const struct process *process)
{
	return idmap_get_pointer(&tracker->processes, process->serial);
}

/* The process maps the file since then, or NOT_MAPPED. `parent` has just forked it, or is NULL. */
void intake_see_file(struct probe_tracker *tracker, struct probed_process *target,
		     const struct probed_process *parent, struct mapped_file *file,
		     uint64_t mapped_ns);
void intake_see_files(struct probe_tracker *tracker, struct probed_process *target,
		      const struct probed_process *parent, uint64_t time_ns);
void intake_see_all(struct probe_tracker *tracker);

/* Has its libraries and hazards looked into again. */
void intake_unsettle(struct probe_tracker *tracker, struct probed_process *target);

/* Goes on until the examiner has a job, or there is nothing left to read. */
void intake_read_on(struct probe_tracker *tracker);
bool intake_has_read_all(const struct probe_tracker *tracker);
void intake_on_examined(void *owner, struct examination *job);

/* No process will get probes in the file with this id. */
void intake_ignore(struct probe_tracker *tracker, uint32_t id);

/* The process has ended, or runs another program. */
void intake_leave(struct probe_tracker *tracker, const struct process *process, uint64_t time_ns);

/* Records the gaps of the files that cannot be read, up to now. */
void intake_write_gaps(struct probe_tracker *tracker);

/* Whether the unread files have chosen functions will not be known now, so they are taken to. */
void intake_give_up(struct probe_tracker *tracker);
