/*
 * The stacks of one metric of the flame graph's page, with their weights by thread and interval.
 * flamegraph/script/data.js reads what this writes.
 */
#pragma once

#include "export/page_names.h"

struct page_stacks;

/*
 * `names` is borrowed. With `has_roots`, each stack starts with its process, unless the selection
 * has keys, which always lead.
 */
struct page_stacks *page_stacks_new(struct page_names *names, bool has_roots);
void page_stacks_free(struct page_stacks *stacks);
DEFINE_CLEANUP(struct page_stacks *, page_stacks_free)

void page_stacks_add(struct page_stacks *stacks, const struct profile *profile, bool is_baseline);

/*
 * In about so many bytes at most: past that, the rarest stacks lose their ends. Adds "roots",
 * "has_times", "merged" and "functions" to `metric`.
 */
void page_stacks_write(struct page_stacks *stacks, size_t budget, struct json_object *metric,
		       FILE *stream);
