/* Talking to tracectld. These functions print their errors and return exit statuses. */
#pragma once

#include "capture/protocol.h"
#include "ctl/flags.h"

struct client {
	const char *socket; /* NULL: TRACECTL_SOCKET, then the default */
	bool json;
	sd_bus *bus; /* from the first call on, until the command returns */
};

extern const struct flag_table socket_flag;

/* For FLAGS(), with the offset of the command's struct client. */
#define CLIENT_FLAGS(offset)                                         \
	{ &socket_flag, offset },                                    \
	{                                                            \
		&json_flag, (offset) + offsetof(struct client, json) \
	}

/* A call for the caller to add arguments to. */
int client_new_call(struct client *client, const char *method, sd_bus_message **call);

/* `built` is the result of adding the arguments. Waits for as long as the daemon takes. */
int client_send(struct client *client, sd_bus_message *call, int built, sd_bus_message **reply);

/* Both of those, for a method with no argument or only a capture's name. */
int client_call(struct client *client, const char *method, const char *name,
		sd_bus_message **reply);

/* The capture that a reply describes. Clear `info` afterwards. */
int client_read_capture(sd_bus_message *reply, struct capture_info *info);

typedef VEC(struct capture_info) capture_list;

/* Every capture that we may see. The list borrows from `reply`. */
int client_list(struct client *client, sd_bus_message **reply, capture_list *captures);
void capture_list_clear(capture_list *captures);
