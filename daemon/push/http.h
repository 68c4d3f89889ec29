/*
 * One HTTP request of the push. libcurl is loaded here, so that only a daemon that pushes pays for
 * it.
 */
#pragma once

#include "base/error.h"
#include "daemon/push/settings.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

struct http_request {
	const char *url, *content_type;
	const char *content_encoding; /* may be NULL */
	const void *body;
	size_t body_size;
};

/* Valid until the next request. */
struct http_reply {
	long status;
	const char *content_type;
	const char *body; /* its start, and then a NUL */
	size_t body_size;
	bool repeats_secret;	 /* so that none of the body may be shown */
	uint64_t retry_after_ns; /* what the server asked for, or 0 */
};

struct http_client;

/*
 * `settings` and `stopping` are borrowed; setting the second breaks a request off within a second.
 */
int http_client_new(const struct push_settings *settings, const atomic_bool *stopping,
		    struct http_client **out, struct error *error);
void http_client_free(struct http_client *client);

/* Fails if no answer came. The error never holds a secret. */
int http_post(struct http_client *client, const struct http_request *request,
	      struct http_reply *reply, struct error *error);
