#include "daemon/peer.h"

#include "base/error.h"

#include <sys/socket.h>
#include <unistd.h>

int peer_of_socket(int fd, struct peer *peer)
{
	struct credentials *credentials = &peer->credentials;
	struct ucred who;
	socklen_t size = sizeof(who), groups_size = sizeof(credentials->groups);

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &who, &size) < 0 ||
	    getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, credentials->groups, &groups_size) < 0)
		return negative_errno(errno);
	credentials->uid = who.uid;
	credentials->gid = who.gid;
	credentials->group_count = groups_size / sizeof(gid_t);
	peer->pid = who.pid;
	peer->privileged = who.uid == 0 || who.uid == geteuid();
	return 0;
}

void peer_of_daemon(struct peer *peer)
{
	*peer = (struct peer){ .credentials = { .uid = geteuid(), .gid = getegid() },
			       .pid = getpid(),
			       .privileged = true };
}
