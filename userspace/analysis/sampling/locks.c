/*
 * The thread that ends a wait for a lock is often only the previous waiter, which had it for a
 * moment. So a waker is credited only with the time since the wake-up before its own.
 */
#include "analysis/sampling/locks.h"

#include "analysis/identity.h"
#include "base/idmap.h"

struct finding {
	struct sites *sites;
	lock_list *locks;
	struct idmap by_key;
	struct intern user_keys;
	id_list user_places;
	struct idmap counted; /* by thread: of its unfinished wait, which will come again */
};

static void add_user(struct finding *finding, lock_user_list *users, uint64_t list_id,
		     struct lock_user user)
{
	const uint64_t key[] = { list_id, (uintptr_t)user.thread, user.site };
	uint32_t id = intern_add(&finding->user_keys, key, sizeof(key));

	if (id > finding->user_places.count) {
		vec_push(&finding->user_places, users->count);
		vec_push(users, { user.thread, user.site, 0 });
	}
	users->items[finding->user_places.items[id - 1]].ns += user.ns;
}

/* The code that calls the lock's functions. */
static uint32_t own_site(struct sites *sites, uint32_t stack)
{
	uint32_t id = site_of(sites, stack);
	const struct site *site = site_get(sites, id);

	return site->is_library && site->parent ? site->parent : id;
}

/* The part of the wait's samples that is in the selected time, and has not been counted. */
static uint64_t lost_time(struct finding *finding, const struct trace_event *event)
{
	const struct trace_wait *wait = &event->wait;
	uint64_t since_ns = event->time_ns - MIN(wait->duration_ns, event->time_ns);
	uint64_t woken_ns = event->time_ns - MIN(wait->runnable_ns, event->time_ns - since_ns);
	uint64_t key = thread_key(finding->sites->source->reader, event->thread);
	uint64_t start_ns = MAX(since_ns, idmap_get(&finding->counted, key)), end_ns = woken_ns;

	start_ns = MAX(start_ns, trace_reader_header(finding->sites->source->reader, 0)->start_ns);
	idmap_set(&finding->counted, key, wait->cause == WAIT_GOES_ON ? woken_ns : 0);
	if (since_ns == woken_ns || !source_clip(finding->sites->source, &start_ns, &end_ns))
		return 0;
	return (unsigned __int128)wait->sampled_ns * (end_ns - start_ns) / (woken_ns - since_ns);
}

static uint64_t lock_key(struct finding *finding, const struct trace_event *event, uint32_t roles)
{
	const struct trace_reader *reader = finding->sites->source->reader;
	const struct trace_wait *wait = &event->wait;

	if (roles & ROLE_NEEDS_GIL)
		return process_key(process_of(reader, event->thread));
	if (roles & ROLE_PARKS)
		return hash_u64(own_site(finding->sites, wait->stack) + 1) ^
		       futex_key(reader, event->thread, 0, wait->flags & WAIT_SHARED_FUTEX);
	return futex_key(reader, event->thread, wait->futex, wait->flags & WAIT_SHARED_FUTEX);
}

static void add_wait(struct finding *finding, const struct trace_event *event)
{
	const struct trace_reader *reader = finding->sites->source->reader;
	const struct trace_wait *wait = &event->wait;
	uint32_t roles = site_roles(finding->sites, wait->stack);
	uint64_t key = lock_key(finding, event, roles);
	uint64_t lost_ns = lost_time(finding, event), held_ns,
		 id = idmap_get(&finding->by_key, key);
	uint64_t blocked_ns = wait->duration_ns - MIN(wait->runnable_ns, wait->duration_ns);
	struct lock *lock;

	if (!lost_ns || !blocked_ns)
		return;
	if (!id) {
		vec_push(finding->locks, { .address = roles & ROLE_PARKS ? 0 : wait->futex,
					   .is_gil = roles & ROLE_NEEDS_GIL,
					   .thread = event->thread });
		id = finding->locks->count;
		idmap_set(&finding->by_key, key, id);
	}
	lock = &finding->locks->items[id - 1];
	lock->lost_ns += lost_ns;
	add_user(finding, &lock->waiters, 2 * id,
		 (struct lock_user){ trace_thread(reader, event->thread)->name,
				     own_site(finding->sites, wait->stack), lost_ns });
	if (wait->cause != WAIT_FUTEX)
		return;
	held_ns = (unsigned __int128)lost_ns * (blocked_ns - MIN(wait->queued_ns, blocked_ns)) /
		  blocked_ns;
	lock->held_ns += held_ns;
	add_user(finding, &lock->holders, 2 * id + 1,
		 (struct lock_user){ wait->waker ? trace_thread(reader, wait->waker)->name : NULL,
				     own_site(finding->sites, wait->waker_stack), held_ns });
}

static int compare_users(const void *left, const void *right)
{
	const struct lock_user *a = left, *b = right;

	return COMPARE(b->ns, a->ns) ?: COMPARE(a->site, b->site);
}

static int compare_locks(const void *left, const void *right)
{
	const struct lock *a = left, *b = right;

	return COMPARE(b->lost_ns, a->lost_ns) ?: COMPARE(a->address, b->address);
}

int locks_find(struct sites *sites, lock_list *locks, struct error *error)
{
	struct finding finding = { .sites = sites, .locks = locks };
	struct trace_event event;
	int r;

	source_begin(sites->source, MODE_BIT(MODE_SAMPLING));
	while ((r = source_next(sites->source, &event, error)) > 0)
		if (event.kind == TRACE_WAIT && event.wait.sampled_ns &&
		    site_roles(sites, event.wait.stack) & ROLE_LOCKS)
			add_wait(&finding, &event);
	vec_foreach(lock, locks) {
		vec_sort(&lock->waiters, compare_users);
		vec_sort(&lock->holders, compare_users);
	}
	vec_sort(locks, compare_locks);
	idmap_clear(&finding.by_key);
	idmap_clear(&finding.counted);
	intern_clear(&finding.user_keys);
	vec_free(&finding.user_places);
	return r;
}

void locks_clear(lock_list *locks)
{
	vec_foreach(lock, locks) {
		vec_free(&lock->waiters);
		vec_free(&lock->holders);
	}
	vec_free(locks);
}
