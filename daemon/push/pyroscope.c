/* Grafana Pyroscope's two ways in. Both give a profile the same series. */
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "daemon/push/encoding.h"
#include "daemon/push/protocol.h"

#include <ctype.h>
#include <inttypes.h>
#include <json-c/json_object.h>
#include <json-c/json_tokener.h>

#define SPY_NAME "tracectl"
#define KEY_SIZE 64
#define VALUE_SIZE 256	   /* the whole query of /ingest has to pass the proxies on its way */
#define SERIES_AT_ONCE 256 /* as many as the server works on together */

/* The field numbers of push.proto and types.proto. */
/* clang-format off */
enum {
	REQUEST_SERIES = 1,
	SERIES_LABEL = 1, SERIES_SAMPLE,
	PAIR_NAME = 1, PAIR_VALUE,
	SAMPLE_PROFILE = 1,
};
/* clang-format on */

/* The syntax of /ingest has no escapes, so what it would misread becomes an underscore. */
static void keep_only(char *out, size_t size, const char *text, const char *punctuation)
{
	snprintf(out, size, "%s", text);
	for (; *out; out++)
		if (!isalnum((unsigned char)*out) && !strchr(punctuation, *out))
			*out = '_';
}

bool pyroscope_keeps_label(const char *key)
{
	return text_after(key, "__") || streq(key, "pyroscope_spy");
}

static void add_label(struct series *series, const struct series_label *label)
{
	char key[KEY_SIZE] = "_", value[VALUE_SIZE];

	keep_only(key + !!isdigit((unsigned char)*label->key), sizeof(key) - 1, label->key, "_");
	text_escape_into(value, sizeof(value), label->value);
	for (char *c = value; (c = strpbrk(c, ",{}"));)
		*c = '_';
	if (!pyroscope_keeps_label(key) && series->labels.count < PYROSCOPE_LABELS_MAX)
		series_add(series, key, value);
}

static void translate(const struct series *ours, struct series *theirs)
{
	theirs->service = xmalloc(VALUE_SIZE);
	keep_only(theirs->service, VALUE_SIZE, ours->service, "-./_");
	vec_foreach(label, &ours->labels)
		add_label(theirs, label);
}

/* An error is {"code": ..., "message": ...}, unless it is a proxy's. */
static void read_error(const struct http_reply *reply, struct verdict *verdict)
{
	struct json_object *json = json_tokener_parse(reply->body), *message;

	if (json_object_object_get_ex(json, "message", &message) &&
	    json_object_is_type(message, json_type_string))
		error_format(&verdict->message, "%s", json_object_get_string(message));
	json_object_put(json);
}

static char *encode_ingest(const struct parcel *parcel, UNUSED size_t count, struct protobuf *body)
{
	CLEANUP(series_clear) struct series series = { 0 };
	char *query = NULL;
	size_t size;
	FILE *out = xchecked(open_memstream(&query, &size));

	translate(&parcel->series, &series);
	fprintf(out, "?format=pprof&spyName=" SPY_NAME "&from=%" PRIu64 "&until=%" PRIu64 "&name=",
		parcel->pprof.time_ns / NS_PER_SEC,
		howmany(parcel->pprof.time_ns + parcel->pprof.duration_ns, NS_PER_SEC));
	percent_encode(out, series.service);
	percent_encode(out, "{");
	vec_foreach(label, &series.labels) {
		percent_encode(out, label == series.labels.items ? "" : ",");
		percent_encode(out, label->key);
		percent_encode(out, "=");
		percent_encode(out, label->value);
	}
	percent_encode(out, "}");
	fclose(out);
	protobuf_append(body, (struct protobuf_view){ (const uint8_t *)parcel->file.body,
						      parcel->file.body_size });
	return query;
}

/* 422 stands for any failure behind /ingest, an outage included. Only the words tell which. */
static void read_ingest_reply(const struct http_reply *reply, struct verdict *verdict)
{
	read_error(reply, verdict);
	if (reply->status == 422 && (strstr(reply->body, "invalid_argument: ") ||
				     strstr(reply->body, "parsing IngestInput-pprof failed")))
		verdict->outcome = OUTCOME_REFUSED;
}

static const struct protocol ingest_protocol = {
	.name = "Pyroscope's profiles",
	.path = "/ingest",
	.content_type = "application/octet-stream",
	.parcels_max = 1,
	.any_success = true,
	.encode = encode_ingest,
	.read_reply = read_ingest_reply,
};

static void put_label(struct protobuf *out, const char *name, const char *value)
{
	size_t start = protobuf_begin(out, SERIES_LABEL);

	protobuf_text(out, PAIR_NAME, name);
	protobuf_text(out, PAIR_VALUE, value);
	protobuf_end(out, start);
}

/* With the labels that /ingest would add. */
static void put_series(struct protobuf *out, const struct parcel *parcel)
{
	CLEANUP(series_clear) struct series series = { 0 };
	size_t start = protobuf_begin(out, REQUEST_SERIES), sample;

	translate(&parcel->series, &series);
	series_add(&series, "service_name", series.service);
	put_label(out, "__name__",
		  parcel_is_space(parcel)  ? "memory"
		  : parcel_is_wall(parcel) ? "wall"
					   : "process_cpu");
	put_label(out, "__delta__", "false");
	put_label(out, "pyroscope_spy", SPY_NAME);
	vec_foreach(label, &series.labels)
		put_label(out, label->key, label->value);
	sample = protobuf_begin(out, SERIES_SAMPLE);
	protobuf_bytes(out, SAMPLE_PROFILE, parcel->file.body, parcel->file.body_size);
	protobuf_end(out, sample);
	protobuf_end(out, start);
}

static char *encode_push(const struct parcel *parcels, size_t count, struct protobuf *body)
{
	for (size_t i = 0; i < count; i++)
		put_series(body, &parcels[i]);
	return NULL;
}

/* A unary call of the Connect protocol, which is a plain POST of the message. */
const struct protocol pyroscope_push_protocol = {
	.name = "Pyroscope's profiles",
	.path = "/push.v1.PusherService/Push",
	.content_type = "application/proto",
	.parcels_max = SERIES_AT_ONCE,
	.fallback = &ingest_protocol,
	.encode = encode_push,
	.read_reply = read_error,
};
