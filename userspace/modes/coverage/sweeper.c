#include "modes/coverage/sweeper.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/thread.h"
#include "bpf/events_coverage.h"

#include <bpf/libbpf.h>
#include <poll.h>

/* Tidying a set may take one part in this many of the time. */
#define TIDY_SHARE 50
#define RETRY_NS NS_PER_SEC

/* Only the sweeper's thread touches one while it is `current`. */
struct watch {
	const struct covered_file *file;
	pid_t pid;
	uint32_t counter;
	struct probe_set *set;
	size_t probe_count;
	uint64_t hits_seen;
	uint64_t tidy_after_ns, retry_after_ns;
};

struct sweeper {
	struct prober *prober;
	struct sweeper_maps maps;
	struct ring_buffer *bell;
	int wakeup;
	pthread_t thread;
	bool has_thread;
	uint32_t watches_made;

	pthread_mutex_t lock;
	pthread_cond_t let_go;
	VEC(struct watch *) watches;
	struct watch *current;
	bool current_is_unwatched, tidy_is_due, ending;
	bool has_failed, failure_is_taken;
	struct error failure;
};

static bool is_hit(const struct sweeper *sweeper, uint32_t site)
{
	return __atomic_load_n(&sweeper->maps.hit_sites[site / 64], __ATOMIC_RELAXED) >> site % 64 &
	       1;
}

static uint64_t hits_of(const struct sweeper *sweeper, const struct watch *watch)
{
	return __atomic_load_n(&sweeper->maps.set_hits[watch->counter], __ATOMIC_ACQUIRE);
}

struct refusals {
	struct sweeper *sweeper;
	void (*tell)(void *context, uint32_t site);
	void *context;
	size_t count;
};

/* Its bit is set as for a hit, which keeps it out of later sets. */
static void refuse(void *context, const struct probe *probe)
{
	struct refusals *refusals = context;
	uint32_t site = probe->cookie;

	refusals->tell(refusals->context, site);
	refusals->count++;
	__atomic_fetch_or(&refusals->sweeper->maps.hit_sites[site / 64], UINT64_C(1) << site % 64,
			  __ATOMIC_RELAXED);
}

/* The old set goes only when the new one is in, so no hit falls between them. */
static int renew(struct sweeper *sweeper, struct watch *watch, struct refusals *refusals,
		 struct error *error)
{
	const struct covered_file *file = watch->file;
	AUTO_VEC VEC(struct probe) probes = { 0 };
	uint64_t start_ns = clock_now();
	struct probe_set *set = NULL;

	watch->hits_seen = hits_of(sweeper, watch);
	for (uint32_t i = 0; i < file->sites.count; i++) {
		const struct site *site = &file->sites.items[i];

		if (!is_hit(sweeper, file->first_site + i))
			vec_push(&probes, (struct probe){ site->offset + site->probe,
							  COVERAGE_COOKIE(watch->counter,
									  file->first_site + i) });
	}
	if (probes.count == watch->probe_count)
		return 0;
	if (probes.count) {
		struct probe_request request = { .program = "tracectl_cover",
						 .pid = watch->pid,
						 .file_fd = file->fd,
						 .path = file->path,
						 .probes = probes.items,
						 .count = probes.count,
						 .refused = refusals ? refuse : NULL,
						 .context = refusals };
		int result = probe_set_attach(sweeper->prober, &request, &set, error);

		if (result < 0)
			return result;
	}
	probe_set_close(watch->set);
	watch->set = set;
	watch->probe_count = probes.count - (refusals ? refusals->count : 0);
	watch->tidy_after_ns = start_ns + (clock_now() - start_ns) * TIDY_SHARE;
	return 0;
}

static void watch_free(struct watch *watch)
{
	probe_set_close(watch->set);
	free(watch);
}

static uint64_t bells_in(uint64_t hits)
{
	return hits % COVERAGE_FIRST_HIT / COVERAGE_HITS_PER_BELL;
}

static bool is_due(const struct sweeper *sweeper, const struct watch *watch, bool tidying)
{
	uint64_t hits = hits_of(sweeper, watch);

	if (hits == watch->hits_seen || clock_now() < watch->retry_after_ns)
		return false;
	return bells_in(hits) != bells_in(watch->hits_seen) ||
	       (tidying && clock_now() >= watch->tidy_after_ns);
}

/* With the lock held, which it lets go meanwhile. */
static void sweep_one(struct sweeper *sweeper, struct watch *watch)
{
	struct error error;
	int result;

	sweeper->current = watch;
	pthread_mutex_unlock(&sweeper->lock);
	result = renew(sweeper, watch, NULL, &error);
	pthread_mutex_lock(&sweeper->lock);

	if (result < 0)
		watch->retry_after_ns = clock_now() + RETRY_NS;
	if (result < 0 && result != -ESRCH && !sweeper->has_failed) {
		sweeper->has_failed = true;
		sweeper->failure = error;
	}
	if (sweeper->current_is_unwatched)
		watch_free(watch);
	sweeper->current = NULL;
	sweeper->current_is_unwatched = false;
	pthread_cond_broadcast(&sweeper->let_go);
}

