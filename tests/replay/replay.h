/*
 * A real capture with no kernel under it, and so with no need of privileges. replay.c stands in, at
 * link time, for the BPF side, the timers, the counters and the watcher, and the caller does what
 * those would. There can be one at a time.
 */
#pragma once

#include "capture/capture.h"
#include "tests/replay/recording.h"

/*
 * `flags` are capture options, such as "rotate=1s workers=2". It writes to `output` in the current
 * folder, and is active when this returns.
 */
struct capture *replay_start(size_t cpu_count, const char *flags, const char *output);

/* Stops it if need be. */
void replay_free(void);

/* Tells of the saved change as one of the process `pid`, and of its thread `tid`. */
void replay_change(const struct saved_head *entry, pid_t pid, pid_t tid);

/* Writes the saved sample to that CPU's ring, as of now. False if the ring is full. */
bool replay_sample(const struct saved_head *entry, size_t cpu, pid_t pid, pid_t tid);
