/*
 * The targets as they are now. Takes the kernel's reports in time order, and turns them into
 * changes. Not locked: that is for the watcher.
 */
#pragma once

#include "bpf/abi/maps.h"
#include "objects/file_cache.h"
#include "target/process.h"
#include "target/sideband.h"

struct members;

struct members *members_new(struct file_cache *files, bool command_lines);
void members_free(struct members *members);

void members_on_lifecycle(struct members *members, const struct lifecycle_event *event);

/* The process has made an exec, with this command line in the form of a trace. */
void members_on_command(struct members *members, pid_t pid, const char *command, uint64_t time_ns);

/* False for a record of a stranger. */
bool members_on_sideband(struct members *members, const struct sideband_record *record);

/* Makes the members exactly `pids`, and reads their threads and mappings from /proc. */
void members_scan(struct members *members, const pid_list *pids, uint64_t time_ns);

/* Tells of the containers that have a new name. Cheap to call often. */
void members_notice_renames(struct members *members, uint64_t time_ns);

/*
 * Shows the changes so far, and forgets them. A burst of mappings in a large space is held back, to
 * be told as one change `with_held_back`. Returns whether any is still held back.
 */
bool members_tell_changes(struct members *members, bool with_held_back,
			  void (*visit)(void *context, const struct target_change *change),
			  void *context);
