/*
 * The tables that have been read from files, shared by all captures of a process, and the pool of
 * threads that read them.
 *
 * A table is found by a key that is made from open descriptors of the file and of its debug files.
 * A capture opens those with its client's rights, so it gets only a table that it could have made
 * itself. A table that nobody holds stays for a while, in case it is needed again. While all tables
 * together are over the budget, those that nobody holds go at once, the least recently used first.
 */
#pragma once

#include "base/vec.h"
#include "objects/file_part.h"

#include <pthread.h>

#define STORE_DEFAULT_BUDGET (UINT64_C(1) << 30)
#define STORE_IDLE_NS (45 * UINT64_C(1000000000))

/* Compared as bytes, so zero it with memset(). */
struct table_key {
	const struct file_part *part;
	uint64_t owner;	  /* of a table that is not shared; otherwise 0 */
	uint64_t capture; /* the only one that may have it, if `identity` lacks some of its files */
	uint64_t path_hash;
	struct binary_identity identity;
};

struct stored_table {
	struct table_key key;
	_Atomic bool stalled; /* its loader is stuck in a file system */

	/* Held to load it, and to use one that changes as it is used. */
	pthread_mutex_t lock;
	_Atomic bool loaded;
	void *data;
	VEC(char *) notices; /* from loading it, for each capture that takes it */

	_Atomic uint64_t keep_until_ns; /* the budget does not push it out before this */

	/* The store's own. */
	unsigned int holders;
	size_t bytes;
	uint64_t released_ns;
};

/* Counted, and for any thread. */
struct object_store;

struct object_store *object_store_new(uint64_t budget);
struct object_store *object_store_ref(struct object_store *store);
void object_store_unref(struct object_store *store);
void object_store_set_budget(struct object_store *store, uint64_t budget);

/* Has a loader call `run`. Fails only if no thread can be started. */
int object_store_run(struct object_store *store, enum load_class urgency,
		     void (*run)(void *context), void *context);

/* For a loader that waits for another one: +1 lets one more run meanwhile, and -1 ends that. */
void object_store_resize_pool(struct object_store *store, enum load_class urgency, int change);

/* Holds the table with that key, which is a new one that is not loaded if there was none. */
struct stored_table *object_store_hold(struct object_store *store, const struct table_key *key);
void object_store_release(struct object_store *store, struct stored_table *table);

/* With the table's lock, after loading or using it: counts its memory against the budget. */
void object_store_measure(struct object_store *store, struct stored_table *table);

/* Has a loader free the tables that are due to go. Each capture calls this now and then. */
void object_store_trim(struct object_store *store, uint64_t now_ns);

/* Captures count themselves in and out. When the last one leaves, all tables go. Joining gives a
 * number that no other capture has had. */
uint64_t object_store_join(struct object_store *store);
void object_store_leave(struct object_store *store);

/* Of all tables, in bytes. */
size_t object_store_memory(struct object_store *store);
