/*
 * The blocks that a process was seen to allocate and not to free, and the figures of their sites.
 * Those are plain sums for as long as probes have seen everything. After that scaling.c tells what
 * each block stands for, and block_state.c and survival.c whether it is still live. For the
 * sequencer.
 */
#pragma once

#include "modes/memory/account.h"
#include "modes/memory/progress_points.h"
#include "modes/memory/scaling.h"
#include "modes/memory/survival.h"
#include "pipeline/target_reader.h"

enum block_content {
	CONTENT_UNREAD,
	CONTENT_READ_ONCE,
	CONTENT_UNCHANGED,
	CONTENT_CHANGED,
};

struct block {
	uint64_t size, born_ns;
	uint64_t content, check_ns; /* when it is next looked at */
	uint32_t site;
	float weight; /* from scaling_end_sample() */
	uint8_t allocator, state;
};

/* What was seen, and the same with each block's weight. */
struct weighted {
	double seen, weighted;
};

struct heap_site {
	struct weighted bytes, count; /* allocated in this epoch */
	double bytes_squared;	      /* the sum of the squares of each sample's weighted bytes */
	uint64_t sample_bytes, sample_count; /* in the present sample */
	uint64_t recent_count;		     /* since progress points were last proposed */
	struct weighted survivor_bytes;	     /* of all there have been */
	struct survival *survival;	     /* NULL until there is one */
};

struct heap {
	/* Blocks by address: those whose free would have been seen, and the survivors. */
	struct idmap watched, survivors;
	struct idmap reallocated;    /* by thread: the block that it last gave to realloc */
	VEC(struct heap_site) sites; /* by the account's indexes */
	VEC(uint32_t) sampled_sites; /* those with a `sample_count` */
	struct scaling scaling;
	uint64_t sample_ns; /* when the present sample began; 0 if there is none */
	uint32_t window, epoch_samples;
	bool has_had_survivors, is_checking;
};

/* An event of one of the kinds of struct event_block. `watch` is what probes are in. */
void heap_decode(struct account *account, const struct event_block *event, size_t size,
		 enum watch watch);

void heap_add_progress(struct account *account, enum watch watch,
		       const struct process_progress *progress);

/* The probes that are in change, from those of `watch`. */
void heap_mark(struct account *account, enum watch watch, const struct watch_mark *mark);

/* Frees may go unseen from now on. */
void heap_lose_sight(struct account *account);

/* After a window. */
void heap_propose_points(struct account *account, struct progress_points *points);

void heap_rotate(struct account *account);
void heap_free(struct account *account);

/* heap_estimate.c. Brings the account's sites up to date, unless they are exact and so always are.
 */
void heap_estimate(struct account *account, uint64_t now_ns);

/* heap_check.c. `table` is the kernel's of blocks. */

/* Starts a look at the survivors that are due for one, or at all. */
void heap_check(struct account *account, struct reader *reader, int table, uint64_t now_ns,
		bool all);

/* The process has gone: has its blocks taken out of the table, and keeps only the figures. */
void heap_retire(struct account *account, struct reader *reader, int table);

/* For those two. */
void heap_drop_block(struct account *account, struct idmap *blocks, uint64_t address);

static inline double heap_seconds(const struct account *account, uint64_t time_ns)
{
	return (double)(int64_t)(time_ns - account->start_ns) / 1e9;
}
