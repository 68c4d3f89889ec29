/*
 * The accounts of all targets: opens and closes them, hands each event to its own, and has them
 * checked and written from time to time. For the sequencer, unless it says otherwise.
 */
#pragma once

#include "base/thread.h"
#include "modes/memory/account.h"
#include "modes/memory/progress_points.h"
#include "modes/memory/watch.h"
#include "modes/mode.h"
#include "pipeline/target_reader.h"

struct ledger {
	const struct mode_host *host;
	struct progress_points *points; /* NULL if allocators get no probes */
	int blocks_table;
	_Atomic size_t extents; /* of pages.c, for any thread */

	pthread_mutex_t lock;
	change_list changes; /* on their way from the control thread */

	VEC(struct account *) accounts;
	struct idmap newest; /* the account of each process, by serial */
	struct reader reader;
	enum watch watch;
	uint64_t last_id, start_ns, rotated_ns;
	uint32_t epoch;
	struct intern notices; /* that have been given */
};

void ledger_init(struct ledger *ledger, const struct mode_host *host);
void ledger_clear(struct ledger *ledger);

/* These three are for the control thread. The second takes what is in the mark. */
void ledger_changed(struct ledger *ledger, const struct target_change *change);
void ledger_post_mark(void *ledger, struct watch_mark *mark);
void ledger_post_interruption(void *ledger, struct process *process);

void ledger_decode(struct ledger *ledger, const struct event_header *event, size_t size);
void ledger_tick(struct ledger *ledger, uint64_t now_ns);
void ledger_summarize(struct ledger *ledger, enum mode_summary why, uint64_t now_ns);
