/*
 * Weighted stacks: what reports, flame graphs, pprof and diffs are made of, whatever the mode.
 * Memory follows distinct stacks and threads, not events.
 */
#pragma once

#include "analysis/source.h"
#include "base/idmap.h"
#include "base/intern.h"
#include "base/units.h"

/* The made-up frame that has the time which threads have spent on probes. */
#define TRACER_OVERHEAD_LABEL "[tracer overhead]"

struct profile;

/* How a mode's events become weighted stacks. Each stack has a count and a value. */
struct profile_type {
	enum mode mode;
	const char *title;	/* of its report: "Sampling" */
	const char *count_name; /* what it counts, in the plural: "samples" */
	const char *value_name; /* what its value is, as one word for pprof: "cpu" */
	const struct value_unit *unit;
	const char *why_none; /* why a sound trace may have nothing, to follow "No samples: " */
	bool is_summed_up;    /* a complete file has all of it, whatever was overwritten */
	/* Optional, for pprof: in place of `count_name`, and of `value_name` as the period's type.
	 */
	const char *pprof_count_name, *pprof_period_name;
	/* For a mode with several: its name for --metric, and all of them, ending with NULL. */
	const char *metric;
	const struct profile_type *const *metrics;
	/* Reads the pass that has been begun, and calls profile_add(). It may choose another
	 * metric. */
	int (*build)(struct profile *profile, struct source *source, struct error *error);
};

/* Functions of one name in one object are one symbol, inlined or not. */
struct profile_symbol {
	const char *name;
	uint32_t function; /* one of them; 0 for a label such as "[partial]" */
};

/* A stack, as its innermost frame and the node of its caller. Node 0 is the empty stack. */
struct profile_node {
	uint32_t parent;
	uint32_t symbol;
	uint32_t frame; /* the trace's; 0 if only the function is known */
};

struct profile_entry {
	uint32_t thread, node;
	uint32_t state, waker; /* as in struct trace_sample */
	uint32_t named_values; /* from profile_keep_values() */
	uint32_t slice;	       /* of the source's, or 0 */
	uint64_t count, value;
};

struct profile {
	struct source *source;
	const struct trace_reader *reader;
	const struct profile_type *type;
	uint64_t period_ns; /* weights are numbers of these periods; 0: they are values */
	const char
		*caveat; /* a few words for wherever its figures are shown: "estimated"; or NULL */
	VEC(struct profile_entry) entries;
	VEC(struct profile_symbol) symbols; /* by id; 0 stands for the empty stack */

	/* Private */
	bool is_fixed; /* `type` is the one that was asked for by name */
	struct intern nodes, symbol_keys, contexts, stable_names, named_values;
	id_list node_of_stack, symbol_of_function;
	uint32_t partial_symbol;
	struct idmap entry_index;
};

/* `source` must outlive the profile. Of a mode's metrics it builds that of the selection. */
int profile_build(struct source *source, const struct profile_type *type, struct profile **out,
		  struct error *error);
void profile_free(struct profile *profile);
DEFINE_CLEANUP(struct profile *, profile_free)

/* The same for just that type. */
int profile_build_metric(struct source *source, const struct profile_type *type,
			 struct profile **out, struct error *error);

/* The one of that name among the type's metrics, or NULL. */
const struct profile_type *profile_metric(const struct profile_type *type, const char *name);

/* As profile_build(), with a warning if it is empty. */
int profile_build_or_warn(struct source *source, const struct profile_type *type,
			  struct profile **out, struct error *error);

/* After a pass that found nothing of that type: the likely cause, to follow "No samples: ". */
const char *profile_why_empty(const struct source *source, const struct profile_type *type);

/*
 * Building. These return nodes: that of a trace's stack, filtered and under "[partial]" if it is;
 * that of a function called from `parent`; that of a made-up frame such as "[gfx]".
 */
uint32_t profile_stack(struct profile *profile, uint32_t stack);
uint32_t profile_call(struct profile *profile, uint32_t parent, uint32_t function);
uint32_t profile_label(struct profile *profile, uint32_t parent, const char *text);

/* As profile_stack(), for a node that gets no children. The source may leave it in place. */
uint32_t profile_leaf_stack(struct profile *profile, uint32_t stack);

/* An id for an event's named values; 0 if it has none, or the source does not keep them. */
uint32_t profile_keep_values(struct profile *profile, struct trace_numbers values);
struct trace_numbers profile_values(const struct profile *profile, uint32_t id);

/* Adds `count` and `value`, the innermost frame's own, to the entry that is like it. */
void profile_add(struct profile *profile, const struct profile_entry *entry);

/* The same for what lasts: it is shared out among the source's slices of that time. */
void profile_add_during(struct profile *profile, struct profile_entry entry, uint64_t start_ns,
			uint64_t end_ns);

/* Renames "f.constprop.0" and its like to "f": which copies exist changes from build to build. */
void profile_drop_clone_suffixes(struct profile *profile);

/* Reading. A node's id is higher than its parent's, and lower than the count. */
const struct profile_node *profile_node(const struct profile *profile, uint32_t id);
size_t profile_node_count(const struct profile *profile);
const struct trace_object *profile_object(const struct profile *profile, uint32_t symbol);

typedef VEC(struct profile_node) frame_list;

/*
 * Replaces `frames` with the entry's, the outermost first and at least one. Returns the index of
 * the one that its own time is credited to. Every wait ends in the scheduler, which tells nothing,
 * so for a blocked thread that is the innermost frame outside the kernel.
 */
size_t profile_frames(const struct profile *profile, const struct profile_entry *entry,
		      frame_list *frames);

/* The trace's id of the entry's stack, if that was left in place; else 0. */
uint32_t profile_trace_stack(const struct profile_entry *entry);

struct weight {
	uint64_t running, blocked;
};

static inline uint64_t weight_sum(struct weight weight)
{
	return weight.running + weight.blocked;
}

static inline void weight_add(struct weight *sum, struct weight weight)
{
	sum->running += weight.running;
	sum->blocked += weight.blocked;
}

static inline double percent(double part, double whole)
{
	return whole > 0 ? 100 * part / whole : 0;
}

struct weight profile_weight(const struct profile *profile, const struct profile_entry *entry);
struct weight profile_total(const struct profile *profile);

static inline uint64_t profile_value(const struct profile *profile, uint64_t weight)
{
	return weight * (profile->period_ns ?: 1);
}
