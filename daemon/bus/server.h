/*
 * The clients' connections: one sd-bus each, peer to peer. Whatever a client sends or leaves
 * unread costs a bounded amount, and costs only its own user their connections.
 */
#pragma once

#include "base/error.h"
#include "daemon/peer.h"

#include <systemd/sd-bus.h>
#include <systemd/sd-event.h>

#define SERVER_MAX_UNREAD_REPLIES 16
/* For each user. One more closes that user's oldest. */
#define SERVER_MAX_CONNECTIONS 32
#define SERVER_MAX_ROOT_CONNECTIONS 256

/* What the methods of `vtable` get as their userdata. */
struct caller {
	struct peer peer;
	void *context;
};

struct server;

/* Borrows `listening_fd`. */
int server_new(sd_event *loop, int listening_fd, const sd_bus_vtable *vtable, void *context,
	       struct server **out, struct error *error);
void server_free(struct server *server);
