#include "target/jit_home.h"

#include "base/alloc.h"
#include "base/cleanup.h"

struct jit_home *jit_home_find(pid_t tid, const struct root *root, bool cached_only)
{
	AUTO_CLOSE int folder = root_open(root, "/tmp", cached_only);
	struct jit_home home = { .references = 1 };

	if (folder < 0 || proc_read_identity(tid, &home.identity) < 0)
		return NULL;
	home.folder = take_fd(&folder);
	return xmemdup(&home, sizeof(home));
}

struct jit_home *jit_home_ref(struct jit_home *home)
{
	if (home)
		home->references++;
	return home;
}

void jit_home_unref(struct jit_home *home)
{
	if (!home || --home->references)
		return;
	close(home->folder);
	free(home);
}
