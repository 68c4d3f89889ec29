#include "daemon/push/delivery.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

#include <inttypes.h>

/* A server that lacked a protocol may have been upgraded by then. */
#define FALLBACK_NS (600 * NS_PER_SEC)
#define STUMBLES_MAX 3

typedef VEC(struct parcel) parcel_list;

const struct protocol *delivery_protocol(const struct push_settings *settings)
{
	if (!settings->protocol || strcasecmp(settings->protocol, "pyroscope") == 0)
		return &pyroscope_push_protocol;
	return strcasecmp(settings->protocol, "otlp") == 0 ? &otlp_protocol : NULL;
}

struct delivery delivery_new(const struct push_settings *settings, struct spool *spool,
			     struct http_client *client)
{
	const struct protocol *protocol = delivery_protocol(settings);

	return (struct delivery){ .url = settings->url,
				  .protocol = protocol,
				  .spool = spool,
				  .client = client,
				  .batch = protocol->parcels_max };
}

static void parcels_clear(parcel_list *parcels)
{
	vec_foreach(parcel, parcels)
		parcel_clear(parcel);
	vec_free(parcels);
}

/* Returns what parcel_borrow() last did. One that cannot be read waits until it is the oldest. */
static int gather(struct spool *spool, size_t most, parcel_list *parcels)
{
	struct parcel parcel;
	size_t size = 0;
	int r = 0;

	while (parcels->count < most && (r = parcel_borrow(spool, &parcel)) > 0) {
		size += parcel.inflated.bytes.count;
		if (size > PARCEL_SIZE_MAX && parcels->count) {
			parcel_clear(&parcel);
			break;
		}
		vec_push(parcels, parcel);
	}
	return r;
}

/* The configured address may end with a protocol's path already. */
static char *url_of(const struct delivery *delivery, const struct protocol *protocol,
		    const char *query)
{
	AUTO_FREE char *base = xstrdup(delivery->url);

	while (text_ends_with(base, "/"))
		base[strlen(base) - 1] = '\0';
	for (const struct protocol *each = delivery->protocol; each; each = each->fallback)
		if (text_ends_with(strstr(base, "//") + 2, each->path))
			base[strlen(base) - strlen(each->path)] = '\0';
	return xasprintf("%s%s%s", base, protocol->path, query ?: "");
}

/* With which a site, or a login, may answer any path that it does not know. */
static bool is_web_page(const struct http_reply *reply)
{
	return reply->body_size && strcasestr(reply->content_type, "text/html");
}

static enum outcome outcome_of(const struct protocol *protocol, const struct http_reply *reply)
{
	long status = reply->status;

	if (status / 100 == 2)
		return is_web_page(reply) && !protocol->any_success ? OUTCOME_UNSERVED
								    : OUTCOME_TAKEN;
	if (status == 400 || status == 413)
		return OUTCOME_REFUSED;
	if (status == 408 || status == 422 || status == 429 ||
	    (status >= 500 && status != 501 && status != 505))
		return OUTCOME_FAILED;
	return OUTCOME_UNSERVED;
}

static struct verdict judge(const struct protocol *protocol, const struct http_reply *reply)
{
	struct verdict verdict = { .outcome = outcome_of(protocol, reply) };
	char *text = verdict.message.text, *labels, *end;

	protocol->read_reply(reply, &verdict);
	if (!*text && verdict.outcome != OUTCOME_TAKEN &&
	    (!*reply->content_type || strcasestr(reply->content_type, "text/plain")))
		error_format(&verdict.message, "%.*s", (int)strcspn(reply->body, "\r\n"),
			     reply->body);
	if (reply->repeats_secret)
		*text = '\0';
	/* Pyroscope lists all of a profile's labels before it comes to the point. */
	labels = strstr(text, "'{");
	end = labels ? strstr(labels, "}' ") : NULL;
	if (end)
		memmove(labels, end + 3, strlen(end + 3) + 1);
	return verdict;
}

static void explain_failure(const struct protocol *protocol, long status,
			    const struct verdict *verdict, struct error *remark)
{
	if (status == 401 || status == 403)
		error_format(remark, "HTTP status %ld; check the credentials and the tenant",
			     status);
	else if (verdict->outcome == OUTCOME_UNSERVED)
		error_format(
			remark,
			"HTTP status %ld%s for %s; check url and protocol, and that the server "
			"takes %s",
			status, status / 100 == 2 ? " and a web page" : "", protocol->path,
			protocol->name);
	else
		error_format(remark, "HTTP status %ld; %s", status,
			     *verdict->message.text ? verdict->message.text
						    : "the server is in trouble or busy");
}

static void settle_taken(struct delivery *delivery, size_t count, const struct verdict *verdict,
			 struct attempt *attempt)
{
	const char *message = verdict->message.text;

