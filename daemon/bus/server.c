#include "daemon/bus/server.h"

#include "base/alloc.h"
#include "base/idmap.h"
#include "capture/protocol.h"
#include "daemon/bus/bus_filter.h"
#include "daemon/bus/descriptors.h"
#include "daemon/log.h"
#include "daemon/offload.h"

#include <fcntl.h>
#include <sys/socket.h>

#define STEPS_PER_TURN 32
#define ACCEPT_INTERVAL_US 100000
#define ACCEPTS_PER_INTERVAL 1000

struct connection {
	struct caller caller;
	struct server *server;
	sd_bus *bus;
	sd_event_source *source;
	struct bus_filter filter;
	/*
	 * sd-bus closes its own copy when it likes, and a closed one cannot be taken out of epoll.
	 */
	int client;
	int to_bus; /* sd-bus reads what the filter writes here, and answers the client itself */
};

/* What a client sent, while a thread closes it. */
struct disposal {
	struct server *server;
	uid_t uid;
	struct bus_filter filter;
};

struct server {
	sd_event *loop;
	sd_event_source *source;
	const sd_bus_vtable *vtable;
	void *context;
	sd_id128_t id;
	VEC(struct connection *) connections; /* oldest first */
	struct idmap disposals;		      /* how many are under way, by uid */
};

static void connection_free(struct connection *connection)
{
	struct server *server = connection->server;
	size_t kept = 0;

	vec_foreach(each, &server->connections)
		if (*each != connection)
			server->connections.items[kept++] = *each;
	server->connections.count = kept;
	sd_event_source_disable_unref(connection->source);
	sd_bus_close_unref(connection->bus);
	bus_filter_clear(&connection->filter);
	closep(&connection->to_bus);
	close(connection->client);
	free(connection);
}

static int run_bus(sd_bus *bus)
{
	uint64_t unread = 0;
	int r;

	do
		r = sd_bus_process(bus, NULL);
	while (r > 0);
	sd_bus_get_n_queued_write(bus, &unread);
	return unread > SERVER_MAX_UNREAD_REPLIES ? -ENOBUFS : r;
}

static int deliver(struct connection *connection)
{
	int left, r;

	do {
		left = bus_filter_pass(&connection->filter, connection->to_bus);
		r = left < 0 ? left : run_bus(connection->bus);
	} while (left > 0 && r == 0);
	return r;
}

static bool holds_slow_descriptor(const struct bus_filter *filter)
{
	vec_foreach(fd, &filter->fds)
		if (!descriptor_closes_at_once(*fd))
			return true;
	return false;
}

static uint64_t disposals_of(const struct server *server, uid_t uid)
{
	return idmap_get(&server->disposals, uid);
}

static void count_disposal(const struct disposal *disposal, int change)
{
	idmap_set(&disposal->server->disposals, disposal->uid,
		  disposals_of(disposal->server, disposal->uid) + change);
}

static void run_disposal(void *context)
{
	struct disposal *disposal = context;

	bus_filter_clear(&disposal->filter);
}

static void end_disposal(void *context)
{
	run_disposal(context);
	count_disposal(context, -1);
	free(context);
}

static int dispose_of_message(struct connection *connection)
{
	const struct peer *peer = &connection->caller.peer;
	struct disposal *disposal = xmalloc(sizeof(*disposal));

	log_refusal(peer, NULL, "it passed what is neither a pidfd nor a folder");
	*disposal =
		(struct disposal){ connection->server, peer->credentials.uid, connection->filter };
	connection->filter = (struct bus_filter){ 0 };
	count_disposal(disposal, 1);
	if (offload(connection->server->loop, run_disposal, end_disposal, disposal) < 0)
		end_disposal(disposal);
	return -EBADMSG;
}

static int take_turn(struct connection *connection, int fd)
{
	int r = run_bus(connection->bus);

	for (int step = 0; r == 0 && step < STEPS_PER_TURN; step++) {
		r = bus_filter_read(&connection->filter, fd, sd_bus_is_ready(connection->bus) <= 0);
		if (holds_slow_descriptor(&connection->filter))
			return dispose_of_message(connection);
		if (r <= 0)
			return r;
		r = deliver(connection);
	}
	return r;
}

static int on_ready(UNUSED sd_event_source *source, int fd, UNUSED uint32_t events, void *userdata)
{
	struct connection *connection = userdata;

	if (take_turn(connection, fd) < 0 || sd_bus_is_open(connection->bus) <= 0)
		connection_free(connection);
	return 0;
}

/* A reply that comes late, from a capture, may have left something to write. */
static int before_waiting(sd_event_source *source, void *userdata)
{
	struct connection *connection = userdata;
	int events = sd_bus_get_events(connection->bus);

	if (events <= 0)
		events = EPOLLIN | EPOLLOUT;
	return sd_event_source_set_io_events(source, events);
}

