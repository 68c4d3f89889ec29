#include "probes/file_table.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "binary/code/checksum.h"

#include <signal.h>

/* Searching for strangers again may take one part in this many of the time. */
#define SEARCH_SHARE 50
/* Strangers are remembered for at least the first, and for the second while they last. */
#define MIN_STRANGER_NS (2 * NS_PER_SEC)
#define MAX_STRANGER_NS (60 * NS_PER_SEC)
/* So many hits by strangers that cannot be found show that there are some all the same. */
#define UNSEEN_STRANGER_HITS 1000

void tracked_file_describe(struct tracked_file *file)
{
	struct probed_file *probed = &file->probed;

	probed->path = xstrdup(mapped_file_path(probed->file));
	file->build_id = xstrdup(mapped_file_build_id(probed->file));
	file->identity = file_identity_of(mapped_file_fd(probed->file), probed->path);
	file->checksum = code_checksum(probed->code);
	file->symbols = xcalloc(probed->functions.count + 1, sizeof(*file->symbols));
	vec_foreach(function, &probed->functions) {
		struct symbol *copy = &file->symbols[function - probed->functions.items];

		*copy = *function->symbol;
		copy->name = copy->name ? xstrdup(copy->name) : NULL;
		function->symbol = copy;
	}
}

void tracked_file_free(struct tracked_file *file)
{
	if (!file)
		return;
	if (file->probed.data && file->context->ops->free_file)
		file->context->ops->free_file(file->context->mode, &file->probed);
	for (size_t i = 0; file->symbols && i < file->probed.functions.count; i++)
		free((char *)file->symbols[i].name);
	tracked_file_drop_lease(file);
	idmap_clear(&file->users);
	vec_free(&file->probed.functions);
	mapped_file_unref(file->probed.file);
	mapped_file_unref(file->named_by);
	mapped_file_unref(file->successor);
	free((char *)file->probed.path);
	free(file->build_id);
	free(file->symbols);
	free(file);
}

void file_table_clear(struct file_table *table)
{
	vec_foreach(file, &table->live)
		tracked_file_free(*file);
	vec_foreach(file, &table->released)
		tracked_file_free(*file);
	vec_free(&table->live);
	vec_free(&table->released);
	idmap_clear(&table->by_id);
}

/* The same code in the same inode, or in what may be that inode under an overlay. */
static bool is_alike(const struct tracked_file *a, const struct tracked_file *b)
{
	return (uint32_t)a->identity.inode == (uint32_t)b->identity.inode &&
	       a->checksum == b->checksum;
}

/* One file has several mapped files if it was linked, or its mode changed, between them. */
static bool is_same(const struct tracked_file *a, const struct tracked_file *b)
{
	return is_alike(a, b) && a->identity.device == b->identity.device &&
	       a->identity.inode == b->identity.inode;
}

static bool has_same_functions(const struct probed_file *a, const struct probed_file *b)
{
	if (!streq(a->path, b->path) || a->functions.count != b->functions.count)
		return false;
	for (size_t i = 0; i < a->functions.count; i++)
		if (a->functions.items[i].offset != b->functions.items[i].offset)
			return false;
	return true;
}

/* Gives the new file's code to its old entry, if it has one, and returns that. */
static struct tracked_file *revive(struct file_table *table, struct tracked_file *file)
{
	vec_foreach(entry, &table->released) {
		struct tracked_file *old = *entry;

		if (!old->is_released || old->is_refused || old->checksum != file->checksum ||
		    !streq(old->build_id, file->build_id) ||
		    !has_same_functions(&old->probed, &file->probed))
			continue;
		*entry = table->released.items[--table->released.count];
		old->probed.file = TAKE(file->probed.file);
		old->probed.code = file->probed.code;
		old->identity = file->identity;
		old->identity.path = old->probed.path;
		old->is_released = old->has_twin = old->was_written = false;
		old->lease_state = LEASE_NONE;
		old->lease_retry_ns = 0;
		tracked_file_free(file);
		return old;
	}
	return NULL;
}

struct handover {
	struct tracked_file *file;
	struct mapped_file *named_by;
};

static void hand_over(void *context)
{
	AUTO_FREE struct handover *handover = context;
	struct tracked_file *file = handover->file;

	mapped_file_unref(file->named_by);
	file->named_by = handover->named_by;
	if (!file->named_by)
		file->is_released = true;
}

/* Gives the sequencer the file's present mapped file, or takes it away. */
static void tell_sequencer(struct tracked_file *file)
{
	struct mapped_file *mapped = file->probed.file;
	struct handover handover = { file, mapped ? mapped_file_ref(mapped) : NULL };

	mode_post(file->context->host, hand_over, xmemdup(&handover, sizeof(handover)));
}

