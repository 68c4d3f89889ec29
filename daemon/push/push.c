#include "daemon/push/push.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"
#include "base/thread.h"
#include "base/work_queue.h"
#include "daemon/push/delivery.h"
#include "daemon/push/profile.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/stat.h>

#define BACKOFF_FIRST_NS NS_PER_SEC
#define BACKOFF_MAX_NS (300 * NS_PER_SEC)
#define REMARKS_MAX 10 /* after a long outage, thousands of profiles may be too old */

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
	struct overlap_watch overlaps; /* the converter's */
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
	if (!delivery_protocol(settings))
		return error_set(error, EINVAL,
				 "the push's protocol is unknown; choose pyroscope or otlp");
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
	if (push_profile_spool(trace->fd, push->spool, &push->overlaps, &error) < 0)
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

static void count_attempt(struct push *push, const struct attempt *attempt)
{
	LOCK_SCOPE(&push->lock);

	push->stats.sent += attempt->sent;
	push->stats.sent_bytes += attempt->sent_bytes;
	push->stats.rejected += attempt->rejected;
	push->stats.dropped += attempt->damaged;
	push->stats.retried += attempt->failed;
	if (attempt->sent)
		push->stats.last_success_wall_ns = clock_read(CLOCK_REALTIME);
}

static void *run_sender(void *argument)
{
	struct push *push = argument;
	struct delivery delivery = delivery_new(&push->settings, push->spool, push->client);
	uint64_t backoff_ns = BACKOFF_FIRST_NS;
	unsigned int remarks = 0; /* since the spool was last empty */

	while (!push->stopping) {
		struct attempt attempt;

		if (!delivery_attempt(&delivery, &attempt)) {
			remarks = 0;
			wait_for_work(push);
			continue;
		}
		if (attempt.failed && !push->stopping)
			notify(&push->notifier, "cannot push to %s yet: %s", push->settings.url,
			       attempt.remark.text);
		else if (!attempt.failed && *attempt.remark.text && remarks++ < REMARKS_MAX)
			notify(&push->notifier, "%s%s", attempt.remark.text,
			       remarks == REMARKS_MAX ? " (any more are only counted)" : "");
		count_attempt(push, &attempt);

		if (attempt.failed) {
			back_off(push, MAX(backoff_ns, attempt.retry_after_ns));
			backoff_ns = MIN(2 * backoff_ns, BACKOFF_MAX_NS);
		} else if (attempt.sent || attempt.rejected) {
			backoff_ns = BACKOFF_FIRST_NS;
		}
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
			.protocol = copy_text(settings->protocol),
			.token_file = copy_text(settings->token_file),
			.username = copy_text(settings->username),
			.password_file = copy_text(settings->password_file),
			.tenant = copy_text(settings->tenant),
			.ca_file = copy_text(settings->ca_file),
		},
		.notifier = notifier ? *notifier : (struct notifier){ 0 },
		.overlaps.notifier = &push->notifier,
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
	overlap_watch_clear(&push->overlaps);
	spool_free(push->spool);
	http_client_free(push->client);
	pthread_cond_destroy(&push->changed);
	pthread_mutex_destroy(&push->lock);
	free(push->settings.url);
	free(push->settings.protocol);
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
