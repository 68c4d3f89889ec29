/* A capture in the daemon: its owner, those who wait on it, and what is left after its end. */
#pragma once

#include "capture/handles.h"
#include "capture/protocol.h"
#include "daemon/captures/target_waiter.h"
#include "daemon/peer.h"

#define JOB_MAX_WAITERS 64
#define JOB_MAX_WARNINGS 16
#define JOB_MAX_OPTIONS_SHOWN 4096 /* bytes, so that nobody can make a list too large to send */

struct capture_job;

/* Called exactly once. `why` is set if `result` is negative. */
struct job_waiter {
	void (*done)(void *context, struct capture_job *job, int result, const char *why);
	void *context;
};

/* What all jobs share. */
struct job_hooks {
	void (*accepted)(void *context, struct capture_job *job);
	void (*file_done)(void *context, struct capture_job *job, const char *name);
	/* The last thing that a job does, so this may free it. */
	void (*ended)(void *context, struct capture_job *job);
	void *context;
	struct object_store *store;
	struct standby *standby;
	_Atomic uint64_t min_free; /* on the disks that they stream to */
};

enum job_wait {
	JOB_WAIT_START,
	JOB_WAIT_ACTION,
	JOB_WAIT_END,
};

struct job_pending {
	enum job_wait kind;
	struct job_waiter waiter;
};

/* What a user's running captures may still write between them. */
struct disk_share {
	_Atomic int64_t left;
	unsigned jobs;
};

struct capture_job {
	char *name;
	char *id; /* unique on the host: the name, after "UID/" unless the owner is privileged */
	struct peer owner;
	setting_list settings;
	struct capture_options options;
	char *options_text; /* while it runs */
	char *options_shown;
	bool configured;
	bool accepted; /* it has been active or delayed */
	bool stopped;  /* somebody asked it to */

	sd_event *loop;
	const struct job_hooks *hooks;
	struct target_waiter *waiter; /* until the handles of a configured one are open */
	struct capture_handles handles;
	struct capture_request request;
	struct snapshot_series snapshots;
	struct capture *capture; /* while it runs */
	struct disk_share *disk; /* likewise; NULL if its owner is privileged */
	sd_event_source *source;
	VEC(struct job_pending *) pending;

	struct capture_status status; /* the state as we last heard; see job_get_status() */
	char *output, *last_file;
	string_list warnings;
	char *packed_texts; /* once it has ended, its names, options and paths point into this */
};

/* Copies `settings`, and refuses them if they contradict each other. `hooks` is borrowed. */
int job_new(sd_event *loop, const struct job_hooks *hooks, const struct peer *owner,
	    const setting_list *settings, struct capture_job **out, struct error *error);

/* For one that has ended or never ran. */
void job_free(struct capture_job *job);
DEFINE_CLEANUP(struct capture_job *, job_free)

void job_set_name(struct capture_job *job, const char *name);

/* For its status, without logging it. */
void job_keep_warning(struct capture_job *job, const char *text);

/*
 * Lets it write `bytes`, together with `sibling` (which may be NULL) and all that share with that.
 */
void job_limit_disk(struct capture_job *job, const struct capture_job *sibling, int64_t bytes);

/* With `handles` filled in. `started` is called only if this succeeds. */
int job_run(struct capture_job *job, struct job_waiter started, struct error *error);

/* For a configured one, which opens its own handles once its target is there. */
int job_run_configured(struct capture_job *job, const char *output, uint64_t pause_us,
		       struct error *error);

static inline bool job_is_live(const struct capture_job *job)
{
	return !capture_state_ended(job->status.state);
}

/* `ended` may be zeroed. The job may have ended, and been freed, when this returns. */
void job_stop(struct capture_job *job, struct job_waiter ended);

void job_act(struct capture_job *job, enum capture_action action, int dir, const char *name,
	     struct job_waiter waiter);

void job_get_status(struct capture_job *job, struct capture_status *status);

/* Borrows from the job. Clear `info` afterwards. */
void job_describe(struct capture_job *job, struct capture_info *info);

typedef VEC(struct capture_job *) job_list; /* oldest first */

/* The newest of that name among those that `owner` started, or NULL. */
struct capture_job *jobs_find_own(const job_list *jobs, const struct peer *owner, const char *name);
