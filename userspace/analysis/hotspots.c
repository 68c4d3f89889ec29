#include "analysis/hotspots.h"

#include "base/alloc.h"
#include "base/text.h"

#include <strings.h>

struct finder {
	const struct profile *profile;
	enum hotspot_key key;
	hotspot_list list;
	struct intern texts, keys; /* a key's id is its place in the list, plus one */
	id_list places;		   /* the same, by symbol or for lines by frame */
	VEC(const struct profile_entry *) last_entries; /* by place: the last that its total has */
	frame_list frames;
};

struct ordering {
	enum hotspot_order order;
	enum state_choice state;
};

uint64_t weight_in(struct weight weight, enum state_choice state)
{
	if (state == STATE_ANY)
		return weight_sum(weight);
	return state == STATE_RUNNING ? weight.running : weight.blocked;
}

static uint32_t place_of(struct finder *finder, const struct profile_node *node)
{
	const struct profile *profile = finder->profile;
	const struct profile_symbol *symbol = &profile->symbols.items[node->symbol];
	const struct trace_function *function = trace_function(profile->reader, symbol->function);
	struct hotspot spot = { .name = symbol->name,
				.object = path_base(profile_object(profile, node->symbol)->path),
				.file = function->file,
				.line = function->line };
	uint32_t key[3] = { node->symbol }, id;

	if (finder->key == HOTSPOT_NAME)
		key[0] = intern_string(&finder->texts, spot.name);
	if (finder->key == HOTSPOT_LINE) {
		spot.file = trace_frame(profile->reader, node->frame)->file;
		spot.line = trace_frame(profile->reader, node->frame)->line;
		key[1] = intern_string(&finder->texts, spot.file);
		key[2] = spot.line;
	}
	id = intern_add(&finder->keys, key, sizeof(key));
	if (id > finder->list.count)
		vec_push(&finder->list, spot);
	return id - 1;
}

static struct hotspot *spot_of(struct finder *finder, const struct profile_node *node,
			       uint32_t *place)
{
	uint32_t key = finder->key == HOTSPOT_LINE ? node->frame : node->symbol;
	bool is_kept = key || !node->symbol;

	vec_extend(&finder->places, (size_t)key + 1);
	*place = is_kept && finder->places.items[key] ? finder->places.items[key] - 1
						      : place_of(finder, node);
	if (is_kept)
		finder->places.items[key] = *place + 1;
	vec_extend(&finder->last_entries, finder->list.count);
	return &finder->list.items[*place];
}

static void add_entry(struct finder *finder, const struct profile_entry *entry)
{
	const struct profile *profile = finder->profile;
	struct weight weight = profile_weight(profile, entry);
	size_t self = profile_frames(profile, entry, &finder->frames);

	for (size_t i = 0; i < finder->frames.count; i++) {
		const struct profile_node *node = &finder->frames.items[i];
		struct hotspot *spot;
		uint32_t place;

		/* A label is listed only for the time that has no function to go to. */
		if (!profile->symbols.items[node->symbol].function && i + 1 < finder->frames.count)
			continue;
		spot = spot_of(finder, node, &place);
		if (i == self)
			weight_add(&spot->self, weight);
		if (finder->last_entries.items[place] != entry)
			weight_add(&spot->total, weight);
		finder->last_entries.items[place] = entry;
	}
}

hotspot_list hotspots_find_among(const struct profile *profile, const struct profile_entry *entries,
				 size_t count, enum hotspot_key key)
{
	struct finder finder = { .profile = profile, .key = key };

	vec_reserve(&finder.list, 1);
	for (size_t i = 0; i < count; i++)
		if (weight_sum(profile_weight(profile, &entries[i])))
			add_entry(&finder, &entries[i]);
	intern_clear(&finder.texts);
	intern_clear(&finder.keys);
	vec_free(&finder.places);
	vec_free(&finder.last_entries);
	vec_free(&finder.frames);
	hotspots_sort(&finder.list, HOTSPOTS_BY_SELF, STATE_ANY);
	return finder.list;
}

hotspot_list hotspots_find(const struct profile *profile, enum hotspot_key key)
{
	return hotspots_find_among(profile, profile->entries.items, profile->entries.count, key);
}

static int compare(const void *left, const void *right, void *context)
{
	const struct hotspot *a = left, *b = right;
	const struct ordering *by = context;
	int self = COMPARE(weight_in(b->self, by->state), weight_in(a->self, by->state));
	int total = COMPARE(weight_in(b->total, by->state), weight_in(a->total, by->state));
	int weight = by->order == HOTSPOTS_BY_SELF ? self ?: total : total ?: self;

	if (weight && by->order != HOTSPOTS_BY_NAME)
		return weight;
	return strcmp(a->name, b->name) ?: strcmp(a->object, b->object) ?: COMPARE(a->line, b->line);
}

int hotspot_order_named(const char *name)
{
	static const char *const names[] = { "self", "total", "name" };

	for (size_t order = 0; order < ARRAY_SIZE(names); order++)
		if (strcasecmp(name, names[order]) == 0)
			return order;
	return -1;
}

void hotspots_sort(hotspot_list *list, enum hotspot_order order, enum state_choice state)
{
	struct ordering by = { order, state };

	if (list->count)
		qsort_r(list->items, list->count, sizeof(*list->items), compare, &by);
}
