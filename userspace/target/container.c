#include "target/container.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "target/container_state.h"

#define POD_UID_MIN 32 /* a static pod's has no dashes */
#define POD_UID_MAX 36

/*
 * ID, or RUNTIME-ID with or without ".scope", or SLICE:RUNTIME:ID. A monitor is not its container.
 */
static void find_id(const char *name, struct container_info *info)
{
	size_t end = strlen(name) - (text_ends_with(name, ".scope") ? strlen(".scope") : 0);
	const char *id;

	if (end < ID_LENGTH || strstr(name, "conmon"))
		return;
	id = name + end - ID_LENGTH;
	if (strspn(id, HEX_DIGITS) >= ID_LENGTH && (id == name || id[-1] == '-' || id[-1] == ':'))
		snprintf(info->id, sizeof(info->id), "%.*s", ID_LENGTH, id);
}

/* podUID, or kubepods-CLASS-podUID.slice with underscores for the dashes. */
static void find_pod(const char *name, struct container_info *info)
{
	const char *uid = text_after(name, "pod");
	size_t length;

	if (!uid && strstr(name, "kubepods") && strstr(name, "-pod"))
		uid = strstr(name, "-pod") + strlen("-pod");
	length = uid ? strspn(uid, HEX_DIGITS "-_") : 0;
	if (length < POD_UID_MIN || length > POD_UID_MAX)
		return;
	snprintf(info->pod_uid, sizeof(info->pod_uid), "%.*s", (int)length, uid);
	for (char *dash = info->pod_uid; (dash = strchr(dash, '_'));)
		*dash = '-';
}

static void find_unit(const char *name, struct container_info *info)
{
	static const char *const types[] = { ".service", ".scope", ".socket", ".mount", ".swap" };

	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		if (text_ends_with(name, types[i]))
			snprintf(info->unit, sizeof(info->unit), "%s", name);
}

void container_describe(const char *cgroup, struct container_info *info,
			struct container_record *record)
{
	AUTO_FREE char *copy = xstrdup(cgroup);
	char *rest = copy, *name;

	*info = (struct container_info){ 0 };
	/* The outermost container counts: what is below it is its own to name. */
	while (!info->id[0] && (name = strsep(&rest, "/"))) {
		find_id(name, info);
		find_pod(name, info);
		find_unit(name, info);
	}
	if (info->id[0])
		container_state_find_names(info, record);
	else
		container_state_find_by_cgroup(cgroup, info);
}

int container_pod_path_length(const char *cgroup)
{
	AUTO_FREE char *copy = xstrdup(cgroup);
	struct container_info info = { 0 };
	char *rest = copy, *name;

	while ((name = strsep(&rest, "/"))) {
		find_id(name, &info);
		find_pod(name, &info);
		if (info.id[0] || info.pod_uid[0])
			return info.id[0] ? 0 : name + strlen(name) - copy;
	}
	return 0;
}
