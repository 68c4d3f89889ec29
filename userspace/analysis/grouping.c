#include "analysis/grouping.h"

#include "base/alloc.h"
#include "base/text.h"
#include "trace/labels.h"

#include <strings.h>

#define LABEL_PREFIX "label:"
#define SHORT_ID 12

static const char *const key_names[KEY_LABEL] = {
	[KEY_THREAD] = "thread", [KEY_PROCESS] = "process", [KEY_CONTAINER] = "container",
	[KEY_UNIT] = "unit",	 [KEY_POD] = "pod",	    [KEY_NAMESPACE] = "namespace",
	[KEY_IMAGE] = "image",	 [KEY_HOST] = "host",	    [KEY_TID] = "tid",
	[KEY_PID] = "pid",
};

int group_keys_add(group_key_list *keys, const char *name, struct error *error)
{
	const char *label = text_after(name, LABEL_PREFIX);
	enum group_key_kind kind = 0;

	while (kind < KEY_LABEL && strcasecmp(name, key_names[kind]) != 0)
		kind++;
	if (kind == KEY_LABEL && !(label && *label))
		return error_set(error, EINVAL,
				 "unknown key '%s'; the keys are: " GROUP_KEY_NAMES " label:NAME",
				 name);
	name = kind == KEY_LABEL ? name : key_names[kind];
	vec_foreach(key, keys)
		if (streq(key->name, name))
			return 0;
	if (keys->count == GROUP_MAX_KEYS)
		return error_set(error, E2BIG, "the most is %d keys; filter by the others",
				 GROUP_MAX_KEYS);
	vec_push(keys, { kind, xstrdup(name) });
	return 0;
}

void group_keys_clear(group_key_list *keys)
{
	vec_foreach(key, keys)
		free(key->name);
	vec_free(keys);
}

void grouping_clear(struct grouping *grouping)
{
	vec_free(&grouping->by_thread);
	intern_clear(&grouping->groups);
	intern_clear(&grouping->texts);
}

static bool has_key(const struct grouping *grouping, enum group_key_kind kind)
{
	vec_foreach(key, grouping->keys)
		if (key->kind == kind)
			return true;
	return false;
}

static const char *pod_of(const struct trace_process *process)
{
	return *process->pod ? process->pod : process->pod_uid;
}

/* The caller frees it. May be NULL. */
static char *value_of(const struct group_key *key, const struct trace_thread *thread,
		      const struct trace_process *process)
{
	switch (key->kind) {
	case KEY_THREAD:
		return xstrdup(thread->name);
	case KEY_PROCESS:
		return xstrdup(process->name);
	case KEY_CONTAINER:
		return *process->container_name ? xstrdup(process->container_name)
						: xstrndup(process->container_id, SHORT_ID);
	case KEY_UNIT:
		return xstrdup(process->unit);
	case KEY_POD:
		return xstrdup(pod_of(process));
	case KEY_NAMESPACE:
		return xstrdup(process->namespace);
	case KEY_IMAGE:
		return xstrdup(process->image);
	case KEY_HOST:
		return process_label(process, "host");
	case KEY_TID:
		return thread->tid ? xasprintf("%u", thread->tid) : NULL;
	case KEY_PID:
		return process->pid ? xasprintf("%u", process->pid) : NULL;
	case KEY_LABEL:
		return process_label(process, key->name + strlen(LABEL_PREFIX));
	}
	return NULL;
}

static uint32_t add_group(struct grouping *grouping, uint32_t id)
{
	const struct trace_thread *thread = trace_thread(grouping->reader, id);
	const struct trace_process *process = trace_process(grouping->reader, thread->process);
	bool by_container = has_key(grouping, KEY_CONTAINER);
	bool by_pod = by_container || has_key(grouping, KEY_POD);
	struct group group = {
		.namespace = intern_keep(&grouping->texts, by_pod ? process->namespace : ""),
		.pod = intern_keep(&grouping->texts, by_container ? process->pod : ""),
	};

	for (size_t i = 0; i < grouping->keys->count; i++) {
		AUTO_FREE char *value = value_of(&grouping->keys->items[i], thread, process);

		group.values[i] = intern_keep(&grouping->texts, value ?: "");
	}
	return intern_add(&grouping->groups, &group, sizeof(group));
}

uint32_t grouping_find(struct grouping *grouping, uint32_t thread)
{
	vec_extend(&grouping->by_thread, (size_t)thread + 1);
	if (!grouping->by_thread.items[thread])
		grouping->by_thread.items[thread] = add_group(grouping, thread);
	return grouping->by_thread.items[thread];
}

const struct group *grouping_group(const struct grouping *grouping, uint32_t id)
{
	return intern_data(&grouping->groups, id);
}

char *grouping_title(const struct grouping *grouping, uint32_t id, size_t index)
{
	const struct group_key *key = &grouping->keys->items[index];
	const struct group *group = grouping_group(grouping, id);
	bool with_pod = key->kind == KEY_CONTAINER && *group->pod && !has_key(grouping, KEY_POD);
	bool with_namespace = (with_pod || key->kind == KEY_POD) && *group->namespace &&
			      !has_key(grouping, KEY_NAMESPACE);

	if (!*group->values[index])
		return xasprintf("[no %s]", text_after(key->name, LABEL_PREFIX) ?: key->name);
	return xasprintf("%s%s%s%s%s", with_namespace ? group->namespace : "",
			 with_namespace ? "/" : "", with_pod ? group->pod : "", with_pod ? "/" : "",
			 group->values[index]);
}

int grouping_compare(const struct grouping *grouping, uint32_t a, uint32_t b)
{
	const struct group *first = grouping_group(grouping, a);
	const struct group *second = grouping_group(grouping, b);
	int order = 0;

	for (size_t i = 0; i < grouping->keys->count && !order; i++)
		order = strcmp(first->values[i], second->values[i]);
	return order ?: strcmp(first->namespace, second->namespace) ?: strcmp(first->pod, second->pod);
}
