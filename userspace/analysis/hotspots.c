#include "analysis/hotspots.h"

#include "base/alloc.h"
#include "base/text.h"

struct finder {
	const struct profile *profile;
	enum hotspot_key key;
	hotspot_list list;
	struct intern texts, keys; /* a key's id is its place in the list, plus one */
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

static void add_totals(struct finder *finder, const uint32_t *places, const struct weight *weights)
{
	const struct profile *profile = finder->profile;
	AUTO_FREE size_t *last_stack = xcalloc(finder->list.count, sizeof(*last_stack));

	for (size_t leaf = 0; leaf < profile_node_count(profile); leaf++) {
		uint32_t id = leaf;

		if (!weight_sum(weights[leaf]))
			continue;
		do {
			const struct profile_node *node = profile_node(profile, id);
			bool is_label = !profile->symbols.items[node->symbol].function;

			/* A label is listed only for the time that has no function to go to. */
			if (last_stack[places[id]] != leaf + 1 && (!is_label || id == leaf)) {
				last_stack[places[id]] = leaf + 1;
				weight_add(&finder->list.items[places[id]].total, weights[leaf]);
			}
			id = node->parent;
		} while (id);
	}
}

hotspot_list hotspots_find(const struct profile *profile, enum hotspot_key key)
{
	size_t count = profile_node_count(profile), kept = 0;
	struct finder finder = { .profile = profile, .key = key };
	AUTO_FREE uint32_t *places = xcalloc(count, sizeof(*places));
	AUTO_FREE struct weight *weights = xcalloc(count, sizeof(*weights));

	vec_reserve(&finder.list, 1);
	for (size_t id = 0; id < count; id++)
		places[id] = place_of(&finder, profile_node(profile, id));
	vec_foreach(entry, &profile->entries) {
		struct weight weight = profile_weight(profile, entry);

		weight_add(&weights[entry->node], weight);
		weight_add(&finder.list.items[places[profile_self_node(profile, entry)]].self,
			   weight);
	}
	add_totals(&finder, places, weights);
	vec_foreach(spot, &finder.list) {
		if (weight_sum(spot->total))
			finder.list.items[kept++] = *spot;
	}
	finder.list.count = kept;
	intern_clear(&finder.texts);
	intern_clear(&finder.keys);
	hotspots_sort(&finder.list, HOTSPOTS_BY_SELF, STATE_ANY);
	return finder.list;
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

void hotspots_sort(hotspot_list *list, enum hotspot_order order, enum state_choice state)
{
	struct ordering by = { order, state };

	if (list->count)
		qsort_r(list->items, list->count, sizeof(*list->items), compare, &by);
}
