#include "daemon/push/push.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"
#include "base/thread.h"
#include "base/work_queue.h"
#include "daemon/push/http.h"
#include "daemon/push/profile.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/stat.h>

#define BACKOFF_FIRST_NS NS_PER_SEC
#define BACKOFF_MAX_NS (300 * NS_PER_SEC)

struct waiting_trace {
	struct push *push;
	int fd;
	char *name;
};

struct push {
	struct push_settings settings;
	struct notifier notifier;
	struct spool *spool;
	struct http_client *client;
	/* Apart from the sender, so that a server that hangs keeps nothing from the spool. */
	struct work_queue *converter;
	atomic_size_t waiting; /* for the converter */
	pthread_t sender;
	bool has_sender;

	pthread_mutex_t lock;
	pthread_cond_t changed;
	atomic_bool stopping;
	bool has_work; /* for the sender */
	struct push_stats stats;
};

static bool is_plain(const char *text, const char *forbidden)
{
	for (; text && *text; text++)
		if (iscntrl((unsigned char)*text) || strchr(forbidden, *text))
			return false;
	return true;
}

/* The URL is not repeated in these errors, since it may be the one that holds a password. */
static int check_url(const char *url, struct error *error)
{
	const char *host = strncasecmp(url, "http://", 7) == 0	  ? url + 7
			   : strncasecmp(url, "https://", 8) == 0 ? url + 8
								  : NULL;

	if (host && strchr(host, '@'))
		return error_set(
			error, EINVAL,
			"the push's url holds credentials; use username and password-file");
	if (!host || !*host || strchr("/:", *host) || !is_plain(url, " ?#"))
		return error_set(error, EINVAL,
				 "the push's url is not a server's address; write it like "
				 "https://HOST[:PORT][/PATH]");
	return 0;
}

int push_settings_check(const struct push_settings *settings, struct error *error)
{
	if (!settings->url && (settings->token_file || settings->username ||
			       settings->password_file || settings->tenant || settings->ca_file))
		return error_set(error, EINVAL, "the push has settings but no server; set url");
	if (settings->token_file && (settings->username || settings->password_file))
		return error_set(error, EINVAL,
				 "the push has two kinds of credentials; keep token-file, or "
				 "username and password-file");
	if (!settings->username != !settings->password_file)
		return error_set(error, EINVAL,
				 "the push needs username and password-file together; set both");
	if (!is_plain(settings->username, ":"))
		return error_set(
			error, EINVAL,
			"the push's username holds a colon or a control character; remove it");
	if (!is_plain(settings->tenant, " "))
		return error_set(
			error, EINVAL,
			"the push's tenant holds a space or a control character; remove it");
	return settings->url ? check_url(settings->url, error) : 0;
}

static void count_dropped(struct push *push, const char *name, const char *reason)
{
	notify(&push->notifier, "cannot push %s: %s", name, reason);
	pthread_mutex_lock(&push->lock);
	push->stats.dropped++;
	pthread_mutex_unlock(&push->lock);
}

static void wake_sender(struct push *push)
{
	LOCK_SCOPE(&push->lock);

	push->has_work = true;
	pthread_cond_broadcast(&push->changed);
}

static void waiting_trace_free(struct waiting_trace *trace)
{
	close(trace->fd);
	free(trace->name);
	free(trace);
}

static void convert(void *context)
{
	struct waiting_trace *trace = context;
	struct push *push = trace->push;
	struct error error;

	push->waiting--;
	if (push_profile_spool(trace->fd, push->spool, &error) < 0)
		count_dropped(push, trace->name, error.text);
	waiting_trace_free(trace);
	wake_sender(push);
}

static void wait_for_work(struct push *push)
{
	LOCK_SCOPE(&push->lock);

	while (!push->has_work && !push->stopping)
		pthread_cond_wait(&push->changed, &push->lock);
	push->has_work = false;
}

/* Up to a quarter longer, so that the hosts of a fleet do not all come back at once. */
static void back_off(struct push *push, uint64_t ns)
{
	uint64_t now_ns = clock_now();
	uint64_t until_ns = now_ns + ns + hash_u64(now_ns) % (ns / 4);
	LOCK_SCOPE(&push->lock);

	while (!push->stopping && thread_wait_until(&push->changed, &push->lock, until_ns))
		continue;
}

static void count_reply(struct push *push, const struct push_reply *reply, size_t size)
{
	LOCK_SCOPE(&push->lock);

	push->stats.retried += reply->outcome == PUSH_RETRY;
	push->stats.rejected += reply->outcome == PUSH_REJECTED;
	if (reply->outcome == PUSH_SENT) {
		push->stats.sent++;
		push->stats.sent_bytes += size;
		push->stats.last_success_wall_ns = clock_read(CLOCK_REALTIME);
	}
}

