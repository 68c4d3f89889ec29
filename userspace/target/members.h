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

struct members *members_new(struct file_cache *files);
void members_free(struct members *members);

void members_on_lifecycle(struct members *members, const struct lifecycle_event *event);

/* False for a record of a stranger. */
bool members_on_sideband(struct members *members, const struct sideband_record *record);

/* Makes the members exactly `pids`, and reads their threads and mappings from /proc. */
void members_scan(struct members *members, const pid_list *pids, uint64_t time_ns);

/* Appends the changes so far to `changes`. */
void members_take_changes(struct members *members, change_list *changes);

/*
 * Whether there are changes to take, and whether in one of them code took the place of other code.
 */
bool members_changed(const struct members *members);
bool members_replaced_code(const struct members *members);

/* Visits the CHANGE_MAPs among them that it has not shown before. */
void members_show_mappings(struct members *members,
			   void (*visit)(void *context, const struct target_change *change),
			   void *context);
