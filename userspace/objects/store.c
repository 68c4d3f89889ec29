#include "objects/store.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/thread.h"
#include "base/work_queue.h"

#include <malloc.h>

static const size_t loader_counts[LOAD_CLASS_COUNT] = {
	[LOAD_SYMBOLS] = 4,
	[LOAD_URGENT] = 16,
	[LOAD_LINES] = 4,
};

typedef VEC(struct stored_table *) table_list;

struct object_store {
	_Atomic unsigned int references;
	struct work_queue *loaders[LOAD_CLASS_COUNT];

	pthread_mutex_t lock;
	table_list tables;
	size_t bytes, budget;
	unsigned int captures;
	uint64_t joined;
};

struct object_store *object_store_new(uint64_t budget)
{
	struct object_store *store = xmalloc(sizeof(*store));

	*store = (struct object_store){ .references = 1,
					.lock = PTHREAD_MUTEX_INITIALIZER,
					.budget = budget };
	for (int i = 0; i < LOAD_CLASS_COUNT; i++)
		store->loaders[i] = work_queue_new("tracectl-load", loader_counts[i],
						   i == LOAD_URGENT ? WORK_PROMPT : 0);
	return store;
}

struct object_store *object_store_ref(struct object_store *store)
{
	store->references++;
	return store;
}

void object_store_unref(struct object_store *store)
{
	if (!store || --store->references)
		return;
	for (int i = 0; i < LOAD_CLASS_COUNT; i++)
		work_queue_free(store->loaders[i]);
	vec_free(&store->tables);
	free(store);
}

void object_store_set_budget(struct object_store *store, uint64_t budget)
{
	LOCK_SCOPE(&store->lock);

	store->budget = budget;
}

int object_store_run(struct object_store *store, enum load_class urgency,
		     void (*run)(void *context), void *context)
{
	return work_queue_add(store->loaders[urgency], run, context);
}

void object_store_resize_pool(struct object_store *store, enum load_class urgency, int change)
{
	work_queue_resize(store->loaders[urgency], change);
}

struct stored_table *object_store_hold(struct object_store *store, const struct table_key *key)
{
	LOCK_SCOPE(&store->lock);
	struct stored_table *table;

	vec_foreach(known, &store->tables) {
		if (memcmp(&(*known)->key, key, sizeof(*key)) == 0) {
			(*known)->holders++;
			return *known;
		}
	}
	table = xcalloc(1, sizeof(*table));
	memcpy(&table->key, key, sizeof(*key));
	pthread_mutex_init(&table->lock, NULL);
	table->holders = 1;
	vec_push(&store->tables, table);
	return table;
}

void object_store_release(struct object_store *store, struct stored_table *table)
{
	LOCK_SCOPE(&store->lock);

	if (!table)
		return;
	table->holders--;
	/* Nobody else can ask for a table that has an owner. */
	table->released_ns = table->key.owner || !table->loaded ? 0 : clock_now();
}

void object_store_measure(struct object_store *store, struct stored_table *table)
{
	size_t bytes = table->data ? table->key.part->memory(table->data) : 0;
	LOCK_SCOPE(&store->lock);

	store->bytes += bytes - table->bytes;
	table->bytes = bytes;
}

static void free_tables(void *context)
{
	table_list *tables = context;

	vec_foreach(table, tables) {
		if ((*table)->data)
			(*table)->key.part->free((*table)->data);
		vec_foreach(notice, &(*table)->notices)
			free(*notice);
		vec_free(&(*table)->notices);
		free(*table);
	}
	vec_free(tables);
	free(tables);
	malloc_trim(0);
}

static int least_recently_used_first(const void *a, const void *b)
{
	return COMPARE((*(struct stored_table *const *)a)->released_ns,
		       (*(struct stored_table *const *)b)->released_ns);
}

/* Removes the tables that are due to go. NULL if there are none. */
static table_list *take_unwanted(struct object_store *store, uint64_t now_ns)
{
	LOCK_SCOPE(&store->lock);
	table_list unwanted = { 0 };
	size_t kept = 0;

	if (store->bytes > store->budget)
		vec_sort(&store->tables, least_recently_used_first);
	vec_foreach(each, &store->tables) {
		struct stored_table *table = *each;
		bool has_room = store->bytes <= store->budget || now_ns < table->keep_until_ns;

		if (table->holders || (store->captures && has_room && table->released_ns &&
				       now_ns < table->released_ns + STORE_IDLE_NS)) {
			store->tables.items[kept++] = table;
			continue;
		}
		store->bytes -= table->bytes;
		vec_push(&unwanted, table);
	}
	store->tables.count = kept;
	return unwanted.count ? xmemdup(&unwanted, sizeof(unwanted)) : NULL;
}

void object_store_trim(struct object_store *store, uint64_t now_ns)
{
	table_list *unwanted = take_unwanted(store, now_ns);

	if (unwanted && object_store_run(store, LOAD_SYMBOLS, free_tables, unwanted) < 0)
		free_tables(unwanted);
}

uint64_t object_store_join(struct object_store *store)
{
	LOCK_SCOPE(&store->lock);

	store->captures++;
	return ++store->joined;
}

void object_store_leave(struct object_store *store)
{
	table_list *unwanted;

	pthread_mutex_lock(&store->lock);
	store->captures--;
	pthread_mutex_unlock(&store->lock);
	unwanted = take_unwanted(store, clock_now());
	if (unwanted)
		free_tables(unwanted);
}

size_t object_store_memory(struct object_store *store)
{
	LOCK_SCOPE(&store->lock);

	return store->bytes;
}
