#include "analysis/memory/functions.h"

#include "analysis/memory/owner.h"
#include "base/text.h"

#include <math.h>

/* Steady growth adds a third of itself in each third of the time. Under this much, it has ended. */
#define LEAST_RISE 0.08
#define LEAST_FALL 0.25

static double difference(uint64_t a, uint64_t b)
{
	return (double)a - (double)b;
}

enum trend amount_trend(const struct amount *amount)
{
	double last = difference(amount->bytes, amount->late);
	double middle = difference(amount->late, amount->early);
	/* Most of the error is in the scale, which is the same at all times. */
	double least = LEAST_RISE * fabs(difference(amount->bytes, amount->initial));

	if (!amount->bytes)
		return TREND_NONE;
	if (amount->error >= amount->bytes)
		return TREND_UNCLEAR;
	if (last > least)
		return middle > least ? TREND_GROWING : TREND_RECENT;
	return -last > LEAST_FALL * (double)amount->late ? TREND_SHRINKING : TREND_LEVELLED;
}

const char *trend_name(enum trend trend)
{
	static const char *const names[] = { NULL,	 "growing",   "recent",
					     "levelled", "shrinking", "unclear" };

	return names[trend];
}

static void add_amount(struct amount *amount, const struct usage_site *site, uint64_t age_ns)
{
	const struct trace_memory *last = &site->last;
	int64_t grown = (int64_t)(last->live_bytes - site->start_bytes);

	amount->bytes += last->live_bytes;
	amount->count += last->live_count;
	amount->start += site->start_bytes;
	amount->initial += last->initial_bytes;
	amount->early += last->early_bytes;
	amount->late += last->late_bytes;
	if (age_ns)
		amount->rate +=
			difference(last->live_bytes, last->early_bytes) * 1.5e9 / (double)age_ns;
	if (grown > amount->most_grown) {
		amount->most_grown = grown;
		amount->stack = last->stack;
	}
	/* The sites of one heap share their scale, so their errors do not cancel. */
	if (last->source == TRACE_MEMORY_HEAP)
		amount->shared_error += (double)last->error_bytes;
	else
		amount->variance += pow((double)last->error_bytes, 2);
	amount->error = (uint64_t)fmin(amount->shared_error + sqrt(amount->variance), 0x1p63);
}

static void add_site(struct memory_row *row, const struct usage *usage,
		     const struct usage_site *site)
{
	add_amount(usage_is_heap(site) ? &row->live : &row->resident, site,
		   usage->accounts.items[site->account].last.age_ns);
	row->source_bytes[site->last.source] += site->last.live_bytes;
	if (!usage_is_heap(site))
		return;
	row->allocated_bytes += site->allocated_bytes;
	row->allocations += site->allocations;
	if (site->last.allocated_bytes)
		row->allocated_error += (uint64_t)fmin((double)site->last.allocated_error_bytes *
							       (double)site->allocated_bytes /
							       (double)site->last.allocated_bytes,
						       0x1p63);
}

static int compare_rows(const void *left, const void *right, void *context)
{
	const struct memory_row *a = left, *b = right;
	enum memory_order order = *(const enum memory_order *)context;
	int by_growth = COMPARE(amount_grown(&b->live), amount_grown(&a->live));
	int by_resident = COMPARE(amount_grown(&b->resident), amount_grown(&a->resident));
	int by_allocated = COMPARE(b->allocated_bytes, a->allocated_bytes);
	int first = order == MEMORY_BY_GROWTH	  ? by_growth
		    : order == MEMORY_BY_RESIDENT ? by_resident
						  : by_allocated;

	return first ?: COMPARE(b->live.bytes, a->live.bytes) ?: by_allocated ?: by_resident ?:
	       strcmp(a->name ?: "", b->name ?: "") ?: COMPARE(a->account, b->account);
}

void memory_rows_sort(memory_rows *rows, enum memory_order order)
{
	if (rows->count)
		qsort_r(rows->items, rows->count, sizeof(*rows->items), compare_rows, &order);
}

static int build_nothing(struct profile *profile UNUSED, struct source *source UNUSED,
			 struct error *error UNUSED)
{
	return 0;
}

int memory_summarize(struct source *source, struct memory_summary *summary, struct error *error)
{
	static const struct profile_type names = { .mode = MODE_MEMORY, .build = build_nothing };
	CLEANUP(owners_clear) struct owners owners = { 0 };
	CLEANUP(idmap_clear) struct idmap rows = { 0 };
	const struct usage *usage = &summary->usage;
	int r = profile_build(source, &names, &summary->names, error)
			?: usage_read(&summary->usage, source, error);

	if (r < 0)
		return r;
	owners.profile = summary->names;
	for (uint32_t i = 0; i < usage->accounts.count; i++)
		vec_push(&summary->accounts, { .account = i });
	vec_foreach(site, &usage->sites) {
		uint32_t symbol;

		if (!site->last.live_bytes && !site->start_bytes &&
		    !(usage_is_heap(site) && site->allocations))
			continue;
		symbol = profile_node(summary->names, owner_node(&owners, site))->symbol;
		if (!idmap_get(&rows, symbol)) {
			vec_push(&summary->functions,
				 { .name = summary->names->symbols.items[symbol].name,
				   .object = path_base(
					   profile_object(summary->names, symbol)->path) });
			idmap_set(&rows, symbol, summary->functions.count);
		}
		add_site(&summary->functions.items[idmap_get(&rows, symbol) - 1], usage, site);
		add_site(&summary->accounts.items[site->account], usage, site);
		add_site(&summary->all, usage, site);
	}
	memory_rows_sort(&summary->functions, MEMORY_BY_GROWTH);
	memory_rows_sort(&summary->accounts, MEMORY_BY_RESIDENT);
	return 0;
}

void memory_summary_clear(struct memory_summary *summary)
{
	usage_clear(&summary->usage);
	vec_free(&summary->functions);
	vec_free(&summary->accounts);
	profile_free(TAKE(summary->names));
}
