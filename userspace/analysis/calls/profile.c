/*
 * Calls as stacks, weighed by self time. A trace has each call after its callees, so trees grow
 * from their leaves, and are handed to the profile when their outermost call ends. Equal branches
 * are merged as they come: memory follows distinct stacks, not calls.
 */
#include "analysis/calls/figures.h"

#include "analysis/calls/list.h"
#include "base/alloc.h"

#include <assert.h>

#define SHORT_CALLS "[short calls]"
#define UNRECORDED "[unrecorded]"
#define TALLY_PERIOD_NS NS_PER_SEC

#define WITH_VALUES (1u << 31) /* sets the id of a function and its values apart from functions */

/* All the calls of one function by one path, and with the same values and slices if kept. */
struct branch {
	uint32_t function;	    /* 0: callers that were lost or throttled */
	uint32_t values;	    /* from profile_keep_values() */
	uint32_t first_child, next; /* `next` also links those that are free */
	uint32_t first_slice, last_slice;
	uint64_t count, ns;
};

/* Calls that have ended at one depth, and whose caller has not. */
struct level {
	uint32_t depth;
	uint32_t holder; /* the branch that will stand for that caller */
	uint64_t first_start_ns;
};

/* A thread or a goroutine. */
struct call_nesting {
	uint32_t thread;
	VEC(struct level) levels; /* ever deeper */
};

struct step {
	uint32_t branch, parent, depth;
	uint32_t values; /* those of its callers */
};

struct grower {
	struct profile *profile;
	VEC(struct branch) branches; /* 0 is none */
	uint32_t first_free;
	struct idmap children; /* by child_key() */
	struct intern callees; /* pairs of a function and its values */
	struct idmap lanes;
	VEC(struct step) steps; /* work in hand: trees are too deep for recursion */
};

static uint32_t branch_new(struct grower *grower)
{
	uint32_t id = grower->first_free;

	if (!id) {
		vec_extend(&grower->branches, MAX(grower->branches.count, 1) + 1);
		return grower->branches.count - 1;
	}
	grower->first_free = grower->branches.items[id].next;
	grower->branches.items[id] = (struct branch){ 0 };
	return id;
}

static uint64_t child_key(struct grower *grower, uint32_t parent, const struct branch *child)
{
	const uint32_t callee[] = { child->function, child->values, child->first_slice,
				    child->last_slice };

	if (!child->values && !child->last_slice)
		return idmap_pair(parent, child->function);
	return idmap_pair(parent,
			  WITH_VALUES | intern_add(&grower->callees, callee, sizeof(callee)));
}

/* A call has its callers' values too, so that all the work for one request goes by its name. */
static uint32_t inherit_values(struct profile *profile, uint32_t own, uint32_t callers)
{
	AUTO_VEC value_buffer all = { 0 };

	if (!own || !callers)
		return own ?: callers;
	trace_values_merge(&all, profile_values(profile, own));
	trace_values_merge(&all, profile_values(profile, callers));
	return profile_keep_values(profile, value_buffer_view(&all));
}

/* Frees a branch, and makes a step of each of its children with the rest of `model`. */
static void branch_dissolve(struct grower *grower, uint32_t id, struct step model)
{
	struct branch *branches = grower->branches.items;

	assert(branches);
	for (uint32_t child = branches[id].first_child; child; child = branches[child].next) {
		idmap_remove(&grower->children, child_key(grower, id, &branches[child]));
		model.branch = child;
		vec_push(&grower->steps, model);
	}
	branches[id].next = grower->first_free;
	grower->first_free = id;
}

static void graft(struct grower *grower, uint32_t id, uint32_t parent)
{
	struct branch *branches = grower->branches.items;

	vec_push(&grower->steps, (struct step){ .branch = id, .parent = parent });
	while (grower->steps.count) {
		struct step step = grower->steps.items[--grower->steps.count];
		struct branch *branch = &branches[step.branch];
		uint64_t key = child_key(grower, step.parent, branch);
		uint32_t twin = idmap_get(&grower->children, key);

		if (twin) {
			branches[twin].count += branch->count;
			branches[twin].ns += branch->ns;
			branch_dissolve(grower, step.branch, (struct step){ .parent = twin });
		} else {
			idmap_set(&grower->children, key, step.branch);
			branch->next = branches[step.parent].first_child;
			branches[step.parent].first_child = step.branch;
		}
	}
}

/* Moves the branches of the steps in hand to the profile. Their parents are its nodes. */
static void harvest(struct grower *grower, uint32_t thread)
{
	const struct time_slices *slices = &grower->profile->source->slices;

	while (grower->steps.count) {
		struct step step = grower->steps.items[--grower->steps.count];
		const struct branch *branch = &grower->branches.items[step.branch];

		if (step.depth++ < TRACE_MAX_DEPTH)
			step.parent = branch->function ? profile_call(grower->profile, step.parent,
								      branch->function)
						       : profile_label(grower->profile, step.parent,
								       UNRECORDED);
		step.values = inherit_values(grower->profile, branch->values, step.values);
		profile_add_during(grower->profile,
				   (struct profile_entry){ .thread = thread,
							   .named_values = step.values,
							   .node = step.parent,
							   .count = branch->count,
							   .value = branch->ns },
				   time_slice_start(slices, branch->first_slice ?: 1),
				   time_slice_start(slices, branch->last_slice + 1));
		branch_dissolve(grower, step.branch, step);
	}
}

