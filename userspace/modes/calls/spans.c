#include "modes/calls/spans.h"

#include <bpf/bpf.h>

bool spans_are_open(int fd)
{
	struct span_key key;

	return bpf_map_get_next_key(fd, NULL, &key) == 0;
}

/* In batches, since going from key to key starts over whenever one of them has been deleted. */
static void visit_spans(int fd, bool deletes, uint64_t before_ns, open_call_list *calls,
			struct held_values *values)
{
	enum {
		BATCH = 64
	};
	AUTO_VEC VEC(struct open_span) spans = { 0 };
	struct span_key keys[BATCH];
	uint32_t position = 0;
	int r = spans_are_open(fd) ? 0 : -ENOENT;

	while (r == 0) {
		uint32_t count = BATCH;

		vec_reserve(&spans, BATCH);
		r = (deletes ? bpf_map_lookup_and_delete_batch : bpf_map_lookup_batch)(
			fd, &position, &position, keys, spans.items, &count, NULL);
		for (uint32_t i = 0; i < count && (r == 0 || r == -ENOENT); i++) {
			struct open_span *span = &spans.items[i];
			struct open_call call = { .frame = { .start_ns = span->start_ns,
							     .goroutine =
								     TRACE_TASK_SPANS | span->tid,
							     .tid = span->tid,
							     .function = keys[i].span + 1 } };

			if (!span->start_ns || span->start_ns >= before_ns)
				continue;
			vec_push(calls, call);
			span->values.start_ns = span->start_ns;
			held_values_add_open(values, &span->values, &call.frame);
		}
	}
}

void spans_list(int fd, uint64_t before_ns, open_call_list *calls, struct held_values *values)
{
	visit_spans(fd, false, before_ns, calls, values);
}

void spans_clear(int fd)
{
	visit_spans(fd, true, 0, NULL, NULL);
}
