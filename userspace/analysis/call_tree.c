#include "analysis/call_tree.h"

#include "analysis/identity.h"
#include "base/alloc.h"
#include "base/text.h"

struct builder {
	struct call_tree *tree;
	const struct profile *profile;
	unsigned int flags;
	uint32_t *names; /* the tree's id for each symbol; 0 until it is needed */
	frame_list frames;
	id_list roots; /* by group: the node of its last key */
};

static uint32_t add_child(struct call_tree *tree, uint32_t parent, uint32_t name,
			  const char *object, enum call_kind kind)
{
	uint32_t child = tree->nodes.count;

	vec_push(&tree->nodes, { .name = intern_data(&tree->names, name),
				 .object = object,
				 .kind = kind,
				 .depth = tree->nodes.items[parent].depth + 1,
				 .parent = parent });
	idmap_set(&tree->children, idmap_pair(parent, name), child);
	return child;
}

static uint32_t enter_label(struct call_tree *tree, uint32_t parent, const char *text,
			    enum call_kind kind)
{
	uint32_t name = intern_string(&tree->names, text);

	return idmap_get(&tree->children, idmap_pair(parent, name))
		       ?: add_child(tree, parent, name, "", kind);
}

enum call_kind call_kind_of(const struct profile *profile, const struct profile_node *node)
{
	uint32_t object_kind = profile_object(profile, node->symbol)->kind;

	if (!profile->symbols.items[node->symbol].function)
		return CALL_LABEL;
	if (object_kind == TRACE_OBJECT_KERNEL)
		return CALL_KERNEL;
	if (object_kind == TRACE_OBJECT_SCRIPT || object_kind == TRACE_OBJECT_ANONYMOUS)
		return CALL_SCRIPT;
	return trace_frame(profile->reader, node->frame)->flags & TRACE_FRAME_INLINE ? CALL_INLINED
										     : CALL_USER;
}

static uint32_t enter_frame(struct builder *builder, uint32_t parent,
			    const struct profile_node *node)
{
	const struct profile *profile = builder->profile;
	struct call_tree *tree = builder->tree;
	uint32_t *name = &builder->names[node->symbol];

	if (!*name)
		*name = intern_string(&tree->names, profile->symbols.items[node->symbol].name);
	return idmap_get(&tree->children, idmap_pair(parent, *name))
		       ?: add_child(tree, parent, *name,
				    path_base(profile_object(profile, node->symbol)->path),
				    call_kind_of(profile, node));
}

static uint32_t enter_process(struct builder *builder, uint32_t thread)
{
	const struct trace_reader *reader = builder->profile->reader;
	const char *name = process_of(reader, thread)->name;

	return enter_label(builder->tree, 0, *name ? name : "[unknown]", CALL_LABEL);
}

/* The keys of the entry's group, or without any, its process if that is asked for. */
static uint32_t enter_roots(struct builder *builder, const struct profile_entry *entry)
{
	struct grouping *groups = &builder->profile->source->groups;
	uint32_t thread = entry->thread, group, at = 0;

	if (!groups->keys->count)
		return builder->flags & CALL_TREE_PROCESSES ? enter_process(builder, thread) : 0;
	group = grouping_find_with_values(groups, thread,
					  profile_values(builder->profile, entry->named_values));
	vec_extend(&builder->roots, (size_t)group + 1);
	if (builder->roots.items[group])
		return builder->roots.items[group];
	for (size_t key = 0; key < groups->keys->count; key++) {
		AUTO_FREE char *title = grouping_title(groups, group, key);

		at = enter_label(builder->tree, at, title, CALL_LABEL);
	}
	return builder->roots.items[group] = at;
}

