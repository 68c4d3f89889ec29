#include "binary/code/call_graph.h"

#include "base/alloc.h"
#include "base/text.h"
#include "binary/code/sites.h"
#include "binary/elf/sort.h"

#include <math.h>

#define MAX_EDGES (1 << 24)
/* Functions that jump to one another are followed this far. */
#define MAX_JUMPERS 64
/* The ranking follows chains of calls about this far. */
#define ROUNDS 12
/* What main() counts for beside a function that it does not reach, and what each call leaves. */
#define MAIN_NEARNESS 4000.0F
#define NEARNESS_KEPT 0.75F

/* Functions are numbered by their symbols, from 1. */
struct edge {
	uint32_t callee, caller;
	uint32_t after; /* the offset that a call returns to; 0 for a jump */
};

typedef VEC(struct edge) edge_list;

struct call_graph {
	const struct image *image;
	const struct symbol *symbols;
	size_t count;
	struct idmap starts; /* offset to function */
	edge_list edges;     /* by callee */
	float *outerness;
};

struct node {
	float call_sites;
	float below, next_below; /* its share of the bytes of all that it calls, directly or not */
	float nearness;		 /* to main() */
};

typedef VEC(uint32_t) function_list;

static edge_list calls_of(const struct call_graph *graph, uint32_t function)
{
	const edge_list *edges = &graph->edges;
	size_t first =
		count_up_to_offset(edges->items, edges->count, sizeof(struct edge), function - 1);
	size_t end = first;

	while (end < edges->count && edges->items[end].callee == function)
		end++;
	return (edge_list){ .items = end > first ? edges->items + first : NULL,
			    .count = end - first };
}

static void add_edge(void *context, uint64_t after, uint64_t target, bool is_call)
{
	struct call_graph *graph = context;
	uint32_t callee = idmap_get(&graph->starts, image_offset(graph->image, target));
	uint64_t start;
	const struct symbol *caller =
		callee ? image_function(graph->image, after - 1, &start) : NULL;

	if (caller && graph->edges.count < MAX_EDGES)
		vec_push(&graph->edges,
			 (struct edge){ callee, caller - graph->symbols + 1,
					is_call ? caller->offset + (after - start) : 0 });
}

/* Passes each function's code up to its callers, in equal shares, and their nearness down to it. */
static void spread(const struct call_graph *graph, struct node *nodes)
{
	vec_foreach(edge, &graph->edges) {
		struct node *callee = &nodes[edge->callee], *caller = &nodes[edge->caller];
		float code = callee->below + (float)graph->symbols[edge->callee - 1].size;

		if (callee == caller)
			continue;
		caller->next_below += code / callee->call_sites;
		callee->nearness = MAX(callee->nearness, caller->nearness * NEARNESS_KEPT /
								 sqrtf(callee->call_sites));
	}
	for (size_t i = 1; i <= graph->count; i++) {
		nodes[i].below = nodes[i].next_below;
		nodes[i].next_below = 0;
	}
}

/*
 * An outer function has much code below it, is called from few places, and is near main(). The
 * first two also find those that are called through pointers, such as the passes of a compiler.
 */
static void rank(struct call_graph *graph)
{
	AUTO_FREE struct node *nodes = xcalloc(graph->count + 1, sizeof(*nodes));

	vec_foreach(edge, &graph->edges)
		nodes[edge->callee].call_sites++;
	for (size_t i = 1; i <= graph->count; i++)
		nodes[i].nearness =
			streq(graph->symbols[i - 1].name ?: "", "main") ? MAIN_NEARNESS : 1;
	for (int round = 0; round < ROUNDS; round++)
		spread(graph, nodes);
	/* A stub of the PLT stands for all the places that call it. */
	vec_foreach(edge, &graph->edges)
		if (graph->symbols[edge->caller - 1].flags & SYMBOL_PLT)
			nodes[edge->callee].call_sites += nodes[edge->caller].call_sites;
	graph->outerness = xcalloc(graph->count + 1, sizeof(*graph->outerness));
	for (size_t i = 1; i <= graph->count; i++)
		graph->outerness[i] =
			(nodes[i].below + 1) * nodes[i].nearness / MAX(nodes[i].call_sites, 1);
}

struct call_graph *call_graph_new(const struct image *image)
{
	struct call_graph *graph = xcalloc(1, sizeof(*graph));

	graph->image = image;
	graph->symbols = symbols_all(image->symbols, &graph->count);
	for (size_t i = 0; i < graph->count; i++)
		if (!(graph->symbols[i].flags & SYMBOL_ALIAS) && graph->symbols[i].offset)
			idmap_set(&graph->starts, graph->symbols[i].offset, i + 1);
	image_find_transfers(image, add_edge, graph);
	sort_by_offset(graph->edges.items, graph->edges.count, sizeof(struct edge));
	rank(graph);
	return graph;
}

void call_graph_free(struct call_graph *graph)
{
	if (!graph)
		return;
	idmap_clear(&graph->starts);
	vec_free(&graph->edges);
	free(graph->outerness);
	free(graph);
}

static void add_once(function_list *functions, uint32_t function)
{
	vec_foreach(known, functions)
		if (*known == function)
			return;
	if (function && functions->count < MAX_JUMPERS)
		vec_push(functions, function);
}

bool call_graph_has_callers(const struct call_graph *graph, uint64_t offset)
{
	uint32_t function = idmap_get(&graph->starts, offset);

	return function && calls_of(graph, function).count;
}

void call_graph_return_sites(const struct call_graph *graph, uint64_t offset, size_t limit,
			     offset_list *sites)
{
	AUTO_VEC function_list callees = { 0 };

	add_once(&callees, idmap_get(&graph->starts, offset));
	for (size_t i = 0; i < callees.count; i++) {
		edge_list edges = calls_of(graph, callees.items[i]);

		vec_foreach(edge, &edges) {
			if (!edge->after)
				add_once(&callees, edge->caller);
			else if (sites->count < limit)
				vec_push(sites, edge->after);
		}
	}
}

float call_graph_outerness(const struct call_graph *graph, uint64_t offset)
{
	return graph->outerness[idmap_get(&graph->starts, offset)];
}