struct tracked_file *file_table_add(struct file_table *table, struct tracked_file *file,
				    int *result, struct error *error)
{
	const struct probe_context *context = table->context;
	uint32_t id = mapped_file_id(file->probed.file);
	struct tracked_file *old;

	vec_foreach(other, &table->live) {
		if (is_same(*other, file) && (*other)->lease_state != LEASE_STALE) {
			tracked_file_free(file);
			idmap_set_pointer(&table->by_id, id, *other);
			return *other;
		}
	}
	old = revive(table, file);
	file = old ?: file;
	tell_sequencer(file);
	if (!old)
		*result = context->ops->add_file(context->mode, &file->probed, error);
	else if (context->ops->reopen_file)
		context->ops->reopen_file(context->mode, &file->probed);
	vec_foreach(other, &table->live)
		if (is_alike(*other, file))
			file->has_twin = (*other)->has_twin = (*other)->is_due = true;
	file->unused_since_ns = clock_now();
	file->is_due = true;
	vec_push(&table->live, file);
	idmap_set_pointer(&table->by_id, id, file);
	if (*result == 0)
		return file;
	file->is_refused = true;
	file_table_release(table, file);
	return NULL;
}

void file_table_release(struct file_table *table, struct tracked_file *file)
{
	const struct probe_context *context = table->context;
	AUTO_VEC VEC(uint64_t) ids = { 0 };
	bool had_probes = file->wide;
	size_t kept = 0;

	tracked_file_unplace(file);
	if (had_probes || file->lease_state == LEASE_HELD)
		context->ops->wait_removed(context->mode);
	tracked_file_drop_lease(file);
	if (file->probed.data)
		context->ops->release_file(context->mode, &file->probed);
	mapped_file_unref(TAKE(file->successor));
	mapped_file_unref(TAKE(file->probed.file));
	file->probed.code = NULL;
	tell_sequencer(file);

	idmap_foreach(entry, &table->by_id)
		if (entry->pointer == file)
			vec_push(&ids, entry->key);
	vec_foreach(id, &ids)
		idmap_remove(&table->by_id, *id);
	vec_foreach(other, &table->live)
		if (*other != file)
			table->live.items[kept++] = *other;
	table->live.count = kept;
	vec_push(&table->released, file);
}

struct stranger_search {
	struct file_table *table;
	VEC(struct tracked_file *) files;
	VEC(struct strangers) found;
	uint64_t start_ns, hits;
};

static void search(void *context)
{
	struct stranger_search *job = context;

	strangers_find(job->table->targets_fd, job->found.items, job->found.count);
}

static void on_searched(void *context)
{
	AUTO_FREE struct stranger_search *job = context;
	struct file_table *table = job->table;
	uint64_t now_ns = clock_now();
	bool unseen = job->hits >= UNSEEN_STRANGER_HITS;

	for (size_t i = 0; i < job->files.count; i++)
		unseen &= !job->files.items[i]->wide || !job->found.items[i].count;
	for (size_t i = 0; i < job->files.count; i++) {
		struct tracked_file *file = job->files.items[i];

		file->strangers = job->found.items[i];
		/* They are in another pid namespace, or each is gone too soon. */
		if (unseen && file->wide)
			file->strangers.count = 1;
		file->strangers_ns = now_ns;
		file->knows_strangers = table->context->state != PROBING_OFF && file->probed.file;
		file->is_due = true;
	}
	table->is_searching = false;
	table->search_after_ns = now_ns + (now_ns - job->start_ns) * SEARCH_SHARE;
	mode_wake(table->context->host);
	vec_free(&job->files);
	vec_free(&job->found);
}

static bool strangers_may_have_left(const struct tracked_file *file, uint64_t now_ns)
{
	const struct strangers *strangers = &file->strangers;

	if (!strangers->count || file->wide || now_ns < file->strangers_ns + MIN_STRANGER_NS)
		return false;
	return now_ns >= file->strangers_ns + MAX_STRANGER_NS ||
	       (strangers->oldest && kill(strangers->oldest, 0) < 0 && errno == ESRCH);
}

void file_table_watch_strangers(struct file_table *table)
{
	struct stranger_search job = { .table = table, .start_ns = clock_now() };
	bool may_repeat = job.start_ns >= table->search_after_ns;

	if (table->is_searching)
		return;
	if (may_repeat) {
		job.hits = prober_stranger_hits(table->context->prober) - table->stranger_hits;
		table->stranger_hits += job.hits;
	}
	vec_foreach(entry, &table->live) {
		struct tracked_file *file = *entry;

		if (file->wide ? job.hits > 0
			       : (!file->knows_strangers ||
				  (may_repeat && strangers_may_have_left(file, job.start_ns))) &&
					 tracked_file_wants_wide(file)) {
			vec_push(&job.files, file);
			vec_push(&job.found, { .file = file->identity });
		}
	}
	table->is_searching = job.files.count > 0;
	if (table->is_searching)
		mode_offload(table->context->host, search, on_searched, xmemdup(&job, sizeof(job)));
}