static void *run_sender(void *argument)
{
	struct push *push = argument;
	uint64_t backoff_ns = BACKOFF_FIRST_NS;
	struct error refusal = { "" }; /* the last, which is not logged again */

	while (!push->stopping) {
		struct push_request request;
		struct push_reply reply;

		if (!spool_borrow(push->spool, &request)) {
			wait_for_work(push);
			continue;
		}
		reply = http_post(push->client, &request);
		free(request.query);
		spool_return(push->spool, reply.outcome != PUSH_RETRY);
		if (reply.outcome == PUSH_RETRY && !push->stopping)
			notify(&push->notifier, "cannot push to %s yet: %s", push->settings.url,
			       reply.reason.text);
		if (reply.outcome == PUSH_REJECTED && !streq(refusal.text, reply.reason.text))
			notify(&push->notifier, "%s refused a profile: %s", push->settings.url,
			       reply.reason.text);
		count_reply(push, &reply, request.body_size);
		refusal = reply.reason;

		if (reply.outcome == PUSH_RETRY)
			back_off(push, MAX(backoff_ns, reply.retry_after_ns));
		backoff_ns = reply.outcome == PUSH_RETRY ? MIN(2 * backoff_ns, BACKOFF_MAX_NS)
							 : BACKOFF_FIRST_NS;
	}
	return NULL;
}

static char *copy_text(const char *text)
{
	return text ? xstrdup(text) : NULL;
}

static int start_sender(struct push *push, struct error *error)
{
	int r = thread_start(&push->sender, "push-send", run_sender, push);

	push->has_sender = r == 0;
	if (r < 0)
		return error_set(error, r,
				 "cannot start the push's thread: %m; raise the limit on tasks");
	return 0;
}

int push_new(const struct push_settings *settings, int state_dir, const struct notifier *notifier,
	     struct push **out, struct error *error)
{
	struct push *push;
	int r = push_settings_check(settings, error);

	if (r < 0)
		return r;
	if (!settings->url)
		return error_set(error, EINVAL, "the push has no server; set url");
	push = xmalloc(sizeof(*push));
	*push = (struct push){
		.settings = {
			.url = copy_text(settings->url),
			.token_file = copy_text(settings->token_file),
			.username = copy_text(settings->username),
			.password_file = copy_text(settings->password_file),
			.tenant = copy_text(settings->tenant),
			.ca_file = copy_text(settings->ca_file),
		},
		.notifier = notifier ? *notifier : (struct notifier){ 0 },
		.converter = work_queue_new("push-convert", 1, WORK_DEEP),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
	};
	r = http_client_new(&push->settings, &push->stopping, &push->client, error);
	if (r == 0)
		r = spool_open(state_dir, settings->spool_size ?: PUSH_SPOOL_SIZE_DEFAULT,
			       &push->spool, error);
	if (r == 0)
		r = start_sender(push, error);
	if (r < 0) {
		push_free(push);
		return r;
	}
	*out = push;
	return 0;
}

void push_free(struct push *push)
{
	if (!push)
		return;
	push->stopping = true;
	wake_sender(push);
	if (push->has_sender)
		pthread_join(push->sender, NULL);
	work_queue_wait(push->converter);
	work_queue_free(push->converter);
	spool_free(push->spool);
	http_client_free(push->client);
	pthread_cond_destroy(&push->changed);
	pthread_mutex_destroy(&push->lock);
	free(push->settings.url);
	free(push->settings.token_file);
	free(push->settings.username);
	free(push->settings.password_file);
	free(push->settings.tenant);
	free(push->settings.ca_file);
	free(push);
}

static void enqueue(struct push *push, int *fd, const char *name)
{
	struct waiting_trace *trace = xmalloc(sizeof(*trace));

	*trace = (struct waiting_trace){ push, take_fd(fd), xstrdup(name) };
	push->waiting++;
	if (work_queue_add(push->converter, convert, trace) == 0)
		return;
	count_dropped(push, name, "no thread can start; raise the limit on tasks");
	push->waiting--;
	waiting_trace_free(trace);
}

void push_submit(struct push *push, int dir, const char *name)
{
	AUTO_CLOSE int fd =
		openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0)
		count_dropped(push, name, strerror(errno));
	else if (push->waiting >= PUSH_MAX_WAITING)
		count_dropped(push, name,
			      "traces come faster than they are converted; rotate less often");
	else if (S_ISREG(status.st_mode))
		enqueue(push, &fd, name);
}

struct push_stats push_get_stats(struct push *push)
{
	struct push_stats stats;

	pthread_mutex_lock(&push->lock);
	stats = push->stats;
	pthread_mutex_unlock(&push->lock);
	stats.dropped += spool_measure(push->spool, &stats.spooled, &stats.spooled_bytes);
	return stats;
}