/* busctl takes us for a bus daemon, and greets one first. */
static int method_hello(sd_bus_message *call, UNUSED void *userdata, UNUSED sd_bus_error *error)
{
	return sd_bus_reply_method_return(call, "s", ":1.1");
}

static const sd_bus_vtable hello_vtable[] = {
	SD_BUS_VTABLE_START(0),
	SD_BUS_METHOD("Hello", "", "s", method_hello, SD_BUS_VTABLE_UNPRIVILEGED),
	SD_BUS_VTABLE_END,
};

static int make_bus(struct connection *connection)
{
	AUTO_CLOSE int output = fcntl(connection->client, F_DUPFD_CLOEXEC, 0);
	AUTO_CLOSE int input = -1;
	int ends[2], r;

	if (output < 0 ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
		return negative_errno(errno);
	input = ends[0];
	connection->to_bus = ends[1];
	r = sd_bus_new(&connection->bus);
	if (r >= 0)
		r = sd_bus_set_fd(connection->bus, input, output);
	if (r >= 0) {
		take_fd(&input);
		take_fd(&output);
	}
	return r;
}

static int connection_open(struct connection *connection)
{
	struct server *server = connection->server;
	int r = make_bus(connection);
	sd_bus *bus = connection->bus;

	if (r < 0)
		return r;
	r = sd_bus_set_server(bus, true, server->id);
	/* A client in a user namespace cannot name its uid as we know it. The socket has. */
	if (r >= 0)
		r = sd_bus_set_anonymous(bus, true);
	if (r >= 0)
		r = sd_bus_set_sender(bus, BUS_SERVICE);
	if (r >= 0)
		r = sd_bus_add_object_vtable(bus, NULL, "/org/freedesktop/DBus",
					     "org.freedesktop.DBus", hello_vtable, NULL);
	if (r >= 0)
		r = sd_bus_add_object_vtable(bus, NULL, BUS_PATH, BUS_INTERFACE, server->vtable,
					     &connection->caller);
	if (r >= 0)
		r = sd_bus_start(bus);
	if (r >= 0)
		r = sd_event_add_io(server->loop, &connection->source, connection->client, EPOLLIN,
				    on_ready, connection);
	return r < 0 ? r : sd_event_source_set_prepare(connection->source, before_waiting);
}

static void make_room(struct server *server, const struct peer *peer)
{
	struct connection *oldest = NULL;
	int count = 0;

	vec_foreach(each, &server->connections)
		if ((*each)->caller.peer.credentials.uid == peer->credentials.uid && !count++)
			oldest = *each;
	if (oldest &&
	    count >= (peer->privileged ? SERVER_MAX_ROOT_CONNECTIONS : SERVER_MAX_CONNECTIONS))
		connection_free(oldest);
}

static int on_connect(UNUSED sd_event_source *source, int listening_fd, UNUSED uint32_t events,
		      void *userdata)
{
	int fd = accept4(listening_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	struct server *server = userdata;
	struct connection *connection;
	int r;

	if (fd < 0) {
		if ((errno == EMFILE || errno == ENFILE) && server->connections.count)
			connection_free(server->connections.items[0]);
		return 0;
	}
	connection = xcalloc(1, sizeof(*connection));
	connection->server = server;
	connection->caller.context = server->context;
	connection->client = fd;
	connection->to_bus = -1;
	r = peer_of_socket(fd, &connection->caller.peer);
	if (r < 0) {
		log_warning("turned a client away: cannot learn its credentials: %s", strerror(-r));
	} else if (!connection->caller.peer.privileged &&
		   disposals_of(server, connection->caller.peer.credentials.uid) >=
			   SERVER_MAX_CONNECTIONS) {
		r = -EBUSY;
	} else {
		make_room(server, &connection->caller.peer);
		r = connection_open(connection);
	}
	if (r < 0)
		connection_free(connection);
	else
		vec_push(&server->connections, connection);
	return 0;
}

int server_new(sd_event *loop, int listening_fd, const sd_bus_vtable *vtable, void *context,
	       struct server **out, struct error *error)
{
	struct server *server = xmalloc(sizeof(*server));
	int r;

	*server = (struct server){ .loop = loop, .vtable = vtable, .context = context };
	r = sd_id128_randomize(&server->id);
	if (r >= 0)
		r = sd_event_add_io(loop, &server->source, listening_fd, EPOLLIN, on_connect,
				    server);
	/* Neither a flood nor an accept() that keeps failing may have the loop to itself. */
	if (r >= 0)
		r = sd_event_source_set_ratelimit(server->source, ACCEPT_INTERVAL_US,
						  ACCEPTS_PER_INTERVAL);
	if (r < 0) {
		server_free(server);
		return error_set(error, r, "cannot serve clients: %m");
	}
	*out = server;
	return 0;
}

void server_free(struct server *server)
{
	if (!server)
		return;
	while (server->connections.count)
		connection_free(server->connections.items[0]);
	vec_free(&server->connections);
	idmap_clear(&server->disposals);
	sd_event_source_disable_unref(server->source);
	free(server);
}