/* Their callers were lost, or end in a later file. */
static void harvest_orphans(struct grower *grower, struct call_nesting *lane)
{
	branch_dissolve(grower, lane->levels.items[--lane->levels.count].holder,
			(struct step){ .parent = profile_label(grower->profile, 0, "[partial]") });
	harvest(grower, lane->thread);
}

static struct level *deepest(struct call_nesting *lane)
{
	return lane->levels.count ? &vec_last(&lane->levels) : NULL;
}

static void add_to_level(struct grower *grower, struct call_nesting *lane, uint32_t id,
			 uint32_t depth, uint64_t start_ns)
{
	if (!deepest(lane) || deepest(lane)->depth != depth)
		vec_push(&lane->levels, (struct level){ depth, branch_new(grower), start_ns });
	graft(grower, id, deepest(lane)->holder);
}

/* The branch for a call that has just ended, with its callees. */
static uint32_t adopt_callees(struct grower *grower, struct call_nesting *lane, uint32_t depth,
			      uint64_t start_ns)
{
	struct level *level;

	while ((level = deepest(lane)) && level->depth > depth) {
		struct level found = *level;

		if (found.first_start_ns < start_ns) {
			harvest_orphans(grower, lane);
			continue;
		}
		lane->levels.count--;
		if (found.depth - 1 == depth)
			return found.holder;
		level = deepest(lane);
		add_to_level(grower, lane, found.holder,
			     level && level->depth > depth ? level->depth : depth + 1,
			     found.first_start_ns);
	}
	return branch_new(grower);
}

/* Of a call that reaches out of the selected time, only a share counts. */
static uint64_t selected_self_time(const struct source *source, const struct trace_event *event,
				   uint64_t start_ns)
{
	uint64_t end_ns = event->time_ns, whole = end_ns - start_ns;

	source_clip(source, &start_ns, &end_ns);
	if (end_ns - start_ns >= whole)
		return event->call.self_ns;
	return (unsigned __int128)event->call.self_ns * (end_ns - start_ns) / whole;
}

static void add_to_lane(struct grower *grower, struct call_nesting *lane,
			const struct trace_event *event)
{
	const struct trace_call *call = &event->call;
	uint64_t start_ns = event->time_ns - MIN(event->time_ns, call->duration_ns);
	const struct time_slices *slices = &grower->profile->source->slices;
	uint32_t id = adopt_callees(grower, lane, call->depth, start_ns);
	struct branch *branch = &grower->branches.items[id];

	branch->function = call->function;
	branch->values = profile_keep_values(grower->profile, call->values);
	branch->first_slice = time_slice_of(slices, start_ns);
	branch->last_slice = time_slice_of(slices, event->time_ns - (event->time_ns > start_ns));
	branch->count = 1;
	branch->ns = selected_self_time(grower->profile->source, event, start_ns);
	if (call->stack || !call->depth) {
		uint32_t caller = call->stack ? profile_stack(grower->profile, call->stack) : 0;

		vec_push(&grower->steps, (struct step){ .branch = id, .parent = caller });
		harvest(grower, event->thread);
	} else {
		add_to_level(grower, lane, id, call->depth, start_ns);
	}
}

static void lane_free(struct call_nesting *lane)
{
	vec_free(&lane->levels);
	free(lane);
}

static void add_call(struct grower *grower, const struct trace_event *event)
{
	uint64_t key = call_lane(grower->profile->reader, event);
	struct call_nesting *lane = idmap_get_pointer(&grower->lanes, key);

	if (!lane) {
		lane = xcalloc(1, sizeof(*lane));
		idmap_set_pointer(&grower->lanes, key, lane);
	}
	lane->thread = event->thread;
	add_to_lane(grower, lane, event);
	if (!lane->levels.count) {
		idmap_remove(&grower->lanes, key);
		lane_free(lane);
	}
}

/* Who called them is not known, but their time is. */
static void add_short_calls(struct profile *profile, const struct trace_event *event)
{
	const struct trace_call_stats *stats = &event->call_stats;
	struct profile_entry entry = { .thread = event->thread,
				       .count = stats->jumped_untimed,
				       .value = stats->self_ns };

	if (!stats->self_ns || !call_tally_is_selected(profile->source, event))
		return;
	for (size_t i = 1; i < stats->histogram.count; i += 2)
		entry.count += stats->histogram.items[i];
	entry.named_values = profile_keep_values(profile, stats->values);
	entry.node = profile_call(profile, profile_label(profile, 0, SHORT_CALLS), stats->function);
	profile_add_during(profile, entry, event->time_ns - MIN(event->time_ns, TALLY_PERIOD_NS),
			   event->time_ns);
}

static int build(struct profile *profile, struct source *source, struct error *error)
{
	struct grower grower = { .profile = profile };
	struct trace_event event;
	int r;

	while ((r = source_next(source, &event, error)) > 0) {
		if (event.kind == TRACE_CALL)
			add_call(&grower, &event);
		else if (event.kind == TRACE_CALL_STATS)
			add_short_calls(profile, &event);
	}
	idmap_foreach(entry, &grower.lanes) {
		while (deepest(entry->pointer))
			harvest_orphans(&grower, entry->pointer);
		lane_free(entry->pointer);
	}
	idmap_clear(&grower.lanes);
	idmap_clear(&grower.children);
	intern_clear(&grower.callees);
	grouping_check_values(&source->groups, source->notifier);
	vec_free(&grower.branches);
	vec_free(&grower.steps);
	return r;
}

const struct profile_type calls_profile = {
	.mode = MODE_CALLS,
	.title = "Calls",
	.count_name = "calls",
	.value_name = "self",
	.unit = &unit_nanoseconds,
	.why_none = "none of the chosen functions ran",
	.build = build,
};
