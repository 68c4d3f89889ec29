/* Stacks merged by name into a tree, from the callers down or from the callees up. */
#pragma once

#include "analysis/profile.h"

enum call_kind {
	CALL_USER,
	CALL_INLINED,
	CALL_KERNEL,
	CALL_SCRIPT, /* interpreted or compiled at run time */
	CALL_LABEL,  /* the root, a process, a key's value, "[partial]" */
	CALL_WAIT,   /* "[sleeping]" and the like, on top of a blocked stack */
};

enum call_kind call_kind_of(const struct profile *profile, const struct profile_node *node);

/* Nodes refer to each other by index. Node 0 is the root, so 0 also means none. */
struct call_node {
	const char *name, *object; /* live as long as the profile; the object is a base name */
	enum call_kind kind;
	uint32_t depth;
	uint32_t parent, first_child, next_sibling;
	struct weight self, total;
};

/* A zeroed one is empty, and gets its root when a profile is added. */
struct call_tree {
	VEC(struct call_node) nodes;
	struct intern names;
	struct idmap children;
};

enum call_tree_flags {
	CALL_TREE_PROCESSES = 1 << 0, /* each stack starts with its process's name */
	CALL_TREE_INVERTED = 1 << 1,  /* each stack starts where its self time goes */
};

/* If the profile's selection has keys, each stack starts with those, and not with its process. */
void call_tree_add(struct call_tree *tree, const struct profile *profile, unsigned int flags);

/* An inverted tree of only the stacks through a function, from its innermost call outwards. */
void call_tree_add_callers(struct call_tree *tree, const struct profile *profile, const char *name);

void call_tree_clear(struct call_tree *tree);

enum call_tree_order {
	CALL_TREE_BY_NAME,
	CALL_TREE_BY_WEIGHT,
};

/* Sets first_child and next_sibling. Call it after the last call_tree_add(). */
void call_tree_sort(struct call_tree *tree, enum call_tree_order order);

/* The node after this one, depth first, with or without its children; 0 at the end. */
uint32_t call_tree_next(const struct call_tree *tree, uint32_t node, bool descend);
