/*
 * One probed file over its life: the targets that use it, and whether its probes are file-wide,
 * tied to each of those processes, or out. Whenever a target maps it and has no probes, that is a
 * gap. docs/probes.md gives the reasons for the rules.
 */
#pragma once

#include "probes/file_lease.h"
#include "probes/gap_log.h"
#include "probes/probe_context.h"
#include "probes/probed_process.h"
#include "probes/strangers.h"

/* A target that maps the file, may load it, or had it before an exec. */
struct file_user {
	struct tracked_file *file;
	struct probed_process *target;
	struct placement *tied; /* its own probes, or NULL */
	bool maps;
	bool copies_code;    /* it is known to, and would die of a probe */
	bool is_refused;     /* tying probes to it has failed, and is not tried again */
	bool has_moved_code; /* the user has been told */
	uint64_t expires_ns; /* since an exec, until the file is mapped again; otherwise 0 */
	struct gap gap;
};

enum lease_state {
	LEASE_NONE,
	LEASE_TAKING,
	LEASE_HELD,
	LEASE_STALE, /* the file no longer holds the code that was read */
};

struct tracked_file {
	struct probed_file probed;
	struct probe_context *context;
	struct file_identity identity;
	uint32_t checksum;
	bool is_executable;
	bool is_refused; /* by the mode, so it is not revived */
	bool is_due;	 /* its probes may not be as they should */

	struct idmap users; /* by their processes' serials */
	size_t tied_count, copier_count, child_count;
	uint64_t unused_since_ns; /* 0 while it has users */
	uint32_t hazards;	  /* of all users so far */
	uint32_t told;		  /* a bit for each warning that has been given */

	struct placement *partial; /* one that the mode has begun */
	struct placement *wide;	   /* its file-wide probes, or NULL */
	bool has_more_to_come;	   /* its processes so far suggest that there will be new ones */
	bool wide_is_refused;
	bool has_twin; /* another tracked file may be the same one, seen through another overlay */
	bool knows_strangers;
	struct strangers strangers;
	uint64_t strangers_ns; /* when they were looked for */

	enum lease_state lease_state;
	bool was_written;
	struct file_lease lease;
	uint64_t lease_retry_ns;
	struct mapped_file *successor; /* for LEASE_STALE: what its path leads to now, or NULL */

	/* The sequencer's reference, which keeps `code` alive for events that are still to come. */
	struct mapped_file *named_by;
	_Atomic bool is_released; /* by the sequencer too */
	char *build_id;
	struct symbol *symbols; /* the copies that the chosen functions point to */
};

static inline struct tracked_file *tracked_file_of(const struct probed_file *probed)
{
	return (struct tracked_file *)probed;
}

/* The process's user of the file, which is added if there is none. `parent` may be NULL. */
struct file_user *tracked_file_use(struct tracked_file *file, struct probed_process *target,
				   const struct file_user *parent);
void file_user_remove(struct file_user *user, uint64_t time_ns);

/* It maps the file since `time_ns`. If it has no probes, a gap of this kind begins. */
void file_user_map(struct file_user *user, enum trace_gap_reason reason, uint64_t time_ns);
void file_user_exec(struct file_user *user, uint64_t time_ns);

/* Takes its own probes out, to be tied to another of its threads. */
void file_user_retie(struct file_user *user, uint64_t time_ns);

/* Warns once if the process has put other memory in the place of the file's code. */
void file_user_check_code(struct file_user *user, const char *outcome);

/* Whether file-wide probes would be of use, so that its strangers must be known. */
bool tracked_file_wants_wide(const struct tracked_file *file);

/* Puts probes in and takes them out until they are as they should be, or until the deadline. */
void tracked_file_update(struct tracked_file *file, uint64_t deadline_ns);

/* Often: lets a writer through, and drops the users that have not mapped it since an exec. */
void tracked_file_check(struct tracked_file *file);

/* Records the gaps that are open up to now, and lets them go on from there. */
void tracked_file_write_gaps(struct tracked_file *file);

/* Takes all its probes out and ends its gaps. Its lease stays. */
void tracked_file_unplace(struct tracked_file *file);

/* Once its probes are gone. */
void tracked_file_drop_lease(struct tracked_file *file);
