#include "modes/calls/spans.h"

#include "pipeline/hash_map.h"

#include <bpf/bpf.h>

#define BATCH 64

bool spans_are_open(struct span_table table)
{
	struct span_key key;

	return bpf_map_get_next_key(table.fd, NULL, &key) == 0;
}

static void add_span(struct span_table table, const struct open_span *span, open_call_list *calls,
		     struct held_values *values)
{
	struct open_call call = { .frame = { .start_ns = span->start_ns,
					     .goroutine = TRACE_TASK_SPANS | span->tid,
					     .tid = span->tid,
					     .function = span->span + 1 } };
	struct call_values block;

	vec_push(calls, call);
	if (!span->has_values || bpf_map_lookup_elem(table.values_fd, span, &block) < 0)
		return;
	block.start_ns = span->start_ns;
	held_values_add_open(values, &block, &call.frame);
}

/* In batches, since going from key to key starts over whenever one of them has been deleted. */
void spans_list(struct span_table table, uint64_t before_ns, open_call_list *calls,
		struct held_values *values)
{
	struct open_span spans[BATCH];
	struct span_key keys[BATCH];
	uint32_t position = 0;
	int r = spans_are_open(table) ? 0 : -ENOENT;

	while (r == 0) {
		uint32_t count = BATCH;

		r = bpf_map_lookup_batch(table.fd, &position, &position, keys, spans, &count, NULL);
		for (uint32_t i = 0; i < count && (r == 0 || r == -ENOENT); i++)
			if (spans[i].start_ns < before_ns)
				add_span(table, &spans[i], calls, values);
	}
}

void spans_clear(struct span_table table)
{
	hash_map_clear(table.fd, sizeof(struct span_key));
	hash_map_clear(table.values_fd, sizeof(struct open_span));
}
