#include "daemon/captures/metrics_endpoint.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "daemon/config/listen_address.h"
#include "daemon/log.h"

#include <dlfcn.h>
#include <microhttpd.h>

#define CONNECTIONS_MAX 64U
#define CONNECTIONS_PER_CLIENT_MAX 8U
#define REQUEST_SIZE_MAX ((size_t)16 << 10)
#define IDLE_TIMEOUT_S 10U
#define RETRY_AFTER_US 2000000
#define TIMER_SLACK_US 1000
/* So that a flood of requests leaves the loop to the captures. */
#define TURN_INTERVAL_US 100000
#define TURNS_PER_INTERVAL 20

#define MHD_FUNCTIONS(X)               \
	X(start_daemon)                \
	X(stop_daemon)                 \
	X(get_daemon_info)             \
	X(get_timeout)                 \
	X(run)                         \
	X(create_response_from_buffer) \
	X(add_response_header)         \
	X(queue_response)              \
	X(destroy_response)

struct metrics_endpoint {
	sd_event *loop;
	char *address;
	metrics_source *source;
	void *context;
	struct MHD_Daemon *server; /* NULL until it listens */
	sd_event_source *io;	   /* of the server's own epoll descriptor */
	sd_event_source *timer;	   /* for the server's next turn, or the next try to listen */
	bool has_complained;

#define DECLARE(name) __typeof__(MHD_##name) *(name);
	MHD_FUNCTIONS(DECLARE)
};

static bool load_library(struct metrics_endpoint *endpoint)
{
	void *library = dlopen("libmicrohttpd.so.12", RTLD_NOW | RTLD_LOCAL);
	bool found = library;

#define LOAD(name) found = found && (endpoint->name = dlsym(library, "MHD_" #name));
	MHD_FUNCTIONS(LOAD)
	return found;
}

static enum MHD_Result respond(struct metrics_endpoint *endpoint, struct MHD_Connection *connection,
			       unsigned int status, const char *text)
{
	struct MHD_Response *response = xchecked(endpoint->create_response_from_buffer(
		strlen(text), (void *)text, MHD_RESPMEM_MUST_COPY));
	enum MHD_Result result;

	endpoint->add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
				      "text/plain; version=0.0.4; charset=utf-8");
	endpoint->add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
	result = endpoint->queue_response(connection, status, response);
	endpoint->destroy_response(response);
	return result;
}

