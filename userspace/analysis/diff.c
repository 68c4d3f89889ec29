#include "analysis/diff.h"

#include <math.h>

#define STANDARD_ERRORS 3
/* Where this many samples are due, to get none is as rare as that many standard errors. */
#define SAMPLES_MISSED 6

struct side {
	const struct profile *profile;
	double scale;
	hotspot_list spots; /* by name */
	size_t next;
};

double diff_scale(const struct profile *profile, enum normalization normalization)
{
	uint64_t total = weight_sum(profile_total(profile));
	uint64_t duration_ns = source_span(profile->source).duration_ns;
	double value = profile_value(profile, 1);

	if (normalization == NORMALIZE_SHARE)
		return total ? 1.0 / total : 0;
	if (normalization == NORMALIZE_RATE)
		return duration_ns ? value / duration_ns : 0;
	return value;
}

static struct side side_of(const struct profile *profile, enum normalization normalization)
{
	struct side side = { .profile = profile,
			     .scale = diff_scale(profile, normalization),
			     .spots = hotspots_find(profile, HOTSPOT_NAME) };

	hotspots_sort(&side.spots, HOTSPOTS_BY_NAME, STATE_ANY);
	return side;
}

static const char *next_name(const struct side *side)
{
	return side->next < side->spots.count ? side->spots.items[side->next].name : NULL;
}

/* The side's next function if it has that name, or else one that took no time. */
static struct hotspot take(struct side *side, const char *name)
{
	const char *next = next_name(side);

	return next && strcmp(next, name) == 0 ? side->spots.items[side->next++]
					       : (struct hotspot){ 0 };
}

/* By total time, since a new function often spends all of its own in old ones. */
static bool is_only_in(const struct side *side, double total, const struct side *other,
		       double other_total)
{
	if (other_total > 0 || total == 0)
		return false;
	return !side->profile->period_ns ||
	       (total > STANDARD_ERRORS * STANDARD_ERRORS * side->scale &&
		total > SAMPLES_MISSED * other->scale);
}

static enum diff_verdict judge(const struct side *before, const struct side *after,
			       const struct diff_row *row)
{
	if (is_only_in(after, row->total.after, before, row->total.before))
		return DIFF_NEW;
	if (is_only_in(before, row->total.before, after, row->total.after))
		return DIFF_GONE;
	if (!row->significant)
		return DIFF_SAME;
	return row->self.after > row->self.before ? DIFF_MORE : DIFF_LESS;
}

static struct diff_row match(struct side *before, struct side *after, const char *name)
{
	struct hotspot old = take(before, name), new = take(after, name);
	uint64_t old_self = weight_sum(old.self), new_self = weight_sum(new.self);
	struct diff_row row = {
		.name = name,
		.object = new.object ?: old.object,
		.self = { old_self * before->scale, new_self * after->scale },
		.total = { weight_sum(old.total) * before->scale,
			   weight_sum(new.total) * after->scale },
		.self_before = profile_value(before->profile, old_self),
		.self_after = profile_value(after->profile, new_self),
	};
	/* Sample counts vary as Poisson counts do: the variance is the count. */
	double error = sqrt(row.self.before * before->scale + row.self.after * after->scale);

	row.significant = fabs(row.self.after - row.self.before) >
			  (after->profile->period_ns ? STANDARD_ERRORS * error : 0);
	row.verdict = judge(before, after, &row);
	return row;
}

static int compare_changes(struct change a, struct change b)
{
	return COMPARE(fabs(b.after - b.before), fabs(a.after - a.before));
}

static int compare_rows(const void *left, const void *right)
{
	const struct diff_row *a = left, *b = right;

	return compare_changes(a->self, b->self)  ?:
	       compare_changes(a->total, b->total) ?:
						     strcmp(a->name, b->name);
}

diff_list diff_profiles(const struct profile *before, const struct profile *after,
			enum normalization normalization)
{
	struct side old = side_of(before, normalization), new = side_of(after, normalization);
	diff_list rows = { 0 };

	for (;;) {
		const char *a = next_name(&old), *b = next_name(&new);
		const char *first = !a || (b && strcmp(b, a) < 0) ? b : a;

		if (!first)
			break;
		vec_push(&rows, match(&old, &new, first));
	}
	vec_sort(&rows, compare_rows);
	vec_free(&old.spots);
	vec_free(&new.spots);
	return rows;
}

static int compare_totals(const void *left, const void *right)
{
	const struct diff_row *a = left, *b = right;

	return compare_changes(a->total, b->total) ?: compare_rows(a, b);
}

void diff_keep_new(diff_list *rows)
{
	size_t kept = 0;

	vec_foreach(row, rows)
		if (row->verdict == DIFF_NEW)
			rows->items[kept++] = *row;
	rows->count = kept;
	vec_sort(rows, compare_totals);
}
