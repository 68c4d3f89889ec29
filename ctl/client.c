#include "ctl/client.h"

#include "ctl/terminal/terminal.h"

#include <sys/socket.h>

static void disconnect(void *settings)
{
	struct client *client = settings;

	client->bus = sd_bus_close_unref(client->bus);
}

static const struct flag flags[] = {
	{ "socket", 0, FLAG_TEXT, offsetof(struct client, socket), "PATH",
	  .help = "The daemon's socket", .fallback = "$TRACECTL_SOCKET, then " DEFAULT_SOCKET },
	{ 0 },
};

const struct flag_table socket_flag = { .flags = flags, .clear = disconnect };

static const char *socket_path(const struct client *client)
{
	const char *from_environment = getenv("TRACECTL_SOCKET");

	if (client->socket)
		return client->socket;
	return from_environment && *from_environment ? from_environment : DEFAULT_SOCKET;
}

static int cannot_connect(const char *path)
{
	if (errno == EACCES)
		return print_error(
			"cannot use the daemon at %s: %m; run as root, or join the socket's "
			"group (tracectl)",
			path);
	return print_error(
		"no daemon answers at %s: %m; start tracectld, or use 'tracectl record', "
		"which needs none",
		path);
}

static int client_connect(struct client *client)
{
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct sockaddr_un address;
	struct error error;
	int r;

	if (socket_address(socket_path(client), &address, &error) < 0)
		return print_error("%s", error.text);
	if (fd < 0 || connect(fd, (const struct sockaddr *)&address, sizeof(address)) < 0)
		return cannot_connect(address.sun_path);
	r = sd_bus_new(&client->bus);
	if (r >= 0)
		r = sd_bus_set_fd(client->bus, fd, fd);
	if (r >= 0) {
		take_fd(&fd);
		r = sd_bus_set_anonymous(client->bus, true);
	}
	if (r >= 0)
		r = sd_bus_start(client->bus);
	return r < 0 ? print_error("cannot talk to the daemon: %s", strerror(-r)) : EXIT_SUCCESS;
}

int client_new_call(struct client *client, const char *method, sd_bus_message **call)
{
	int r;

	if (!client->bus && client_connect(client) != EXIT_SUCCESS)
		return EXIT_FAILURE;
	r = sd_bus_message_new_method_call(client->bus, call, BUS_SERVICE, BUS_PATH, BUS_INTERFACE,
					   method);
	return r < 0 ? print_error("cannot talk to the daemon: %s", strerror(-r)) : EXIT_SUCCESS;
}

int client_send(struct client *client, sd_bus_message *call, int built, sd_bus_message **reply)
{
	CLEANUP(sd_bus_error_free) sd_bus_error error = SD_BUS_ERROR_NULL;

	if (built == -EINVAL)
		return print_error("the daemon takes only names and options that are UTF-8");
	if (built < 0)
		return print_error("cannot talk to the daemon: %s", strerror(-built));
	if (sd_bus_call(client->bus, call, UINT64_MAX, &error, reply) >= 0)
		return EXIT_SUCCESS;
	if (sd_bus_is_ready(client->bus) <= 0)
		return print_error(
			"the daemon at %s hung up; see its log (journalctl -u tracectld)",
			socket_path(client));
	return print_error("%s", error.message ?: error.name);
}

int client_call(struct client *client, const char *method, const char *name, sd_bus_message **reply)
{
	AUTO_MESSAGE sd_bus_message *call = NULL;

	if (client_new_call(client, method, &call) != EXIT_SUCCESS)
		return EXIT_FAILURE;
	return client_send(client, call, name ? sd_bus_message_append(call, "s", name) : 0, reply);
}

static int bad_reply(void)
{
	return print_error("cannot understand the daemon; restart it if it is of another version");
}

int client_read_capture(sd_bus_message *reply, struct capture_info *info)
{
	return capture_info_read(reply, info) > 0 ? EXIT_SUCCESS : bad_reply();
}

int client_list(struct client *client, sd_bus_message **reply, capture_list *captures)
{
	struct capture_info info = { 0 };
	int r;

	if (client_call(client, "List", NULL, reply) != EXIT_SUCCESS)
		return EXIT_FAILURE;
	r = sd_bus_message_enter_container(*reply, 'a', "a{sv}");
	while (r >= 0 && (r = capture_info_read(*reply, &info)) > 0)
		vec_push(captures, info);
	if (r == 0)
		return EXIT_SUCCESS;
	capture_info_clear(&info);
	return bad_reply();
}

void capture_list_clear(capture_list *captures)
{
	vec_foreach(info, captures)
		capture_info_clear(info);
	vec_free(captures);
}
