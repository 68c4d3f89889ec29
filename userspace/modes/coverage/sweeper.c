#include "modes/coverage/sweeper.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/thread.h"
#include "bpf/abi/events_coverage.h"
#include "pipeline/bell.h"

/* Tidying a set may take one part in this many of the time. */
#define TIDY_SHARE 50
/* The longest that sets are attached one after another before the caller gets a turn. */
#define SLICE_NS (20 * NS_PER_MS)
#define RETRY_NS NS_PER_SEC
/* Replacing a set costs by its size, so a large file has several. Each takes a descriptor. */
#define MIN_SHARD_SITES 512
#define MAX_SHARDS 32

/*
 * Some sites of a file in one process. Only the sweeper's thread touches it while it is `current`.
 */
struct shard {
	const struct sweeper *sweeper;
	const struct covered_file *file;
	uint32_t first, end; /* indices of the file's sites, between two functions */
	pid_t pid;
	uint32_t counter;
	struct probe_set *set;
	size_t probe_count;
	size_t sites_hit; /* when the set was made; SIZE_MAX if it is to be made anew anyway */
	bool has_new_refusals;
	uint64_t hits_seen;
	uint64_t tidy_after_ns, retry_after_ns;
	bool is_inherited; /* by a child that is not traced; under the lock, even while `current` */
};

struct watch {
	struct shard *shards[MAX_SHARDS];
	size_t count;
	uint32_t end; /* of the last one */
};

struct sweeper {
	struct prober *prober;
	struct sweeper_maps maps;
	void (*refused)(void *context, uint32_t site);
	void *context;
	struct bell *bell;
	uint32_t shards_made;

	pthread_mutex_t lock;
	pthread_cond_t let_go;
	VEC(struct shard *) shards;
	struct shard *current;
	bool current_is_unwatched, tidy_is_due;
	bool has_failed, failure_is_taken;
	struct error failure;
};

static bool is_hit(const struct sweeper *sweeper, uint32_t site)
{
	return __atomic_load_n(&sweeper->maps.hit_sites[site / 64], __ATOMIC_RELAXED) >> site % 64 &
	       1;
}

static uint64_t hits_of(const struct sweeper *sweeper, const struct shard *shard)
{
	return __atomic_load_n(&sweeper->maps.set_hits[shard->counter], __ATOMIC_ACQUIRE);
}

typedef VEC(struct probe) probe_list;

/* Its bit is set as for a hit, which keeps it out of later sets. What it implies is unknown too. */
static void refuse(void *context, const struct probe *probe)
{
	struct shard *shard = context;
	const struct sweeper *sweeper = shard->sweeper;
	uint32_t number =
		(union coverage_cookie){ .value = probe->cookie }.site % COVERAGE_MAX_SITES;
	int implied;

	shard->has_new_refusals = true;
	do {
		if (!is_hit(sweeper, number))
			sweeper->refused(sweeper->context, number);
		__atomic_fetch_or(&sweeper->maps.hit_sites[number / 64], UINT64_C(1) << number % 64,
				  __ATOMIC_RELAXED);
		implied = shard->file->sites.items[number - shard->file->first_site].implied;
		number += implied;
	} while (implied);
}

/*
 * A branch loses its probe once its block is hit, so the sites that it leads to get their own.
 * Returns how many sites have been hit.
 */
static size_t list_probes(const struct shard *shard, probe_list *probes)
{
	const struct site *sites = shard->file->sites.items + shard->first;
	uint32_t first = shard->file->first_site + shard->first, count = shard->end - shard->first;
	AUTO_FREE struct {
		bool is_hit, is_exposed;
	} *states = xcalloc(count, sizeof(*states));
	size_t hit_count = 0;

	for (int64_t i = 0; i < count; i++) {
		states[i].is_hit = is_hit(shard->sweeper, first + i);
		hit_count += states[i].is_hit;
		if (states[i].is_hit && sites[i].watches_branch)
			states[i + 1].is_exposed = states[i + sites[i].taken].is_exposed = true;
	}
	for (uint32_t i = 0; i < count; i++) {
		const struct site *site = &sites[i];
		union coverage_cookie cookie = { .site = first + i, .counter = shard->counter };

		if (states[i].is_hit)
			continue;
		if ((!site->is_inferred || states[i].is_exposed) && !site_branch_suffices(site))
			vec_push(probes, { site->offset + site->probe, cookie.value, 0 });
		if (!site->watches_branch)
			continue;
		cookie.site |= COVERAGE_AT_BRANCH;
		cookie.condition = site->condition;
		cookie.taken = site->taken;
		vec_push(probes, { site->offset + site->branch, cookie.value, 0 });
	}
	return hit_count;
}

