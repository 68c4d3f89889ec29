#include "daemon/config/listen_address.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "options/values.h"

#include <arpa/inet.h>
#include <strings.h>

static bool parse_host(char *host, in_port_t port, union listen_address *address)
{
	if (host[0] == '[' && text_ends_with(host, "]")) {
		host[strlen(host) - 1] = '\0';
		address->v6 = (struct sockaddr_in6){ .sin6_family = AF_INET6, .sin6_port = port };
		return inet_pton(AF_INET6, host + 1, &address->v6.sin6_addr) == 1;
	}
	address->v4 = (struct sockaddr_in){ .sin_family = AF_INET, .sin_port = port };
	return !*host || inet_pton(AF_INET, strcasecmp(host, "localhost") ? host : "127.0.0.1",
				   &address->v4.sin_addr) == 1;
}

int listen_address_parse(const char *text, union listen_address *address, struct error *error)
{
	const char *colon = strrchr(text, ':');
	AUTO_FREE char *host = colon ? xstrndup(text, colon - text) : NULL;
	uint32_t port = 0;

	if (!host || value_number(colon + 1, 0, UINT16_MAX, &port, NULL) < 0 ||
	    !parse_host(host, htons(port), address))
		return error_set(error, EINVAL,
				 "expected an IP address and a port, such as 127.0.0.1:9464, "
				 "0.0.0.0:9464 or [::]:9464");
	return 0;
}