/* With the first `count` of the builder's frames. */
static uint32_t enter_stack(struct builder *builder, const struct profile_entry *entry,
			    size_t count)
{
	bool inverted = builder->flags & CALL_TREE_INVERTED;
	const struct profile_node *frames = builder->frames.items;
	uint32_t at = enter_roots(builder, entry);
	char wait[32];

	for (size_t i = 0; i < count && (frames->symbol || !at); i++)
		at = enter_frame(builder, at, &frames[inverted ? count - 1 - i : i]);
	if (inverted || entry->state == TRACE_RUNNING)
		return at;
	snprintf(wait, sizeof(wait), "[%s]", trace_state_name(entry->state));
	return enter_label(builder->tree, at, wait, CALL_WAIT);
}

static void add_weight(struct call_tree *tree, uint32_t leaf, struct weight weight)
{
	struct call_node *node = &tree->nodes.items[leaf];

	weight_add(&node->self, weight);
	for (;; node = &tree->nodes.items[node->parent]) {
		weight_add(&node->total, weight);
		if (node == tree->nodes.items)
			break;
	}
}

/* How many frames lead up to the innermost of that name; 0 if there is none. */
static size_t find_frame(const struct profile *profile, const frame_list *frames, const char *name)
{
	size_t count = frames->count;

	while (count && !streq(profile->symbols.items[frames->items[count - 1].symbol].name, name))
		count--;
	return count;
}

static void add_entries(struct call_tree *tree, const struct profile *profile, unsigned int flags,
			const char *through)
{
	AUTO_FREE uint32_t *names = xcalloc(profile->symbols.count, sizeof(*names));
	struct builder builder = {
		.tree = tree, .profile = profile, .flags = flags, .names = names
	};

	if (!tree->nodes.count)
		vec_push(&tree->nodes, { .name = "all", .object = "", .kind = CALL_LABEL });
	vec_foreach(entry, &profile->entries) {
		struct weight weight = profile_weight(profile, entry);
		size_t count = profile_frames(profile, entry, &builder.frames) + 1;

		if (through)
			count = find_frame(profile, &builder.frames, through);
		else if (!(flags & CALL_TREE_INVERTED))
			count = builder.frames.count;
		if (weight_sum(weight) && count)
			add_weight(tree, enter_stack(&builder, entry, count), weight);
	}
	vec_free(&builder.frames);
	vec_free(&builder.roots);
}

void call_tree_add(struct call_tree *tree, const struct profile *profile, unsigned int flags)
{
	add_entries(tree, profile, flags, NULL);
}

void call_tree_add_callers(struct call_tree *tree, const struct profile *profile, const char *name)
{
	add_entries(tree, profile, CALL_TREE_INVERTED, name);
}

void call_tree_clear(struct call_tree *tree)
{
	vec_free(&tree->nodes);
	intern_clear(&tree->names);
	idmap_clear(&tree->children);
}

static int compare_names(const void *a, const void *b)
{
	return strcmp((*(struct call_node *const *)a)->name, (*(struct call_node *const *)b)->name);
}

static int compare_weights(const void *left, const void *right)
{
	const struct call_node *a = *(struct call_node *const *)left;
	const struct call_node *b = *(struct call_node *const *)right;

	return COMPARE(weight_sum(b->total), weight_sum(a->total)) ?: compare_names(left, right);
}

void call_tree_sort(struct call_tree *tree, enum call_tree_order order)
{
	AUTO_VEC VEC(struct call_node *) sorted = { 0 };

	vec_foreach(node, &tree->nodes) {
		node->first_child = 0;
		if (node != tree->nodes.items)
			vec_push(&sorted, node);
	}
	vec_sort(&sorted, order == CALL_TREE_BY_NAME ? compare_names : compare_weights);
	for (size_t i = sorted.count; i-- > 0;) {
		struct call_node *node = sorted.items[i],
				 *parent = &tree->nodes.items[node->parent];

		node->next_sibling = parent->first_child;
		parent->first_child = node - tree->nodes.items;
	}
}

uint32_t call_tree_next(const struct call_tree *tree, uint32_t node, bool descend)
{
	const struct call_node *nodes = tree->nodes.items;

	if (descend && nodes[node].first_child)
		return nodes[node].first_child;
	while (node && !nodes[node].next_sibling)
		node = nodes[node].parent;
	return nodes[node].next_sibling;
}
