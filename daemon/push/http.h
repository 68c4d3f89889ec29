/*
 * One HTTP request of the push. libcurl is loaded here, so that only a daemon that pushes pays for
 * it.
 */
#pragma once

#include "daemon/push/settings.h"
#include "daemon/push/spool.h"

#include <stdatomic.h>

enum push_outcome {
	PUSH_SENT,
	PUSH_RETRY,
	PUSH_REJECTED,
};

struct push_reply {
	enum push_outcome outcome;
	uint64_t retry_after_ns; /* what the server asked for, or 0 */
	struct error reason;	 /* unless it was sent; never holds a secret */
};

struct http_client;

/*
 * `settings` and `stopping` are borrowed; setting the second breaks a request off within a second.
 */
int http_client_new(const struct push_settings *settings, const atomic_bool *stopping,
		    struct http_client **out, struct error *error);
void http_client_free(struct http_client *client);

struct push_reply http_post(struct http_client *client, const struct push_request *request);
