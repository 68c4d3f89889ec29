#include "pipeline/task_iterator.h"

#include "base/clock.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <unistd.h>

/* The rings cannot be emptied while the backlog is at its limit. */
#define PATIENCE_NS (2 * NS_PER_SEC)

int task_iterator_begin(const struct bpf_link *link)
{
	return bpf_iter_create(bpf_link__fd(link));
}

int task_iterator_continue(int round)
{
	char nothing;

	return read(round, &nothing, sizeof(nothing)) < 0 ? negative_errno(errno) : 0;
}

int task_iterator_finish(int round, struct pipeline *pipeline)
{
	uint64_t deadline_ns = clock_now() + PATIENCE_NS;
	int r;

	while ((r = task_iterator_continue(round)) == -EAGAIN) {
		if (pipeline_drain(pipeline))
			deadline_ns = clock_now() + PATIENCE_NS;
		else if (clock_now() > deadline_ns)
			break;
	}
	return r;
}
