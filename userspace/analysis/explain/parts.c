#include "analysis/explain/parts.h"

#include "analysis/identity.h"

/* A site stands for those around it if it has this many tenths of their time. */
#define DOMINANT_TENTHS 9
#define LEAST_BRANCH_TENTHS 1
#define BRIEF_SHARE 50 /* a process with less than this part of a command is brief */

struct part_key {
	uint32_t group, lane, namesakes, through, outsider;
	uint8_t state, doubt, cause, how;
};

static uint64_t hash_name(uint64_t seed, const char *name)
{
	return hash_bytes(seed, name, strlen(name));
}

/* For a command: the time of each process, and how many are brief, by their name. */
struct process_times {
	struct idmap by_process, brief_by_name;
	uint64_t brief_ns;
};

static void time_processes(struct process_times *times, const struct trace_reader *reader,
			   const step_list *path)
{
	vec_foreach(step, path) {
		uint32_t id = trace_thread(reader, step->thread)->process;

		idmap_set(&times->by_process, id,
			  idmap_get(&times->by_process, id) + step->duration_ns);
	}
	idmap_foreach(entry, &times->by_process) {
		uint64_t name = (uintptr_t)trace_process(reader, entry->key)->name;

		if (entry->value < times->brief_ns)
			idmap_set(&times->brief_by_name, name,
				  idmap_get(&times->brief_by_name, name) + 1);
	}
}

/* How many brief processes share the step's group; 0 if it is of one process. */
static uint32_t count_namesakes(const struct process_times *times,
				const struct trace_reader *reader, const struct step *step)
{
	uint64_t count =
		idmap_get(&times->brief_by_name, (uintptr_t)process_of(reader, step->thread)->name);

	return count > 1 && idmap_get(&times->by_process,
				      trace_thread(reader, step->thread)->process) < times->brief_ns
		       ? count
		       : 0;
}

/* The call's own steps have a group for each part. */
static uint32_t group_of(struct graph *graph, const struct subject *subject,
			 const struct step *step, const struct part_key *part,
			 struct intern *groups)
{
	const struct trace_reader *reader = graph->sites->source->reader;
	const struct graph_wait *blocked = step->blocked;
	uint64_t key[2] = { 0 };

	if (part->namesakes) {
		key[1] = (uintptr_t)process_of(reader, step->thread)->name;
	} else if (subject->kind == SUBJECT_COMMAND) {
		key[0] = trace_thread(reader, step->thread)->process;
	} else if (blocked) {
		key[0] = idmap_pair(site_of(graph->sites, blocked->stack), blocked->cause);
		key[1] = graph_waits_for_lock(graph, blocked) ? blocked->futex : 0;
	} else {
		return intern_add(groups, part, sizeof(*part));
	}
	return intern_add(groups, key, sizeof(key));
}

/* Tells a sleep from a timeout, and that from one on a lock. */
static uint8_t how_it_waits(const struct graph *graph, const struct graph_wait *wait)
{
	return (wait->cause == WAIT_TIMER && (wait->futex || wait->flags & WAIT_IN_POLL)) +
	       graph_waits_for_lock(graph, wait);
}

static struct part new_part(struct graph *graph, const struct step *step,
			    const struct part_key *key)
{
	const struct graph_wait *blocked = step->blocked;
	uint64_t activity = key->state | key->doubt << 8 | key->cause << 16 | key->how << 24;
	struct part part = { .longest = *step, .group = key->group, .namesakes = key->namesakes };

	part.group_likeness =
		blocked ? hash_u64(idmap_pair(site_of(graph->sites, blocked->stack) + 1,
					      blocked->cause))
			: activity;
	part.likeness =
		blocked ? hash_name(part.group_likeness + activity,
				    trace_thread(graph->sites->source->reader, step->thread)->name)
			: activity;
	return part;
}

static int compare_parts(const void *left, const void *right)
{
	const struct part *a = left, *b = right;

	return COMPARE(b->group_ns, a->group_ns) ?: COMPARE(a->group, b->group) ?:
		COMPARE(b->duration_ns, a->duration_ns) ?: COMPARE(a->longest.start_ns, b->longest.start_ns);
}