/* The old set goes only when the new one is in, so no hit falls between them. */
static int replace_set(struct shard *shard, struct error *error)
{
	AUTO_VEC probe_list probes = { 0 };
	uint64_t start_ns = clock_now();
	struct probe_set *set = NULL;
	size_t sites_hit;

	shard->hits_seen = hits_of(shard->sweeper, shard);
	shard->has_new_refusals = false;
	sites_hit = list_probes(shard, &probes);
	if (sites_hit == shard->sites_hit)
		return 0;
	if (probes.count) {
		struct probe_request request = { .program = "tracectl_cover",
						 .pid = shard->pid,
						 .file_fd = shard->file->fd,
						 .path = shard->file->path,
						 .probes = probes.items,
						 .count = probes.count,
						 .refused = refuse,
						 .context = shard };
		int result = probe_set_attach(shard->sweeper->prober, &request, &set, error);

		if (result < 0)
			return result;
	}
	probe_set_close(shard->set);
	shard->set = set;
	shard->probe_count = probes.count;
	shard->sites_hit = sites_hit;
	shard->tidy_after_ns = start_ns + (clock_now() - start_ns) * TIDY_SHARE;
	return 0;
}

/* A refusal may leave other sites unwatched. */
static int renew(struct shard *shard, struct error *error)
{
	int result;

	do
		result = replace_set(shard, error);
	while (result == 0 && shard->has_new_refusals);
	return result;
}

static void shard_free(struct shard *shard)
{
	probe_set_close(shard->set);
	free(shard);
}

/* Each probe of a new set costs the kernel about as much as a few hits do. */
static bool is_worth_renewing(const struct shard *shard, uint64_t hits)
{
	uint64_t repeats = (hits - shard->hits_seen) % COVERAGE_FIRST_HIT;

	return repeats >= MAX(shard->probe_count, COVERAGE_HITS_PER_BELL);
}

static bool is_due(const struct sweeper *sweeper, const struct shard *shard, bool tidying)
{
	uint64_t hits = hits_of(sweeper, shard);

	if ((hits == shard->hits_seen && !shard->is_inherited) ||
	    clock_now() < shard->retry_after_ns)
		return false;
	return is_worth_renewing(shard, hits) || (tidying && clock_now() >= shard->tidy_after_ns);
}

/* With the lock held, which it lets go meanwhile. */
static void sweep_one(struct sweeper *sweeper, struct shard *shard)
{
	struct error error;
	int result;

	if (shard->is_inherited)
		shard->sites_hit = SIZE_MAX;
	shard->is_inherited = false;
	sweeper->current = shard;
	pthread_mutex_unlock(&sweeper->lock);
	result = renew(shard, &error);
	pthread_mutex_lock(&sweeper->lock);

	if (result < 0)
		shard->retry_after_ns = clock_now() + RETRY_NS;
	if (result < 0 && result != -ESRCH && !sweeper->has_failed) {
		sweeper->has_failed = true;
		sweeper->failure = error;
	}
	if (sweeper->current_is_unwatched)
		shard_free(shard);
	sweeper->current = NULL;
	sweeper->current_is_unwatched = false;
	pthread_cond_broadcast(&sweeper->let_go);
}

static int sweep(void *context)
{
	struct sweeper *sweeper = context;
	LOCK_SCOPE(&sweeper->lock);
	bool tidying = sweeper->tidy_is_due;

	sweeper->tidy_is_due = false;
	/* One that moves in the list meanwhile is passed over, until the next bell or tidying. */
	for (size_t i = 0; i < sweeper->shards.count; i++)
		if (is_due(sweeper, sweeper->shards.items[i], tidying))
			sweep_one(sweeper, sweeper->shards.items[i]);
	return -1;
}

