#include "base/credentials.h"

#include "base/error.h"

#include <linux/capability.h>
#include <stdlib.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <unistd.h>

/* By system call, since glibc's setgroups() would change every thread. */
static int assume(const struct credentials *who)
{
	if (syscall(SYS_setgroups, who->group_count, who->groups) < 0)
		return negative_errno(errno);
	setfsgid(who->gid);
	setfsuid(who->uid);
	/* These two report no failure, but an invalid id reads the current one. */
	return (gid_t)setfsgid(-1) == who->gid && (uid_t)setfsuid(-1) == who->uid ? 0 : -EPERM;
}

int credentials_run(const struct credentials *client, int (*work)(void *), void *argument)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct ours[2], none[2];
	struct credentials own;
	int r;

	if (!client || client->uid == geteuid())
		return work(argument);
	own.uid = geteuid();
	own.gid = getegid();
	r = getgroups(CREDENTIALS_MAX_GROUPS, own.groups);
	if (r < 0 || syscall(SYS_capget, &header, ours) < 0)
		return negative_errno(errno);
	own.group_count = r;
	for (int i = 0; i < 2; i++) {
		none[i] = ours[i];
		none[i].effective = 0;
	}

	r = assume(client);
	if (r == 0)
		r = syscall(SYS_capset, &header, none) < 0 ? negative_errno(errno) : work(argument);

	/* To go on as somebody else would be worse than to stop. */
	syscall(SYS_capset, &header, ours);
	assume(&own);
	if (syscall(SYS_capset, &header, ours) < 0 || (uid_t)setfsuid(-1) != own.uid)
		abort();
	return r;
}
