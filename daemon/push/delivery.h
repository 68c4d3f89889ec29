/*
 * Empties the spool, a request at a time. A profile leaves it when the server has taken it, or has
 * found fault with that very profile, and for nothing else.
 */
#pragma once

#include "daemon/push/protocol.h"

struct delivery {
	const char *url;
	const struct protocol *protocol;
	struct spool *spool;
	struct http_client *client;

	size_t batch;	       /* the most profiles of the next request */
	size_t suspects;       /* one of so many at the spool's start has been refused */
	unsigned int stumbles; /* of the oldest profile, alone and in a row */
	uint64_t fallback_until_ns;
	bool told_of_fallback;
};

/* Counts are of profiles. */
struct attempt {
	uint64_t sent, sent_bytes, rejected, damaged;
	bool failed; /* so the next one should wait */
	uint64_t retry_after_ns;
	struct error remark; /* why it failed, or what became of some; never holds a secret */
};

/* NULL if the settings name none that we have. */
const struct protocol *delivery_protocol(const struct push_settings *settings);

/* Borrows all three. */
struct delivery delivery_new(const struct push_settings *settings, struct spool *spool,
			     struct http_client *client);

/* False if the spool is empty. */
bool delivery_attempt(struct delivery *delivery, struct attempt *attempt);
