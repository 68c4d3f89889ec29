/* An address to listen on, as HOST:PORT. No name server is ever asked. */
#pragma once

#include "base/error.h"

#include <netinet/in.h>

union listen_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

/* "192.0.2.1:9464", "[::1]:9464", "localhost:9464", or ":9464" for 0.0.0.0. */
int listen_address_parse(const char *text, union listen_address *address, struct error *error);
