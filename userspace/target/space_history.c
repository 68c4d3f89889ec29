#include "target/space_history.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/idmap.h"
#include "base/thread.h"

/* A process is reported gone while it still has its memory, and may be sampled for a while yet. */
#define KEEP_ENDED_NS (200 * NS_PER_MS)

struct pid_spans {
	pid_t pid;
	VEC(struct space_span) spans; /* oldest first; never empty */
	uint64_t end_ns;	      /* of the last span's process, or 0 */
	bool is_listed;
};

struct space_history {
	struct file_cache *files;
	pthread_mutex_t lock;
	struct idmap by_pid;
	VEC(struct pid_spans *) changed; /* those that have something to drop, sooner or later */
};

void space_span_release(struct space_span *span)
{
	process_unref(span->process);
	address_space_unref(span->space);
	jit_file_unref(span->jit);
	*span = (struct space_span){ 0 };
}

struct space_history *space_history_new(struct file_cache *files)
{
	struct space_history *history = xmalloc(sizeof(*history));

	*history = (struct space_history){ .files = files, .lock = PTHREAD_MUTEX_INITIALIZER };
	return history;
}

static void pid_spans_free(struct pid_spans *known)
{
	vec_foreach(span, &known->spans)
		space_span_release(span);
	vec_free(&known->spans);
	free(known);
}

void space_history_free(struct space_history *history)
{
	if (!history)
		return;
	idmap_foreach(entry, &history->by_pid)
		pid_spans_free(entry->pointer);
	idmap_clear(&history->by_pid);
	vec_free(&history->changed);
	free(history);
}

static void add_span(struct space_history *history, struct pid_spans *known,
		     const struct target_change *change)
{
	struct space_span *last = known->spans.count ? &vec_last(&known->spans) : NULL;
	struct space_span span = { .until_ns = UINT64_MAX };
	bool is_exec = change->kind == CHANGE_EXEC;

	if (last && last->process == change->process && last->space == change->space)
		return;
	if (last)
		last->until_ns = span.from_ns = MAX(change->time_ns, last->from_ns);
	span.process = process_ref(change->process);
	span.space = address_space_ref(change->space);
	if (last && last->process == change->process && !is_exec)
		span.jit = jit_file_ref(last->jit);
	else
		span.jit = jit_file_new(history->files, change->process,
					is_exec ? change->time_ns : change->process->start_ns);
	vec_push(&known->spans, span);
}

void space_history_apply(struct space_history *history, const struct target_change *change)
{
	LOCK_SCOPE(&history->lock);
	struct pid_spans *known = idmap_get_pointer(&history->by_pid, change->process->pid);

	if (!known) {
		known = xcalloc(1, sizeof(*known));
		known->pid = change->process->pid;
		idmap_set_pointer(&history->by_pid, known->pid, known);
	}
	add_span(history, known, change);
	if (change->jit_home)
		jit_file_set_home(vec_last(&known->spans).jit, change->jit_home);
	known->end_ns = change->kind == CHANGE_EXIT ? change->time_ns : 0;
	if (!known->is_listed)
		vec_push(&history->changed, known);
	known->is_listed = true;
}

bool space_history_find(struct space_history *history, pid_t pid, uint64_t time_ns,
			struct space_span *span)
{
	LOCK_SCOPE(&history->lock);
	const struct pid_spans *known = idmap_get_pointer(&history->by_pid, pid);
	size_t i = known ? known->spans.count - 1 : 0;

	*span = (struct space_span){ 0 };
	if (!known || (known->end_ns && time_ns == UINT64_MAX))
		return false;
	while (i && time_ns < known->spans.items[i].from_ns)
		i--;
	*span = known->spans.items[i];
	process_ref(span->process);
	address_space_ref(span->space);
	jit_file_ref(span->jit);
	return true;
}

void space_history_expire(struct space_history *history, uint64_t time_ns)
{
	LOCK_SCOPE(&history->lock);
	size_t kept = 0;

	vec_foreach(each, &history->changed) {
		struct pid_spans *known = *each;
		size_t over = 0;

		while (over + 1 < known->spans.count && known->spans.items[over].until_ns < time_ns)
			space_span_release(&known->spans.items[over++]);
		vec_drop_first(&known->spans, over);
		if (known->end_ns && known->end_ns + KEEP_ENDED_NS < time_ns) {
			idmap_remove(&history->by_pid, known->pid);
			pid_spans_free(known);
		} else if (known->end_ns || known->spans.count > 1) {
			history->changed.items[kept++] = known;
		} else {
			known->is_listed = false;
		}
	}
	history->changed.count = kept;
}
