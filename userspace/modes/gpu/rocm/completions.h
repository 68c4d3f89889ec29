/* Waits for the stamps in packets' signals, and writes them in our time. The sequencer's. */
#pragma once

#include "base/idmap.h"
#include "bpf/abi/events_gpu_rocm.h"
#include "modes/gpu/rocm/kfd.h"
#include "pipeline/target_reader.h"

struct completion;

/* Those of one process. Set the first part, and leave the rest zero. */
struct completions {
	struct reader *reader;
	struct process *process; /* borrowed */
	struct kfd *kfd;	 /* its clocks are the reader's thread's */
	uint64_t instance;
	/* If set: when its probes began to go. A stamp from after that may be another packet's. */
	uint64_t unwatched_ns;

	VEC(struct completion *) awaited; /* in the order of their launches */
	struct idmap by_packet;
	struct idmap unfit_gpus; /* by queue: a bit for each whose clock its stamps contradict */
	bool is_polling, has_warned;
};

/* For a packet that has a signal. */
void completions_await(struct completions *completions, const struct rocm_packet_event *packet);

void completions_stamp(struct completions *completions, const struct rocm_stamps_event *stamps);

/* Starts a look at the signals, unless one is under way. `signals` is that table of rocm.bpf.c. */
void completions_poll(struct completions *completions, int signals);

/* It may not be polling, unless the reader has been cleared. */
void completions_clear(struct completions *completions);
