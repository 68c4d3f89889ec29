/* OTLP over HTTP, in binary. */
#include "export/otlp.h"

#include "base/text.h"
#include "daemon/push/encoding.h"
#include "daemon/push/protocol.h"
#include "export/pprof.h"

#define RESOURCES_AT_ONCE 256

/* The field numbers of ExportProfilesServiceResponse, and of google.rpc.Status. */
/* clang-format off */
enum {
	RESPONSE_PARTIAL_SUCCESS = 1,
	PARTIAL_REJECTED = 1, PARTIAL_MESSAGE,
	STATUS_MESSAGE = 2,
};
/* clang-format on */

/* Receivers take a count of samples, with a period of CPU time, for a CPU profile. */
static char *encode(const struct parcel *parcels, size_t count, struct protobuf *body)
{
	CLEANUP(otlp_request_freep) struct otlp_request *request = otlp_request_new();

	for (size_t i = 0; i < count; i++)
		otlp_request_add(request, &parcels[i].series, &parcels[i].pprof,
				 parcel_is_space(&parcels[i])  ? NULL
				 : parcel_is_wall(&parcels[i]) ? PPROF_WALL_TYPE
							       : "samples");
	gzip_compress(otlp_request_finish(request), body);
	return NULL;
}

static void read_reply(const struct http_reply *reply, struct verdict *verdict)
{
	struct protobuf_view body = { (const uint8_t *)reply->body, reply->body_size }, message;

	if (!strcasestr(reply->content_type, "protobuf"))
		return;
	if (verdict->outcome == OUTCOME_TAKEN) {
		struct protobuf_view partial = protobuf_find(body, RESPONSE_PARTIAL_SUCCESS).bytes;

		verdict->rejected = protobuf_find(partial, PARTIAL_REJECTED).number;
		message = protobuf_find(partial, PARTIAL_MESSAGE).bytes;
	} else {
		message = protobuf_find(body, STATUS_MESSAGE).bytes;
	}
	if (message.size)
		error_format(&verdict->message, "%.*s", (int)message.size, message.data);
}

const struct protocol otlp_protocol = {
	.name = "OTLP profiles",
	.path = "/v1development/profiles",
	.content_type = "application/x-protobuf",
	.content_encoding = "gzip",
	.parcels_max = RESOURCES_AT_ONCE,
	.encode = encode,
	.read_reply = read_reply,
};
