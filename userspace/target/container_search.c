#include "target/container_search.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "target/cgroup.h"
#include "target/host.h"
#include "trace/service.h"

#include <sys/stat.h>

struct search {
	enum target_kind kind;
	const char *name;
	struct host_name node;
	struct container_cache *cache;
	match_list *matches;
};

/* What follows "PARENT/" in `name`, or NULL. */
static const char *below(const char *name, const char *parent)
{
	const char *rest = text_after(name, parent);

	return *parent && rest && *rest == '/' ? rest + 1 : NULL;
}

static enum container_fit fit_pod(const struct search *search, const struct container_info *info,
				  const char *name, size_t length)
{
	if (!length || strncmp(name, info->pod, length) != 0)
		return FIT_NONE;
	if (!info->pod[length])
		return FIT_NAME;
	return length == pod_workload_length(info->pod, info->pod_uid, search->node.text)
		       ? FIT_SERVICE
		       : FIT_NONE;
}

static enum container_fit fit(const struct search *search, const struct container_info *info)
{
	const char *name = search->name, *pod = below(name, info->namespace);
	const char *slash = pod ? strchr(pod, '/') : NULL;

	if (!*name)
		return FIT_NONE;
	if (streq(name, search->kind == TARGET_POD ? info->pod_uid : info->id))
		return FIT_ID;
	if (search->kind == TARGET_POD)
		return fit_pod(search, info, pod ?: name, strlen(pod ?: name));
	if (slash && info->name[0] && streq(slash + 1, info->name))
		return fit_pod(search, info, pod, slash - pod);
	if (streq(name, info->name) ||
	    is_dockers_name_in_pod(name, info->name, info->pod, info->namespace))
		return FIT_NAME;
	if (streq(name, info->replica_of))
		return FIT_SERVICE;
	return text_after(info->id, name) ? FIT_ID_PREFIX : FIT_NONE;
}

static char *title_of(const struct container_info *info, bool as_pod)
{
	if (!info->pod[0] || (!as_pod && !info->name[0]))
		return xasprintf("%s", info->replica_of[0] ? info->name : info->id);
	return as_pod ? xasprintf("%s/%s", info->namespace, info->pod)
		      : xasprintf("%s/%s/%s", info->namespace, info->pod, info->name);
}

static bool visit(void *context, int dir, const char *path)
{
	struct search *search = context;
	const struct container_info *info;
	struct container_match match;
	struct stat status;
	int pod_length;

	if (fstat(dir, &status) < 0 || cgroup_is_populated(dir) <= 0)
		return false;
	container_cache_add(search->cache, status.st_ino, path);
	info = container_cache_get(search->cache, status.st_ino);
	if (!info->id[0])
		return true;
	match.fit = fit(search, info);
	if (match.fit == FIT_NONE)
		return false;
	pod_length = search->kind == TARGET_POD ? container_pod_path_length(path) : 0;
	match.path = pod_length ? xstrndup(path, pod_length) : xstrdup(path);
	/* The containers of a pod are visited one after another. */
	if (search->matches->count && streq(vec_last(search->matches).path, match.path)) {
		free(match.path);
		return false;
	}
	match.title = title_of(info, pod_length);
	vec_push(search->matches, match);
	return false;
}

static int by_fit(const void *a, const void *b)
{
	const struct container_match *left = a, *right = b;

	return COMPARE(left->fit, right->fit) ?: strcmp(left->title, right->title);
}

void container_search(int root, enum target_kind kind, const char *name,
		      struct container_cache *cache, match_list *matches)
{
	cgroup_walk(root, visit, &(struct search){ kind, name, host_name(), cache, matches });
	vec_sort(matches, by_fit);
}

void match_list_free(match_list *matches)
{
	vec_foreach(match, matches) {
		free(match->path);
		free(match->title);
	}
	vec_free(matches);
}