part_list parts_find(struct graph *graph, const struct subject *subject, const step_list *path)
{
	CLEANUP(intern_clear) struct intern groups = { 0 };
	CLEANUP(intern_clear) struct intern keys = { 0 };
	AUTO_VEC VEC(uint64_t) group_ns = { 0 };
	const struct trace_reader *reader = graph->sites->source->reader;
	struct process_times times = { .brief_ns = (subject->end_ns - subject->start_ns) /
						   BRIEF_SHARE };
	part_list parts = { 0 };

	if (subject->kind == SUBJECT_COMMAND)
		time_processes(&times, reader, path);
	vec_foreach(step, path) {
		uint32_t namesakes = count_namesakes(&times, reader, step);
		bool is_blocked = step_is_blocked(step);
		struct part_key key = {
			.lane = namesakes ? 0 : step->lane,
			.namesakes = namesakes,
			.through = subject->kind == SUBJECT_COMMAND
					   ? 0
					   : graph_lane_of(graph, step->through),
			.outsider = is_blocked ? step->wait->outsider : 0,
			.state = step->doubt ? 0 : step->state,
			.doubt = step->doubt,
			.cause = is_blocked ? step->wait->cause : 0,
			.how = is_blocked ? how_it_waits(graph, step->wait) : 0,
		};
		uint32_t site = site_of(graph->sites, step->stack), id;
		struct part *part;

		key.group = group_of(graph, subject, step, &key, &groups);
		id = intern_add(&keys, &key, sizeof(key));
		if (id - 1 >= parts.count)
			vec_push(&parts, new_part(graph, step, &key));
		part = &parts.items[id - 1];
		part->duration_ns += step->duration_ns;
		if (step->duration_ns > part->longest.duration_ns)
			part->longest = *step;
		idmap_set(&part->by_site, site,
			  idmap_get(&part->by_site, site) + step->duration_ns);
		vec_extend(&group_ns, (size_t)key.group + 1);
		group_ns.items[key.group] += step->duration_ns;
	}
	vec_foreach(part, &parts)
		part->group_ns = group_ns.items[part->group];
	vec_sort(&parts, compare_parts);
	idmap_clear(&times.by_process);
	idmap_clear(&times.brief_by_name);
	return parts;
}

void parts_clear(part_list *parts)
{
	vec_foreach(part, parts)
		idmap_clear(&part->by_site);
	vec_free(parts);
}

/* Of the children of `parent` with less time than `below`, or as much and a lower id. */
static struct idmap_entry largest_child(const struct sites *sites, const struct idmap *totals,
					uint32_t parent, struct idmap_entry below)
{
	struct idmap_entry best = { 0 };

	idmap_foreach(entry, totals)
		if (site_get(sites, entry->key)->parent == parent &&
		    (COMPARE(entry->value, below.value) ?: COMPARE(entry->key, below.key)) < 0 &&
		    (COMPARE(entry->value, best.value) ?: COMPARE(entry->key, best.key)) > 0)
			best = *entry;
	return best;
}

static const struct idmap_entry any_child = { .key = UINT64_MAX, .value = UINT64_MAX };

static uint32_t descend(const struct sites *sites, const struct idmap *totals, uint32_t site,
			uint64_t whole_ns)
{
	for (;;) {
		struct idmap_entry child = largest_child(sites, totals, site, any_child);

		if (!child.value || child.value < whole_ns / 10 * DOMINANT_TENTHS)
			return site;
		site = child.key;
	}
}

struct part_places part_places(const struct sites *sites, const struct part *part)
{
	CLEANUP(idmap_clear) struct idmap totals = { 0 };
	uint64_t bare_ns = idmap_get(&part->by_site, 0);
	uint64_t least_ns = MAX(part->duration_ns / 10 * LEAST_BRANCH_TENTHS, 1);
	bool shows_bare = bare_ns >= least_ns && bare_ns < part->duration_ns;
	struct idmap_entry child = any_child;
	struct part_places places = { 0 };

	idmap_foreach(entry, &part->by_site)
		for (uint32_t id = entry->key; id; id = site_get(sites, id)->parent)
			idmap_add(&totals, id, entry->value);
	places.site = descend(sites, &totals, 0, part->duration_ns - (shows_bare ? 0 : bare_ns));
	while (places.branch_count + shows_bare < PART_BRANCHES_MAX &&
	       (child = largest_child(sites, &totals, places.site, child)).value >= least_ns)
		places.branches[places.branch_count++] =
			(struct part_branch){ descend(sites, &totals, child.key, child.value),
					      child.value };
	if (shows_bare)
		places.branches[places.branch_count++] = (struct part_branch){ 0, bare_ns };
	return places;
}
