/* Puts events into groups by keys, such as their thread's container or one of their values. */
#pragma once

#include "base/intern.h"
#include "trace/reader.h"
#include "trace/values.h"

#define GROUP_KEY_NAMES "thread process container unit pod namespace image host tid pid"
#define GROUP_MAX_KEYS 6
/* Of one key. Further ones that are unlisted join TRACE_VALUE_OTHER. */
#define GROUP_MAX_VALUES 100000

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
	KEY_VALUE,
};

struct group_key {
	enum group_key_kind kind;
	char *name; /* "unit", "label:NAME" or "arg:NAME" */
};

typedef VEC(struct group_key) group_key_list;

/* Adds one key by its name. */
int group_keys_add(group_key_list *keys, const char *name, struct error *error);
void group_keys_clear(group_key_list *keys);
bool group_keys_have(const group_key_list *keys, enum group_key_kind kind);

/* A text is "" where the threads have none. For a KEY_VALUE, use grouping_value(). */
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
	struct value_census {
		bool is_seen, has_others;
		struct intern distinct;
	} census[GROUP_MAX_KEYS];
	bool has_calls;
	struct intern names; /* of some of the values that were surveyed */
};

void grouping_clear(struct grouping *grouping);

/* The id of a thread's group. They count from 1. */
uint32_t grouping_find(struct grouping *grouping, uint32_t thread);

/*
 * The same for an event that has named values. All events' values must have been surveyed first: if
 * some calls were only counted among the other values, all that are unlisted go there, so that the
 * figures of every other group are exact.
 */
void grouping_survey(struct grouping *grouping, struct trace_numbers values);
uint32_t grouping_find_with_values(struct grouping *grouping, uint32_t thread,
				   struct trace_numbers values);

/* After the survey: warns of each key that names no value, or has values in one row. */
void grouping_check_values(const struct grouping *grouping, const struct notifier *notifier);

/* For a KEY_VALUE. False if the group's events have no such value. */
bool grouping_value(const struct grouping *grouping, uint32_t id, size_t index,
		    struct trace_value *out);

const struct group *grouping_group(const struct grouping *grouping, uint32_t id);

/*
 * One key's value as it is shown, for the caller to free: "[no unit]" if there is none, and
 * "shop/web-1/app" for a container, less what other keys say.
 */
char *grouping_title(const struct grouping *grouping, uint32_t id, size_t index);

/* An order of groups that does not depend on which came first. */
int grouping_compare(const struct grouping *grouping, uint32_t a, uint32_t b);