/* False once the sweeper is ending. */
static bool sweep(struct sweeper *sweeper)
{
	LOCK_SCOPE(&sweeper->lock);
	bool tidying = sweeper->tidy_is_due;

	sweeper->tidy_is_due = false;
	/* One that moves in the list meanwhile is passed over, until the next bell or tidying. */
	for (size_t i = 0; i < sweeper->watches.count; i++)
		if (is_due(sweeper, sweeper->watches.items[i], tidying))
			sweep_one(sweeper, sweeper->watches.items[i]);
	return !sweeper->ending;
}

static void *run(void *argument)
{
	struct sweeper *sweeper = argument;
	struct pollfd sources[] = { { .fd = sweeper->maps.bell_fd, .events = POLLIN },
				    { .fd = sweeper->wakeup, .events = POLLIN } };

	thread_raise_priority();
	do {
		poll(sources, ARRAY_SIZE(sources), -1);
		wakeup_clear(sweeper->wakeup);
		ring_buffer__consume(sweeper->bell);
	} while (sweep(sweeper));
	return NULL;
}

static int ignore_record(UNUSED void *context, UNUSED void *data, UNUSED size_t size)
{
	return 0;
}

int sweeper_new(struct prober *prober, struct sweeper_maps maps, struct sweeper **out,
		struct error *error)
{
	struct sweeper *sweeper = xcalloc(1, sizeof(*sweeper));
	int result;

	*sweeper = (struct sweeper){ .prober = prober,
				     .maps = maps,
				     .wakeup = wakeup_new(),
				     .lock = PTHREAD_MUTEX_INITIALIZER,
				     .let_go = PTHREAD_COND_INITIALIZER };
	sweeper->bell = ring_buffer__new(maps.bell_fd, ignore_record, NULL, NULL);
	if (!sweeper->bell)
		result = negative_errno(errno);
	else
		result = MIN(sweeper->wakeup, 0)
				 ?: thread_start(&sweeper->thread, "sweeper", run, sweeper);
	sweeper->has_thread = result == 0;
	if (result < 0) {
		sweeper_free(sweeper);
		return error_set(error, result,
				 "cannot start the thread that takes probes out: %m");
	}
	*out = sweeper;
	return 0;
}

void sweeper_free(struct sweeper *sweeper)
{
	if (!sweeper)
		return;
	if (sweeper->has_thread) {
		pthread_mutex_lock(&sweeper->lock);
		sweeper->ending = true;
		pthread_mutex_unlock(&sweeper->lock);
		wakeup_signal(sweeper->wakeup);
		pthread_join(sweeper->thread, NULL);
	}
	vec_free(&sweeper->watches);
	ring_buffer__free(sweeper->bell);
	closep(&sweeper->wakeup);
	free(sweeper);
}

int sweeper_watch(struct sweeper *sweeper, const struct covered_file *file, pid_t pid,
		  void (*refused)(void *context, uint32_t site), void *context, struct watch **out,
		  struct error *error)
{
	struct refusals refusals = { sweeper, refused, context, 0 };
	struct watch *watch = xcalloc(1, sizeof(*watch));
	int result;

	*watch = (struct watch){ .file = file,
				 .pid = pid,
				 .counter = sweeper->watches_made++ % COVERAGE_COUNTERS };
	result = renew(sweeper, watch, &refusals, error);
	if (result < 0) {
		free(watch);
		return result;
	}
	pthread_mutex_lock(&sweeper->lock);
	vec_push(&sweeper->watches, watch);
	pthread_mutex_unlock(&sweeper->lock);
	*out = watch;
	return 0;
}

void sweeper_unwatch(struct sweeper *sweeper, struct watch *watch)
{
	LOCK_SCOPE(&sweeper->lock);

	vec_foreach(listed, &sweeper->watches)
		if (*listed == watch)
			*listed = sweeper->watches.items[--sweeper->watches.count];
	if (sweeper->current == watch)
		sweeper->current_is_unwatched = true;
	else
		watch_free(watch);
}

void sweeper_wait(struct sweeper *sweeper)
{
	pthread_mutex_lock(&sweeper->lock);
	while (sweeper->current_is_unwatched)
		pthread_cond_wait(&sweeper->let_go, &sweeper->lock);
	pthread_mutex_unlock(&sweeper->lock);
	prober_wait(sweeper->prober);
}

void sweeper_tidy(struct sweeper *sweeper)
{
	LOCK_SCOPE(&sweeper->lock);

	vec_foreach(watch, &sweeper->watches)
		sweeper->tidy_is_due |= *watch != sweeper->current && is_due(sweeper, *watch, true);
	if (sweeper->tidy_is_due)
		wakeup_signal(sweeper->wakeup);
}

bool sweeper_take_failure(struct sweeper *sweeper, struct error *error)
{
	LOCK_SCOPE(&sweeper->lock);

	if (!sweeper->has_failed || sweeper->failure_is_taken)
		return false;
	sweeper->failure_is_taken = true;
	*error = sweeper->failure;
	return true;
}
