#include "target/host.h"

#include "base/alloc.h"
#include "base/cleanup.h"

#include <fcntl.h>
#include <sched.h>

const char *host_root(void)
{
	return secure_getenv("TRACECTL_HOST_ROOT") ?: "";
}

struct host_name host_name(void)
{
	const char *given = secure_getenv("TRACECTL_HOST_NAME");
	struct host_name name = { 0 };

	if (given && *given)
		snprintf(name.text, sizeof(name.text), "%s", given);
	else
		gethostname(name.text, sizeof(name.text));
	return name;
}

/* It takes the same privileges as a capture, which says so if they are lacking. */
void host_enter_cgroup_namespace(void)
{
	AUTO_FREE char *path = xasprintf("%s/proc/1/ns/cgroup", host_root());
	AUTO_CLOSE int fd = *host_root() ? open(path, O_RDONLY | O_CLOEXEC) : -1;

	if (fd >= 0)
		setns(fd, CLONE_NEWCGROUP);
}
