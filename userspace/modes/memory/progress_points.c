#include "modes/memory/progress_points.h"

#include "base/clock.h"
#include "stacks/place.h"

#include "heap.skel.h"

#define CANDIDATES_MAX 32
#define TRIED_MAX 4096
/* How long a candidate waits for its file and a slot, and an idle point keeps its slot. */
#define PATIENCE_NS NS_PER_SEC
#define IDLE_NS (250 * NS_PER_MS)
#define REVIEW_PERIOD_NS (100 * NS_PER_MS)

void progress_points_clear(struct progress_points *points)
{
	vec_foreach(candidate, &points->candidates)
		mapped_file_unref(candidate->file);
	vec_free(&points->candidates);
	idmap_clear(&points->tried);
}

void progress_points_propose(struct progress_points *points, struct mapped_file *file,
			     uint64_t offset)
{
	LOCK_SCOPE(&points->lock);

	if (points->candidates.count < CANDIDATES_MAX)
		vec_push(&points->candidates, { mapped_file_ref(file), offset, clock_now() });
}

static uint64_t cost_of(const struct progress_points *points, const struct progress_point *point)
{
	return __atomic_load_n(
		&points->probes->skeleton->bss->point_costs_ns[point - points->slots],
		__ATOMIC_RELAXED);
}

static void renew(struct progress_points *points, const struct probed_file *file)
{
	probe_list *list = &((struct heap_file *)file->data)->groups[GROUP_POINTS];

	list->count = 0;
	for (size_t i = 0; i < HEAP_PROGRESS_POINTS; i++)
		if (points->slots[i].file == file)
			vec_push(list, points->slots[i].probe);
	heap_probes_renew_points(points->probes, file);
}

static struct progress_point *find_slot(struct progress_points *points)
{
	struct progress_point *idle = NULL;

	for (size_t i = 0; i < HEAP_PROGRESS_POINTS; i++) {
		if (!points->slots[i].file)
			return &points->slots[i];
		if (clock_now() > points->slots[i].active_ns + IDLE_NS)
			idle = &points->slots[i];
	}
	return idle;
}

/* On the call itself if the kernel can emulate that, and otherwise on what follows it. */
static bool fill_slot(struct progress_points *points, struct progress_point *slot,
		      const struct probed_file *file, uint64_t offset)
{
	union heap_cookie cookie = { .role = HEAP_PROGRESS_POINT, .detail = slot - points->slots };
	uint64_t call = code_emulated_call(file->code, offset);
	const struct probed_file *former = slot->file;
	bool emulated = true;

	if (!call && !code_is_return_site(file->code, offset, &emulated))
		return false;
	for (size_t i = 0; i < HEAP_PROGRESS_POINTS; i++)
		if (points->slots[i].file == file &&
		    points->slots[i].probe.offset == (call ?: offset))
			return false;
	cookie.is_stepped = !emulated;
	*slot = (struct progress_point){ file,
					 { .offset = call ?: offset, .cookie = cookie.number },
					 cost_of(points, slot),
					 clock_now() };
	if (former && former != file)
		renew(points, former);
	return true;
}

bool progress_points_adopt(struct progress_points *points, bool may_add)
{
	AUTO_VEC VEC(const struct probed_file *) changed = { 0 };
	size_t kept = 0;

	pthread_mutex_lock(&points->lock);
	vec_foreach(candidate, &points->candidates) {
		uint64_t place = place_key(candidate->file, candidate->offset);
		bool is_new = !idmap_get(&points->tried, place);
		const struct probed_file *file =
			is_new ? probe_tracker_want_file(points->probes->tracker, candidate->file)
			       : NULL;
		struct progress_point *slot =
			file && file->code && may_add ? find_slot(points) : NULL;

		if (is_new && !slot && clock_now() < candidate->since_ns + PATIENCE_NS) {
			points->candidates.items[kept++] = *candidate;
			continue;
		}
		if (slot)
			idmap_set(&points->tried, place, true);
		if (slot && fill_slot(points, slot, file, candidate->offset) &&
		    (!changed.count || vec_last(&changed) != file))
			vec_push(&changed, file);
		mapped_file_unref(candidate->file);
	}
	points->candidates.count = kept;
	pthread_mutex_unlock(&points->lock);
	if (points->tried.count > TRIED_MAX)
		idmap_clear(&points->tried);
	vec_foreach(file, &changed)
		renew(points, *file);
	return changed.count;
}

bool progress_points_review(struct progress_points *points, double share)
{
	uint64_t now_ns = clock_now(), spent[HEAP_PROGRESS_POINTS] = { 0 }, sum = 0;
	uint64_t period_ns = now_ns - points->reviewed_ns;
	double allowed = share * (double)MAX(period_ns, REVIEW_PERIOD_NS);
	bool has_changed = false;

	for (size_t i = 0; i < HEAP_PROGRESS_POINTS; i++)
		if (points->slots[i].file)
			sum += spent[i] =
				cost_of(points, &points->slots[i]) - points->slots[i].cost_ns;
	if (period_ns < REVIEW_PERIOD_NS && (double)sum <= allowed)
		return false;
	points->reviewed_ns = now_ns;
	for (size_t i = 0; i < HEAP_PROGRESS_POINTS; i++) {
		points->slots[i].cost_ns += spent[i];
		if (spent[i])
			points->slots[i].active_ns = now_ns;
	}
	for (; (double)sum > allowed; has_changed = true) {
		size_t hottest = 0;

		for (size_t i = 1; i < HEAP_PROGRESS_POINTS; i++)
			hottest = spent[i] > spent[hottest] ? i : hottest;
		sum -= spent[hottest];
		spent[hottest] = 0;
		renew(points, TAKE(points->slots[hottest].file));
	}
	return has_changed;
}
