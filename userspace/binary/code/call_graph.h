/*
 * Who calls whom within one file. It comes from a scan for the bytes of direct calls and jumps, so
 * it is quick to make, and knows nothing of calls through pointers. Immutable.
 */
#pragma once

#include "base/vec.h"
#include "binary/code/image.h"

struct call_graph;

typedef VEC(uint64_t) offset_list;

/* The image must outlive it. */
struct call_graph *call_graph_new(const struct image *image);
void call_graph_free(struct call_graph *graph);
DEFINE_CLEANUP(struct call_graph *, call_graph_free)

/* Whether anything calls the function at `offset` directly, or jumps to it. */
bool call_graph_has_callers(const struct call_graph *graph, uint64_t offset);

/*
 * Appends up to `limit` offsets that the function at `offset` may return to: those after its calls,
 * and after the calls of functions that jump to it. They are yet to be checked by decoding.
 */
void call_graph_return_sites(const struct call_graph *graph, uint64_t offset, size_t limit,
			     offset_list *sites);

/*
 * A guess at how far out on the stack the function at `offset` runs, for comparing it with others.
 * It is highest for main(), and lowest for a small function that is called from everywhere.
 */
float call_graph_outerness(const struct call_graph *graph, uint64_t offset);
