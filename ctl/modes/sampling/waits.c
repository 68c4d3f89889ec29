#include "ctl/modes/sampling/waits.h"

#include "analysis/wait_kind.h"
#include "ctl/views/report.h"
#include "ctl/views/site_text.h"

/* Places under a kind in which threads are held up, and under one in which they are mostly idle. */
#define PLACE_ROWS 5
#define IDLE_PLACE_ROWS 2
#define LEAST_PERCENT 2.0 /* of its kind */

typedef VEC(struct idmap_entry) place_list; /* samples by site, the most first */

struct waits {
	struct sites sites;
	struct kind_of_waits {
		uint64_t samples;
		place_list places;
	} kinds[WAIT_KIND_COUNT];
	uint64_t all_samples; /* running ones too */
};

static int compare_places(const void *left, const void *right)
{
	const struct idmap_entry *a = left, *b = right;

	return COMPARE(b->value, a->value) ?: COMPARE(a->key, b->key);
}

static void waits_find(struct waits *waits, const struct profile *profile,
		       const struct profile_entry *entries, size_t count)
{
	CLEANUP(idmap_clear) struct idmap samples = { 0 };

	waits->sites.source = profile->source;
	for (const struct profile_entry *entry = entries; entry < entries + count; entry++) {
		struct weight weight = profile_weight(profile, entry);
		uint32_t stack = profile_trace_stack(entry);
		uint64_t key;

		waits->all_samples += weight_sum(weight);
		if (!weight.blocked)
			continue;
		key = idmap_pair(wait_kind_of(&waits->sites, stack, entry->state),
				 site_of(&waits->sites, stack));
		idmap_add(&samples, key, weight.blocked);
	}
	idmap_foreach(entry, &samples) {
		struct kind_of_waits *kind = &waits->kinds[entry->key >> 32];

		kind->samples += entry->value;
		vec_push(&kind->places, { .key = (uint32_t)entry->key, .value = entry->value });
	}
	for (int kind = 0; kind < WAIT_KIND_COUNT; kind++)
		vec_sort(&waits->kinds[kind].places, compare_places);
}

static void waits_clear(struct waits *waits)
{
	sites_clear(&waits->sites);
	for (int kind = 0; kind < WAIT_KIND_COUNT; kind++)
		vec_free(&waits->kinds[kind].places);
}

/* Places that differ only in the callers that are not shown are one row. */
static place_list merge_places(const struct waits *waits, const place_list *places)
{
	CLEANUP(intern_clear) struct intern texts = { 0 };
	place_list rows = { 0 };

	vec_foreach(place, places) {
		AUTO_FREE char *text = site_text(&waits->sites, place->key, 0);
		uint32_t row = intern_add(&texts, text, strlen(text) + 1) - 1;

		if (row >= rows.count)
			vec_push(&rows, { .key = place->key });
		rows.items[row].value += place->value;
	}
	vec_sort(&rows, compare_places);
	return rows;
}

static void add_place_rows(struct table *table, const struct profile *profile,
			   const struct waits *waits, const struct kind_of_waits *kind,
			   uint64_t rows)
{
	AUTO_VEC place_list places = merge_places(waits, &kind->places);

	for (size_t i = 0; i < MIN(places.count, rows); i++) {
		const struct idmap_entry *place = &places.items[i];
		AUTO_FREE char *text = site_text(&waits->sites, place->key, 0);

		if (i && percent(place->value, kind->samples) < LEAST_PERCENT)
			break;
		table_duration(table, true, profile_value(profile, place->value));
		table_cell(table, "%s", "");
		table_cell(table, "  %3.0f%% %s%s", percent(place->value, kind->samples),
			   place->key ? "in " : "with no stack", text);
	}
}

void waits_print(const struct profile *profile, const struct profile_entry *entries, size_t count,
		 uint64_t top)
{
	CLEANUP(waits_clear) struct waits waits = { 0 };
	AUTO_TABLE struct table table = { 0 };

	waits_find(&waits, profile, entries, count);
	table_number_columns(&table, "Time", "Share");
	table_column(&table, "Kind of wait, and where", COLUMN_TEXT);
	for (int each = 0; each < WAIT_KIND_COUNT; each++) {
		const struct kind_of_waits *kind = &waits.kinds[each];
		uint64_t rows = each <= WAIT_KIND_OTHER ? PLACE_ROWS : IDLE_PLACE_ROWS;

		if (!kind->samples)
			continue;
		table_duration(&table, true, profile_value(profile, kind->samples));
		table_cell(&table, "%.1f%%", percent(kind->samples, waits.all_samples));
		table_cell(&table, "%s", wait_kind_title(each));
		table_style(&table, STYLE_BOLD);
		add_place_rows(&table, profile, &waits, kind,
			       top == UINT64_MAX ? top : MIN(top, rows));
	}
	table_print(&table, stdout);
}

void waits_add_json(const struct profile *profile, uint64_t top, struct json_object *list)
{
	CLEANUP(waits_clear) struct waits waits = { 0 };

	waits_find(&waits, profile, profile->entries.items, profile->entries.count);
	for (int each = 0; each < WAIT_KIND_COUNT; each++) {
		const struct kind_of_waits *kind = &waits.kinds[each];
		struct json_object *item, *places;

		if (!kind->samples)
			continue;
		item = json_add_object(list, NULL);
		json_add_text(item, "kind", wait_kind_name(each));
		json_add_number(item, "samples", kind->samples);
		places = json_add_array(item, "places");
		for (size_t i = 0; i < MIN(kind->places.count, top); i++) {
			struct json_object *place = json_add_object(places, NULL);

			site_add_json(json_add_array(place, "stack"), &waits.sites,
				      kind->places.items[i].key);
			json_add_number(place, "samples", kind->places.items[i].value);
		}
	}
}
