/* Finding the running containers or pods that a name means. */
#pragma once

#include "base/vec.h"
#include "options/capture_options.h"
#include "target/container_cache.h"

/* How a name fits, from the best. */
enum container_fit {
	FIT_ID,
	FIT_NAME,
	FIT_SERVICE, /* it names a pod's workload, or a service of Compose or Swarm */
	FIT_ID_PREFIX,
	FIT_NONE,
};

struct container_match {
	enum container_fit fit;
	char *path;  /* of its cgroup */
	char *title; /* what tells it from the others */
};

typedef VEC(struct container_match) match_list;

/* `kind` is TARGET_CONTAINER or TARGET_POD. `root` is the hierarchy's. The best come first. */
void container_search(int root, enum target_kind kind, const char *name,
		      struct container_cache *cache, match_list *matches);

void match_list_free(match_list *matches);

/* Whether others can come that the name fits as well. */
static inline bool container_fit_is_by_name(enum container_fit fit)
{
	return fit == FIT_NAME || fit == FIT_SERVICE;
}
