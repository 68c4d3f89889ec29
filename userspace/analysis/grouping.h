/* Puts threads into groups by keys, such as their container and their host. */
#pragma once

#include "base/intern.h"
#include "trace/reader.h"

#define GROUP_KEY_NAMES "thread process container unit pod namespace image host tid pid"
#define GROUP_MAX_KEYS 6

/* In the order of GROUP_KEY_NAMES. */
enum group_key_kind {
	KEY_THREAD,
	KEY_PROCESS,
	KEY_CONTAINER,
	KEY_UNIT,
	KEY_POD,
	KEY_NAMESPACE,
	KEY_IMAGE,
	KEY_HOST,
	KEY_TID,
	KEY_PID,
	KEY_LABEL,
};

struct group_key {
	enum group_key_kind kind;
	char *name; /* "unit", or "label:NAME" */
};

typedef VEC(struct group_key) group_key_list;

/* Adds one key by its name. */
int group_keys_add(group_key_list *keys, const char *name, struct error *error);
void group_keys_clear(group_key_list *keys);

/* A text is "" where the threads have none. */
struct group {
	const char *values[GROUP_MAX_KEYS];
	/* The name of a container holds only within its pod, and a pod's within its namespace. */
	const char *namespace, *pod;
};

/* Set the first two, and leave the rest zero. */
struct grouping {
	const struct trace_reader *reader;
	const group_key_list *keys;
	VEC(uint32_t) by_thread;
	struct intern groups, texts;
};

void grouping_clear(struct grouping *grouping);

/* The id of a thread's group. They count from 1. */
uint32_t grouping_find(struct grouping *grouping, uint32_t thread);
const struct group *grouping_group(const struct grouping *grouping, uint32_t id);

/*
 * One key's value as it is shown, for the caller to free: "[no unit]" if there is none, and
 * "shop/web-1/app" for a container, less what other keys say.
 */
char *grouping_title(const struct grouping *grouping, uint32_t id, size_t index);

/* An order of groups that does not depend on which came first. */
int grouping_compare(const struct grouping *grouping, uint32_t a, uint32_t b);
