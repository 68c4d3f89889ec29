/*
 * Serves GET /metrics to Prometheus. libmicrohttpd does the HTTP, on the daemon's loop and without
 * ever waiting. It is loaded only here, since it brings a TLS library with it.
 */
#pragma once

#include <systemd/sd-event.h>

struct metrics_endpoint;

/* Returns the text to serve, for the endpoint to free. */
typedef char *metrics_source(void *context);

/*
 * `address` is one that listen_address_parse() takes, and is copied. Captures matter more than
 * their metrics, so a failure is logged and gives NULL. An address that cannot be had yet is tried
 * again.
 */
struct metrics_endpoint *metrics_endpoint_new(sd_event *loop, const char *address,
					      metrics_source *source, void *context);
void metrics_endpoint_free(struct metrics_endpoint *endpoint);

const char *metrics_endpoint_address(const struct metrics_endpoint *endpoint);