/* It answers as soon as the headers are in, so no body is read and the connection is closed. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
				  const char *path, const char *method, UNUSED const char *version,
				  UNUSED const char *body, UNUSED size_t *body_size,
				  UNUSED void **state)
{
	struct metrics_endpoint *endpoint = context;
	AUTO_FREE char *text = NULL;

	if (!streq(path, "/metrics"))
		return respond(endpoint, connection, MHD_HTTP_NOT_FOUND, "Ask for /metrics.\n");
	if (!streq(method, MHD_HTTP_METHOD_GET) && !streq(method, MHD_HTTP_METHOD_HEAD))
		return respond(endpoint, connection, MHD_HTTP_METHOD_NOT_ALLOWED, "Use GET.\n");
	text = endpoint->source(endpoint->context);
	return respond(endpoint, connection, MHD_HTTP_OK, text);
}

static void wake_after(struct metrics_endpoint *endpoint, uint64_t us)
{
	sd_event_source_set_time_relative(endpoint->timer, us);
	sd_event_source_set_enabled(endpoint->timer, SD_EVENT_ONESHOT);
}

static int on_ready(UNUSED sd_event_source *source, UNUSED int fd, UNUSED uint32_t events,
		    void *userdata)
{
	struct metrics_endpoint *endpoint = userdata;
	MHD_UNSIGNED_LONG_LONG ms;

	endpoint->run(endpoint->server);
	if (endpoint->get_timeout(endpoint->server, &ms) == MHD_YES)
		wake_after(endpoint, MAX(ms * 1000, TURN_INTERVAL_US / TURNS_PER_INTERVAL));
	return 0;
}

static int open_socket(const char *text, unsigned int *port)
{
	union listen_address address;
	socklen_t size = sizeof(address);
	AUTO_CLOSE int fd = -1;

	if (listen_address_parse(text, &address, NULL) < 0)
		return -EINVAL;
	fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
	    bind(fd, &address.any, size) < 0 || listen(fd, CONNECTIONS_MAX) < 0 ||
	    getsockname(fd, &address.any, &size) < 0)
		return negative_errno(errno);
	*port = ntohs(address.any.sa_family == AF_INET ? address.v4.sin_port
						       : address.v6.sin6_port);
	return take_fd(&fd);
}

static void stop_server(struct metrics_endpoint *endpoint)
{
	endpoint->io = sd_event_source_disable_unref(endpoint->io);
	if (endpoint->server)
		endpoint->stop_daemon(TAKE(endpoint->server));
}

static int start_server(struct metrics_endpoint *endpoint, unsigned int *port)
{
	int fd = open_socket(endpoint->address, port), r;

	if (fd < 0)
		return fd;
	/* It takes the socket. */
	endpoint->server = endpoint->start_daemon(
		MHD_USE_EPOLL, 0, NULL, NULL, on_request, endpoint, MHD_OPTION_LISTEN_SOCKET, fd,
		MHD_OPTION_CONNECTION_LIMIT, CONNECTIONS_MAX, MHD_OPTION_PER_IP_CONNECTION_LIMIT,
		CONNECTIONS_PER_CLIENT_MAX, MHD_OPTION_CONNECTION_MEMORY_LIMIT, REQUEST_SIZE_MAX,
		MHD_OPTION_CONNECTION_TIMEOUT, IDLE_TIMEOUT_S, MHD_OPTION_END);
	if (!endpoint->server)
		return negative_errno(errno);
	fd = endpoint->get_daemon_info(endpoint->server, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
	r = sd_event_add_io(endpoint->loop, &endpoint->io, fd, EPOLLIN, on_ready, endpoint);
	if (r >= 0)
		r = sd_event_source_set_ratelimit(endpoint->io, TURN_INTERVAL_US,
						  TURNS_PER_INTERVAL);
	if (r < 0)
		stop_server(endpoint);
	return r;
}

static void try_to_listen(struct metrics_endpoint *endpoint)
{
	unsigned int port = 0;
	int r = start_server(endpoint, &port);

	if (r >= 0) {
		log_info("serves metrics on http://%.*s:%u/metrics",
			 (int)(strrchr(endpoint->address, ':') - endpoint->address),
			 endpoint->address, port);
		return;
	}
	if (!endpoint->has_complained)
		log_error("cannot serve metrics on %s: %s; trying until it works, or until "
			  "metrics-listen is changed",
			  endpoint->address, strerror(-r));
	endpoint->has_complained = true;
	wake_after(endpoint, RETRY_AFTER_US);
}

static int on_time(UNUSED sd_event_source *source, UNUSED uint64_t now, void *userdata)
{
	struct metrics_endpoint *endpoint = userdata;

	if (endpoint->server)
		return on_ready(NULL, -1, 0, endpoint);
	try_to_listen(endpoint);
	return 0;
}

struct metrics_endpoint *metrics_endpoint_new(sd_event *loop, const char *address,
					      metrics_source *source, void *context)
{
	AUTO_FREE struct metrics_endpoint *endpoint = xmalloc(sizeof(*endpoint));

	*endpoint = (struct metrics_endpoint){ .loop = loop, .source = source, .context = context };
	if (!load_library(endpoint)) {
		log_error("cannot serve metrics without libmicrohttpd: %s; install libmicrohttpd12",
			  dlerror());
		return NULL;
	}
	if (sd_event_add_time(loop, &endpoint->timer, CLOCK_MONOTONIC, UINT64_MAX, TIMER_SLACK_US,
			      on_time, endpoint) < 0) {
		log_error("cannot set a timer, so no metrics are served");
		return NULL;
	}
	endpoint->address = xstrdup(address);
	try_to_listen(endpoint);
	return TAKE(endpoint);
}

void metrics_endpoint_free(struct metrics_endpoint *endpoint)
{
	if (!endpoint)
		return;
	stop_server(endpoint);
	sd_event_source_disable_unref(endpoint->timer);
	free(endpoint->address);
	free(endpoint);
}

const char *metrics_endpoint_address(const struct metrics_endpoint *endpoint)
{
	return endpoint->address;
}
