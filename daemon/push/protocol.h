/* The ways to hand profiles to a server. */
#pragma once

#include "daemon/push/http.h"
#include "daemon/push/parcel.h"

enum outcome {
	OUTCOME_TAKEN,
	OUTCOME_REFUSED,  /* for a fault of a profile's, or of the request's size */
	OUTCOME_FAILED,	  /* for a fault of the server's */
	OUTCOME_UNSERVED, /* nothing there takes this request from us */
};

struct verdict {
	enum outcome outcome; /* by the status, until the protocol knows better */
	uint64_t rejected;    /* of a request that was taken */
	struct error message; /* the server's own words, if any */
};

struct protocol {
	const char *name, *path;
	const char *content_type, *content_encoding;
	size_t parcels_max;		 /* of a request */
	bool any_success;		 /* it does not say what an answer of 2xx holds */
	const struct protocol *fallback; /* for a server that lacks this one; may be NULL */
	/* Returns what follows the path, for the caller to free; or NULL. */
	char *(*encode)(const struct parcel *parcels, size_t count, struct protobuf *body);
	void (*read_reply)(const struct http_reply *reply, struct verdict *verdict);
};

extern const struct protocol pyroscope_push_protocol, otlp_protocol;

/* The server takes 30, with the four that go with ours and that of a sample. */
#define PYROSCOPE_LABELS_MAX 24

/* Whether a label of that name is the server's own. */
bool pyroscope_keeps_label(const char *key);
