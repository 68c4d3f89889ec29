#include "daemon/bus/listener.h"

#include "base/alloc.h"
#include "base/text.h"
#include "capture/protocol.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

static int adopt(struct listener *listener, int count, struct error *error)
{
	int fd = SD_LISTEN_FDS_START;

	if (count != 1 || sd_is_socket_unix(fd, SOCK_STREAM, 1, NULL, 0) <= 0)
		return error_set(error, EINVAL,
				 "systemd must pass one listening Unix stream socket; check "
				 "tracectld.socket");
	fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK);
	listener->fd = fd;
	return 0;
}

/* Removes the socket of a daemon that was killed, and nothing else. */
static int remove_stale(const struct sockaddr_un *address, struct error *error)
{
	const char *path = address->sun_path;
	AUTO_CLOSE int probe = -1;
	struct stat file;

	if (lstat(path, &file) < 0)
		return 0;
	if (!S_ISSOCK(file.st_mode))
		return error_set(error, EEXIST,
				 "cannot listen on %s: it is there, and no socket; choose another "
				 "--socket",
				 path);
	probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (connect(probe, (const struct sockaddr *)address, sizeof(*address)) == 0 ||
	    errno == EAGAIN)
		return error_set(error, EADDRINUSE,
				 "cannot listen on %s: another daemon does; stop it, or choose "
				 "another --socket",
				 path);
	if (errno == ECONNREFUSED)
		unlink(path);
	return 0;
}

static int bind_private(int fd, const struct sockaddr_un *address)
{
	AUTO_FREE char *folder =
		xstrndup(address->sun_path, path_base(address->sun_path) - address->sun_path);

	mkdir(folder, 0755);
	/* Linux makes the file with the socket's own mode, so it is never open to others. */
	if (fchmod(fd, 0600) < 0 ||
	    bind(fd, (const struct sockaddr *)address, sizeof(*address)) < 0)
		return -1;
	return listen(fd, SOMAXCONN);
}

int listener_open(struct listener *listener, const char *path, struct error *error)
{
	int passed = sd_listen_fds(1), r;
	struct sockaddr_un address;
	AUTO_CLOSE int fd = -1;

	if (passed)
		return adopt(listener, passed, error);
	r = socket_address(path, &address, error);
	if (r == 0)
		r = remove_stale(&address, error);
	if (r < 0)
		return r;
	fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0 || bind_private(fd, &address) < 0)
		return error_set(error, errno,
				 "cannot listen on %s: %m; run as root, or choose another --socket",
				 path);
	*listener = (struct listener){ take_fd(&fd), xstrdup(path) };
	return 0;
}

void listener_close(struct listener *listener)
{
	if (listener->own_path)
		unlink(listener->own_path);
	free(TAKE(listener->own_path));
	closep(&listener->fd);
}