int sweeper_new(struct prober *prober, struct sweeper_maps maps,
		void (*refused)(void *context, uint32_t site), void *context, struct sweeper **out,
		struct error *error)
{
	struct sweeper *sweeper = xcalloc(1, sizeof(*sweeper));
	int result;

	*sweeper = (struct sweeper){ .prober = prober,
				     .maps = maps,
				     .refused = refused,
				     .context = context,
				     .lock = PTHREAD_MUTEX_INITIALIZER,
				     .let_go = PTHREAD_COND_INITIALIZER };
	result = bell_listen("sweeper", maps.bell_fd, sweep, sweeper, &sweeper->bell);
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
	bell_free(sweeper->bell);
	vec_free(&sweeper->shards);
	free(sweeper);
}

static void add_shard(struct sweeper *sweeper, struct watch *watch, struct shard *shard)
{
	LOCK_SCOPE(&sweeper->lock);

	watch->shards[watch->count++] = shard;
	watch->end = shard->end;
	vec_push(&sweeper->shards, shard);
}

/* The sites of one function depend on one another. */
static size_t end_of_function(const site_list *sites, size_t end)
{
	while (end < sites->count && sites->items[end].function == sites->items[end - 1].function)
		end++;
	return MIN(end, sites->count);
}

int sweeper_watch(struct sweeper *sweeper, const struct covered_file *file, pid_t pid,
		  struct watch **out, struct error *error)
{
	size_t most = prober_has_links(sweeper->prober) ? MAX_SHARDS : 1;
	size_t size = MAX(howmany(file->sites.count, most), MIN_SHARD_SITES);
	struct watch *watch = *out = *out ?: xcalloc(1, sizeof(*watch));
	uint64_t deadline_ns = clock_now() + SLICE_NS;

	while (watch->end < file->sites.count) {
		struct shard *shard = xmalloc(sizeof(*shard));
		int result;

		*shard = (struct shard){ .sweeper = sweeper,
					 .file = file,
					 .first = watch->end,
					 .end = end_of_function(&file->sites, watch->end + size),
					 .pid = pid,
					 .counter = sweeper->shards_made++ % COVERAGE_COUNTERS,
					 .sites_hit = SIZE_MAX };
		result = renew(shard, error);
		if (result < 0) {
			shard_free(shard);
			sweeper_unwatch(sweeper, TAKE(*out));
			return result;
		}
		add_shard(sweeper, watch, shard);
		if (watch->end < file->sites.count && clock_now() >= deadline_ns)
			return -EINPROGRESS;
	}
	return 0;
}

void sweeper_unwatch(struct sweeper *sweeper, struct watch *watch)
{
	LOCK_SCOPE(&sweeper->lock);

	for (size_t i = 0; i < watch->count; i++) {
		vec_foreach(listed, &sweeper->shards)
			if (*listed == watch->shards[i])
				*listed = sweeper->shards.items[--sweeper->shards.count];
		if (sweeper->current == watch->shards[i])
			sweeper->current_is_unwatched = true;
		else
			shard_free(watch->shards[i]);
	}
	free(watch);
}

void sweeper_shed(struct sweeper *sweeper, struct watch *watch)
{
	LOCK_SCOPE(&sweeper->lock);

	for (size_t i = 0; i < watch->count; i++)
		watch->shards[i]->is_inherited = true;
}

void sweeper_wait(struct sweeper *sweeper)
{
	pthread_mutex_lock(&sweeper->lock);
	while (sweeper->current_is_unwatched)
		pthread_cond_wait(&sweeper->let_go, &sweeper->lock);
	pthread_mutex_unlock(&sweeper->lock);
}

void sweeper_tidy(struct sweeper *sweeper)
{
	LOCK_SCOPE(&sweeper->lock);

	vec_foreach(shard, &sweeper->shards)
		sweeper->tidy_is_due |= *shard != sweeper->current && is_due(sweeper, *shard, true);
	if (sweeper->tidy_is_due)
		bell_ring(sweeper->bell);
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
