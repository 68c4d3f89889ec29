#include "analysis/grouping.h"

#include "base/alloc.h"
#include "base/text.h"
#include "trace/labels.h"

#include <inttypes.h>
#include <strings.h>

#define LABEL_PREFIX "label:"
#define VALUE_PREFIX "arg:"
#define SUGGESTED_NAMES 20

static const char *const key_names[KEY_LABEL] = {
	[KEY_THREAD] = "thread", [KEY_PROCESS] = "process", [KEY_CONTAINER] = "container",
	[KEY_UNIT] = "unit",	 [KEY_POD] = "pod",	    [KEY_NAMESPACE] = "namespace",
	[KEY_IMAGE] = "image",	 [KEY_HOST] = "host",	    [KEY_TID] = "tid",
	[KEY_PID] = "pid",
};

int group_keys_add(group_key_list *keys, const char *name, struct error *error)
{
	const char *label = text_after(name, LABEL_PREFIX), *value = text_after(name, VALUE_PREFIX);
	enum group_key_kind kind = 0;

	while (kind < KEY_LABEL && strcasecmp(name, key_names[kind]) != 0)
		kind++;
	if (value && *value)
		kind = KEY_VALUE;
	if (kind == KEY_LABEL && !(label && *label))
		return error_set(error, EINVAL,
				 "unknown key '%s'; the keys are: " GROUP_KEY_NAMES
				 " label:NAME arg:NAME",
				 name);
	name = kind >= KEY_LABEL ? name : key_names[kind];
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
	intern_clear(&grouping->names);
	for (size_t i = 0; i < GROUP_MAX_KEYS; i++)
		intern_clear(&grouping->census[i].distinct);
}

bool group_keys_have(const group_key_list *keys, enum group_key_kind kind)
{
	vec_foreach(key, keys)
		if (key->kind == kind)
			return true;
	return false;
}

static bool has_key(const struct grouping *grouping, enum group_key_kind kind)
{
	return group_keys_have(grouping->keys, kind);
}

/* What follows the prefix of a label's or a value's key. */
static const char *bare_name(const struct group_key *key)
{
	return key->kind >= KEY_LABEL ? strchr(key->name, ':') + 1 : key->name;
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
						: xstrndup(process->container_id, TRACE_SHORT_ID);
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
		return process_label(process, bare_name(key));
	case KEY_VALUE:
		break;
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

void grouping_survey(struct grouping *grouping, struct trace_numbers values)
{
	grouping->has_calls = true;
	for (struct trace_value value; trace_values_take(&values, &value);) {
		if (intern_count(&grouping->names) < SUGGESTED_NAMES)
			intern_string(&grouping->names, value.name);
		for (size_t i = 0; i < grouping->keys->count; i++) {
			if (!streq(bare_name(&grouping->keys->items[i]), value.name))
				continue;
			grouping->census[i].is_seen = true;
			grouping->census[i].has_others |= value.kind == TRACE_VALUE_OTHER;
		}
	}
}

void grouping_check_values(const struct grouping *grouping, const struct notifier *notifier)
{
	struct error known = { "record it with --arg" };

	for (uint32_t id = 1; id <= intern_count(&grouping->names); id++)
		error_format(&known, "%s%s%s", known.text, id == 1 ? ", or choose among: " : ", ",
			     (const char *)intern_data(&grouping->names, id));
	for (size_t i = 0; grouping->has_calls && i < grouping->keys->count; i++) {
		const struct group_key *key = &grouping->keys->items[i];

		if (key->kind == KEY_VALUE && !grouping->census[i].is_seen)
			notify(notifier, "no call has a value named '%s'; %s", bare_name(key),
			       known.text);
		if (grouping->census[i].has_others)
			notify(notifier,
			       "some values of '%s' are in one row, since short calls are counted "
			       "only by an --arg, and by its first values; --threshold 0 keeps all",
			       bare_name(key));
	}
}

/* A group keeps a value as a letter for its kind, and then its text or its number. */
static const char *keep_value(struct value_census *census, const struct trace_value *value)
{
	static const char other[] = { 'a' + TRACE_VALUE_OTHER, '\0' };
	AUTO_FREE char *text =
		value->kind >= TRACE_VALUE_SYMBOL
			? xasprintf("%c%s", 'a' + value->kind, value->text)
			: xasprintf("%c%016" PRIx64, 'a' + value->kind, value->number);

	if (value->kind == TRACE_VALUE_OTHER || (value->is_unlisted && census->has_others))
		return other;
	if (value->is_unlisted && intern_count(&census->distinct) >= GROUP_MAX_VALUES &&
	    !intern_find(&census->distinct, text, strlen(text)))
		return other;
	return intern_keep(&census->distinct, text);
}

uint32_t grouping_find_with_values(struct grouping *grouping, uint32_t thread,
				   struct trace_numbers values)
{
	uint32_t id = grouping_find(grouping, thread);
	struct trace_value value;
	struct group group;

	if (!values.count || !has_key(grouping, KEY_VALUE))
		return id;
	group = *grouping_group(grouping, id);
	for (size_t i = 0; i < grouping->keys->count; i++)
		if (grouping->keys->items[i].kind == KEY_VALUE &&
		    trace_values_find(values, bare_name(&grouping->keys->items[i]), &value))
			group.values[i] = keep_value(&grouping->census[i], &value);
	return intern_add(&grouping->groups, &group, sizeof(group));
}

bool grouping_value(const struct grouping *grouping, uint32_t id, size_t index,
		    struct trace_value *out)
{
	const char *kept = grouping_group(grouping, id)->values[index];

	if (!*kept)
		return false;
	out->kind = *kept - 'a';
	out->number = strtoull(kept + 1, NULL, 16);
	snprintf(out->text, sizeof(out->text), "%s", kept + 1);
	return true;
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
	struct trace_value value;

	if (!*group->values[index])
		return xasprintf("[no %s]", bare_name(key));
	if (key->kind == KEY_VALUE && grouping_value(grouping, id, index, &value))
		return trace_value_text(&value);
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