	attempt->rejected = MIN(verdict->rejected, count);
	attempt->sent = count - attempt->rejected;
	if (attempt->rejected)
		error_format(&attempt->remark, "%s refused %" PRIu64 " of %zu profiles: %s",
			     delivery->url, attempt->rejected, count,
			     *message ? message : "see the server's log");
	else if (*message)
		error_format(&attempt->remark, "%s warns: %s", delivery->url, message);
	delivery->suspects -= MIN(count, delivery->suspects);
	if (delivery->suspects)
		delivery->batch = howmany(delivery->suspects, 2);
	else
		delivery->batch = MIN(2 * delivery->batch, delivery->protocol->parcels_max);
}

/*
 * An answer tells of one fault, and not whose it is or how the other profiles fared. So halves are
 * sent until one is refused alone. Pyroscope discards the copies that this may give it.
 */
static void settle_refused(struct delivery *delivery, const parcel_list *parcels, long status,
			   const struct verdict *verdict, struct attempt *attempt)
{
	delivery->batch = howmany(parcels->count, 2);
	delivery->suspects = parcels->count > 1 && status != 413 ? parcels->count : 0;
	if (parcels->count > 1)
		return;
	attempt->rejected = 1;
	error_format(&attempt->remark, "%s refused a profile of %s: HTTP status %ld; %s",
		     delivery->url, parcels->items[0].series.service, status,
		     *verdict->message.text ? verdict->message.text : "see the server's log");
}

static void tell_of_fallback(struct delivery *delivery, struct attempt *attempt)
{
	if (!delivery->told_of_fallback)
		error_format(&attempt->remark,
			     "%s does not serve %s, so profiles go to %s, one at a time",
			     delivery->url, delivery->protocol->path,
			     delivery->protocol->fallback->path);
	delivery->told_of_fallback = true;
}

/* Returns the status, or 0 if no answer came. */
static long post(struct delivery *delivery, const struct protocol *protocol,
		 const parcel_list *parcels, struct verdict *verdict, struct attempt *attempt)
{
	CLEANUP(protobuf_clear) struct protobuf body = { 0 };
	AUTO_FREE char *query = protocol->encode(parcels->items, parcels->count, &body);
	AUTO_FREE char *url = url_of(delivery, protocol, query);
	const struct http_request request = { .url = url,
					      .content_type = protocol->content_type,
					      .content_encoding = protocol->content_encoding,
					      .body = body.bytes.items,
					      .body_size = body.bytes.count };
	struct http_reply reply;

	*verdict = (struct verdict){ .outcome = OUTCOME_FAILED };
	if (http_post(delivery->client, &request, &reply, &attempt->remark) < 0)
		return 0;
	*verdict = judge(protocol, &reply);
	attempt->retry_after_ns = reply.retry_after_ns;
	attempt->sent_bytes = verdict->outcome == OUTCOME_TAKEN ? request.body_size : 0;
	return reply.status;
}

static void send_parcels(struct delivery *delivery, const struct protocol *protocol,
			 const parcel_list *parcels, struct attempt *attempt)
{
	struct verdict verdict;
	long status = post(delivery, protocol, parcels, &verdict, attempt);

	if (verdict.outcome == OUTCOME_TAKEN) {
		settle_taken(delivery, parcels->count, &verdict, attempt);
		if (protocol != delivery->protocol)
			tell_of_fallback(delivery, attempt);
	} else if (verdict.outcome == OUTCOME_REFUSED) {
		settle_refused(delivery, parcels, status, &verdict, attempt);
	} else if (verdict.outcome == OUTCOME_UNSERVED && protocol->fallback) {
		delivery->fallback_until_ns = clock_now() + FALLBACK_NS;
	} else {
		attempt->failed = true;
		if (status)
			explain_failure(protocol, status, &verdict, &attempt->remark);
		if (verdict.outcome == OUTCOME_UNSERVED)
			delivery->fallback_until_ns = 0;
		/* Fewer may pass a limit on rate, or on time. */
		if (parcels->count > 1)
			delivery->batch = parcels->count / 2;
	}
	/* These two may mean either an outage, or a profile that the server will never manage. */
	if (attempt->failed && parcels->count == 1 && (status == 500 || status == 422))
		delivery->stumbles++;
	else
		delivery->stumbles = 0;
}

bool delivery_attempt(struct delivery *delivery, struct attempt *attempt)
{
	const struct protocol *protocol = clock_now() < delivery->fallback_until_ns
						  ? delivery->protocol->fallback
						  : delivery->protocol;
	CLEANUP(parcels_clear) parcel_list parcels = { 0 };
	int r = gather(delivery->spool, MIN(delivery->batch, protocol->parcels_max), &parcels);

	*attempt = (struct attempt){ 0 };
	if (parcels.count) {
		send_parcels(delivery, protocol, &parcels, attempt);
	} else if (r == -EBADMSG) {
		attempt->damaged = 1;
		error_format(&attempt->remark, "a profile in the spool is damaged, and is dropped");
	} else if (r < 0) {
		attempt->failed = true;
		error_format(&attempt->remark, "cannot read the spool: %s", strerror(-r));
	}
	spool_return(delivery->spool, attempt->sent + attempt->rejected + attempt->damaged);
	if (delivery->stumbles == STUMBLES_MAX) {
		delivery->stumbles = 0;
		spool_postpone(delivery->spool);
	}
	return parcels.count || r < 0;
}
