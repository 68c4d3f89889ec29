#include "modes/gpu/rocm/kfd_messages.h"

#include "base/macros.h"
#include "modes/gpu/rocm/kfd_abi.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

/* A start is kept as its time, with this in the lowest bit. */
#define START_WRITES 1

struct message {
	unsigned int kind, tid;
	uint64_t time_ns, page, pages;
	unsigned int from, to; /* GPUs' ids, and 0 for the host */
	int error;
	char letter;
};

static bool parse(const char *line, int64_t boot_to_ours_ns, struct message *message)
{
	int length = 0;
	unsigned int gpu;

	if (sscanf(line, "%x %n", &message->kind, &length) != 1)
		return false;
	line += length;
	if (message->kind == KFD_VM_FAULT)
		return sscanf(line, "%x:", &message->tid) == 1;
	if (message->kind == KFD_RESET_START || message->kind == KFD_RESET_END)
		return true;
	if (sscanf(line, "%" SCNu64 " -%u %n", &message->time_ns, &message->tid, &length) != 2)
		return false;
	line += length;
	message->time_ns += boot_to_ours_ns;
	switch (message->kind) {
	case KFD_PAGE_FAULT_START:
	case KFD_PAGE_FAULT_END:
		return sscanf(line, "@%" SCNx64 "(%x) %c", &message->page, &gpu,
			      &message->letter) == 3;
	case KFD_MIGRATION_START:
	case KFD_MIGRATION_END:
		return sscanf(line, "@%" SCNx64 "(%" SCNx64 ") %x->%x %*d %d", &message->page,
			      &message->pages, &message->from, &message->to, &message->error) >= 4;
	case KFD_EVICTION_START:
		return true;
	case KFD_EVICTION_END: /* R: not yet, after all */
		return sscanf(line, "%x %c", &gpu, &message->letter) >= 1 && message->letter != 'R';
	default:
		return false;
	}
}

static struct trace_gpu describe(const struct message *end, uint64_t start)
{
	switch (end->kind) {
	case KFD_VM_FAULT:
		return (struct trace_gpu){ .what = TRACE_GPU_FAULT,
					   .flags = TRACE_GPU_FAULT_NO_ADDRESS };
	case KFD_RESET_END:
		return (struct trace_gpu){ .what = TRACE_GPU_RESET };
	case KFD_PAGE_FAULT_END:
		return (struct trace_gpu){ .what = TRACE_GPU_PAGE_FAULT,
					   .value = end->page * getpagesize(),
					   .flags = start & START_WRITES ? TRACE_GPU_FAULT_WRITE
									 : 0 };
	case KFD_MIGRATION_END:
		return (struct trace_gpu){ .what = TRACE_GPU_MIGRATION,
					   .value = end->pages * getpagesize(),
					   .from_domain =
						   end->from ? TRACE_GPU_VRAM : TRACE_GPU_SYSTEM,
					   .to_domain = end->to ? TRACE_GPU_VRAM : TRACE_GPU_SYSTEM,
					   .error = end->error < 0 ? -(uint32_t)end->error : 0 };
	default:
		return (struct trace_gpu){ .what = TRACE_GPU_EVICTION };
	}
}

bool kfd_messages_add(struct kfd_messages *messages, size_t gpu, const char *line, uint64_t now_ns,
		      struct kfd_happening *happening)
{
	struct message message = { .time_ns = now_ns };
	uint64_t key, start;

	if (!parse(line, messages->boot_to_ours_ns, &message))
		return false;
	/* Each start has an odd number, and its end the next. */
	key = hash_u64(idmap_pair(message.tid, gpu << 8 | (message.kind + 1) / 2)) + message.page;
	start = idmap_get(&messages->starts, key);
	if (message.kind % 2 && message.kind != KFD_VM_FAULT) {
		if (messages->starts.count >= KFD_MAX_UNENDED)
			kfd_messages_clear(messages);
		/* Queues that are evicted twice have been stopped since the first time. */
		if (!start || message.kind != KFD_EVICTION_START)
			idmap_set(&messages->starts, key,
				  (message.time_ns & ~(uint64_t)START_WRITES) |
					  (message.letter == 'W' ? START_WRITES : 0));
		return false;
	}
	idmap_remove(&messages->starts, key);
	*happening =
		(struct kfd_happening){ message.time_ns, message.tid, describe(&message, start) };
	start &= ~(uint64_t)START_WRITES;
	happening->gpu.duration_ns = start ? message.time_ns - MIN(start, message.time_ns) : 0;
	return true;
}

void kfd_messages_clear(struct kfd_messages *messages)
{
	idmap_clear(&messages->starts);
}
