#include "modes/memory/ledger.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "modes/memory/go_heap.h"
#include "modes/memory/heap.h"
#include "modes/memory/pages.h"
#include "modes/memory/survey.h"

/* An account is checked and written at an eighth of its age, within these. */
#define SHORTEST_PERIOD_NS (50 * NS_PER_MS)
#define PERIOD_NS NS_PER_SEC
#define SPARSE_PERIOD_NS (5 * NS_PER_SEC)
/* How long a snapshot or a file's end waits for the last checks. */
#define CHECK_PATIENCE_NS (500 * NS_PER_MS)
/* After its end an account still waits for the last of its progress. */
#define SETTLING_NS (500 * NS_PER_MS)
/* Changes wait for the next tick, but there is none during a pause. */
#define CHANGES_AT_ONCE 1024
#define NOTICES_MAX 32

void ledger_init(struct ledger *ledger, const struct mode_host *host)
{
	*ledger = (struct ledger){ .host = host,
				   .blocks_table = -1,
				   .start_ns = clock_now(),
				   .lock = PTHREAD_MUTEX_INITIALIZER,
				   .reader = { .host = host, .thread_name = "tracectl-memory" } };
}

static void free_account(struct account *account)
{
	heap_free(account);
	go_heap_free(account);
	pages_free(account);
	account_free(account);
}

void ledger_clear(struct ledger *ledger)
{
	reader_clear(&ledger->reader);
	vec_foreach(account, &ledger->accounts)
		free_account(*account);
	vec_foreach(change, &ledger->changes)
		target_change_release(change);
	vec_free(&ledger->accounts);
	vec_free(&ledger->changes);
	idmap_clear(&ledger->newest);
	intern_clear(&ledger->notices);
}

/* Opening and closing */

static struct account *newest_of(const struct ledger *ledger, const struct process *process)
{
	return idmap_get_pointer(&ledger->newest, process->serial);
}

static struct account *open_account(struct ledger *ledger, struct process *process,
				    uint64_t time_ns)
{
	struct account *account;

	ledger->last_id = MAX(ledger->last_id + 1, clock_now());
	account = account_new(ledger->host, process, ledger->last_id, time_ns);
	account->epoch = ledger->epoch;
	account->follows_exec = newest_of(ledger, process);
	vec_push(&ledger->accounts, account);
	idmap_set_pointer(&ledger->newest, process->serial, account);
	return account;
}

static void end_account(struct account *account, uint64_t time_ns)
{
	if (account->end_ns)
		return;
	account_advance(account, time_ns);
	account->end_ns = MAX(time_ns, account->start_ns);
	account->flags |= TRACE_ACCOUNT_ENDED;
	account->due_ns = 0;
}

static void take_changes(struct ledger *ledger, uint64_t until_ns)
{
	LOCK_SCOPE(&ledger->lock);
	size_t kept = 0;

	vec_foreach(change, &ledger->changes) {
		struct account *account = newest_of(ledger, change->process);

		if (change->time_ns > until_ns) {
			ledger->changes.items[kept++] = *change;
			continue;
		}
		if (change->kind == CHANGE_PROCESS && !account)
			open_account(ledger, change->process, change->time_ns);
		else if (change->kind == CHANGE_EXIT && account)
			end_account(account, change->time_ns);
		target_change_release(change);
	}
	ledger->changes.count = kept;
}

static void take_all_changes(void *ledger)
{
	take_changes(ledger, UINT64_MAX);
}

void ledger_changed(struct ledger *ledger, const struct target_change *change)
{
	LOCK_SCOPE(&ledger->lock);

	if (change->kind == CHANGE_MAP && ledger->points && change->mapping)
		survey_foresee(change->mapping->file);
	if (change->kind != CHANGE_EXIT &&
	    (change->kind != CHANGE_PROCESS || ledger->host->options->heap == HEAP_OFF))
		return;
	vec_push(&ledger->changes, target_change_copy(change));
	if (ledger->changes.count % CHANGES_AT_ONCE == 0)
		mode_post(ledger->host, take_all_changes, ledger);
}

/* Events */

/* Notes what the process has mapped. False if that is now another program. */
static bool look_at_space(struct account *account, uint64_t time_ns)
{
	const struct address_space *space =
		pipeline_space(account->host->pipeline, account->process);
	bool is_other;

	if (!space || space == account->space)
		return true;
	is_other = account->space && account->space->executable &&
		   account->space->executable != space->executable;
	if (is_other && account->last_event_ns <= account->space_ns)
		return false;
	if (is_other)
		go_heap_free(account);
	address_space_unref(account->space);
	account->space = address_space_ref((struct address_space *)space);
	account->space_ns = time_ns;
	account->is_surveyed = false;
	return true;
}

/* Only an event that adds memory `opens` an account. */
static struct account *account_of(struct ledger *ledger, const struct event_memory *event,
				  bool opens)
{
	const struct event_header *header = &event->header;
	struct pipeline *pipeline = ledger->host->pipeline;
	struct process *process = pipeline_process(pipeline, header->tid, header->time_ns);
	struct account *account = process ? newest_of(ledger, process) : NULL;

	if (!process || pipeline_before_command(pipeline))
		return NULL;
	if (account && account->life && account->life != event->life) {
		end_account(account, header->time_ns);
		account = NULL;
	}
	if (!account && !opens)
		return NULL;
	account = account ?: open_account(ledger, process, header->time_ns);
	account->last_event_ns = header->time_ns;
	if (!account->life) {
		account_name(account, header->tid, header->time_ns);
		account->due_ns = 0;
	}
	account->life = event->life;
	/* For a process that is gone by the next tick. */
	if (ledger->points && header->kind == MEMORY_TOUCHED && !account->due_ns)
		look_at_space(account, header->time_ns);
	account_advance(account, header->time_ns);
	return account;
}

static void on_killed(struct ledger *ledger, struct account *account, uint64_t time_ns)
{
	const struct mode_host *host = ledger->host;
	AUTO_FREE char *cause =
		xasprintf("pid %d was killed for lack of memory", account->process->pid);

	account->flags |= TRACE_ACCOUNT_KILLED;
	end_account(account, time_ns);
	if (host->options->trigger.oom)
		host->trigger(host->context, cause);
	else
		notify(host->notifier, "%s", cause);
}

static void decode_fault(struct ledger *ledger, struct account *account,
			 const struct event_fault *event, size_t size)
{
	const struct event_header *header = &event->memory.header;

	if (!account->resident_bytes)
		account->initial_resident_bytes = event->resident;
	account->resident_bytes = MAX(event->resident, 1);
	if (header->kind == MEMORY_TOUCHED)
		pages_touch(account, event, size, &ledger->extents);
	else if (header->kind == MEMORY_REWRITTEN)
		pages_rewrite(account, event);
	else
		on_killed(ledger, account, header->time_ns);
}

void ledger_decode(struct ledger *ledger, const struct event_header *event, size_t size)
{
	uint8_t kind = event->kind;
	size_t needed = kind < MEMORY_TOUCHED	 ? sizeof(struct event_block)
			: kind < MEMORY_RELEASED ? sizeof(struct event_fault)
						 : sizeof(struct event_range);
	bool opens = kind == MEMORY_ALLOCATED || kind == MEMORY_TOUCHED || kind == MEMORY_KILLED;
	struct account *account =
		size >= needed ? account_of(ledger, (const struct event_memory *)event, opens)
			       : NULL;

	if (!account || account->flags & TRACE_ACCOUNT_KILLED)
		return;
	if (kind < MEMORY_TOUCHED)
		heap_decode(account, (const struct event_block *)event, size, ledger->watch);
	else if (kind < MEMORY_RELEASED)
		decode_fault(ledger, account, (const struct event_fault *)event, size);
	else
		pages_change(account, (const struct event_range *)event);
}

/* What the control thread tells of the probes */

struct posted {
	struct ledger *ledger;
	struct watch_mark mark;
	struct process *process;
};

static void apply_mark(void *context)
{
	AUTO_FREE struct posted *posted = context;
	struct ledger *ledger = posted->ledger;
	struct watch_mark *mark = &posted->mark;

	take_changes(ledger, mark->time_ns);
	vec_foreach(each, &mark->processes) {
		struct account *account = newest_of(ledger, each->process);

		if (account && !account->is_settled)
			heap_add_progress(account, ledger->watch, each);
		process_unref(each->process);
	}
	vec_free(&mark->processes);
	if (mark->watch == ledger->watch && !mark->points_changed)
		return;
	vec_foreach(each, &ledger->accounts) {
		struct account *account = *each;

		/* One that has ended keeps its blocks as they were, but its last sample ends too.
		 */
		if (account->end_ns && ledger->watch != WATCH_SAMPLE)
			continue;
		heap_mark(account, ledger->watch, mark);
		if (mark->watch == WATCH_FREES && !account->end_ns)
			heap_propose_points(account, ledger->points);
		/* For their content, before it can be another block's. */
		if (mark->watch == WATCH_NOTHING && !account->end_ns)
			heap_check(account, &ledger->reader, ledger->blocks_table, mark->time_ns,
				   false);
	}
	ledger->watch = mark->watch;
}

void ledger_post_mark(void *ledger, struct watch_mark *mark)
{
	struct posted posted = { .ledger = ledger, .mark = *mark };

	mode_post(posted.ledger->host, apply_mark, xmemdup(&posted, sizeof(posted)));
}

static void apply_interruption(void *context)
{
	AUTO_FREE struct posted *posted = context;

	vec_foreach(account, &posted->ledger->accounts)
		if (!(*account)->end_ns &&
		    (!posted->process || (*account)->process == posted->process))
			heap_lose_sight(*account);
	if (posted->process)
		process_unref(posted->process);
}

void ledger_post_interruption(void *ledger, struct process *process)
{
	struct posted posted = { ledger, .process = process ? process_ref(process) : NULL };

	mode_post(posted.ledger->host, apply_interruption, xmemdup(&posted, sizeof(posted)));
}

/* From time to time */

static void survey(struct ledger *ledger, struct account *account)
{
	bool was_running = account->process->start_ns < ledger->start_ns &&
			   !account->follows_exec && !ledger->host->target->command_path;

	if (account->space && !account->is_surveyed && ledger->host->options->heap != HEAP_OFF)
		account->is_surveyed = survey_program(account, ledger->points, was_running);
}

static void check(struct ledger *ledger, struct account *account, uint64_t now_ns, bool all)
{
	if (!account->end_ns && !pipeline_before_command(ledger->host->pipeline)) {
		if (look_at_space(account, now_ns)) {
			account_name(account, account->process->pid, now_ns);
		} else {
			end_account(account, now_ns);
			open_account(ledger, account->process, now_ns);
		}
	}
	survey(ledger, account);
	if (account->end_ns)
		return;
	pages_check(account, &ledger->reader, now_ns, all);
	heap_check(account, &ledger->reader, ledger->blocks_table, now_ns, all);
	go_heap_check(account, &ledger->reader, now_ns, all);
}

static void write_account(struct ledger *ledger, struct account *account, uint64_t now_ns,
			  enum trace_keep keep)
{
	size_t told = intern_count(&ledger->notices);

	if (account->no_heap && told < NOTICES_MAX && !ledger->host->target->all &&
	    intern_string(&ledger->notices, account->no_heap) > told)
		notify(ledger->host->notifier, "pid %d gets resident growth alone: %s",
		       account->process->pid, account->no_heap);
	account_advance(account, now_ns);
	heap_estimate(account, now_ns);
	account_write(account, now_ns, keep);
}

static void visit(struct ledger *ledger, struct account *account, uint64_t now_ns)
{
	uint64_t longest_ns = ledger->points ? PERIOD_NS : SPARSE_PERIOD_NS;
	uint64_t age_ns = now_ns - MIN(account->start_ns, now_ns);

	account->due_ns = now_ns + MIN(MAX(age_ns / 8, SHORTEST_PERIOD_NS), longest_ns);
	check(ledger, account, now_ns, false);
	write_account(ledger, account, now_ns, TRACE_QUEUED);
	if (!account->end_ns || now_ns < account->end_ns + SETTLING_NS)
		return;
	account->is_settled = true;
	heap_retire(account, &ledger->reader, ledger->blocks_table);
	go_heap_free(account);
	pages_free(account);
}

/* An account that has ended is in the snapshots for some seconds more. */
static bool is_forgotten(const struct ledger *ledger, const struct account *account)
{
	return account->is_settled && !account->checks &&
	       (newest_of(ledger, account->process) != account ||
		!pipeline_remembers(ledger->host->pipeline, account->process->serial));
}

void ledger_tick(struct ledger *ledger, uint64_t now_ns)
{
	size_t kept = 0;

	take_changes(ledger, now_ns);
	reader_finish(&ledger->reader, now_ns);
	/* A visit may add one. */
	for (size_t i = 0; i < ledger->accounts.count; i++) {
		struct account *account = ledger->accounts.items[i];

		if (now_ns >= account->due_ns && !account->is_settled)
			visit(ledger, account, now_ns);
	}
	vec_foreach(each, &ledger->accounts) {
		struct account *account = *each;

		if (!is_forgotten(ledger, account)) {
			ledger->accounts.items[kept++] = account;
			continue;
		}
		if (newest_of(ledger, account->process) == account)
			idmap_remove(&ledger->newest, account->process->serial);
		free_account(account);
	}
	ledger->accounts.count = kept;
}

void ledger_summarize(struct ledger *ledger, enum mode_summary why, uint64_t now_ns)
{
	take_changes(ledger, now_ns);
	for (size_t i = 0; i < ledger->accounts.count; i++)
		check(ledger, ledger->accounts.items[i], now_ns, why != SUMMARY_ROTATE);
	/* A rotation has to be on time, and the next file will have what is still being read. */
	if (why != SUMMARY_ROTATE)
		reader_hurry(&ledger->reader, now_ns, clock_now() + CHECK_PATIENCE_NS);
	ledger->epoch += why == SUMMARY_ROTATE;
	vec_foreach(each, &ledger->accounts) {
		struct account *account = *each;

		/* It has ended in an earlier file. */
		if (account->end_ns && account->end_ns < ledger->rotated_ns)
			continue;
		write_account(ledger, account, now_ns, TRACE_SUMMARY);
		if (why == SUMMARY_ROTATE && !account->end_ns) {
			account_rotate(account);
			heap_rotate(account);
		}
	}
	if (why == SUMMARY_ROTATE)
		ledger->rotated_ns = now_ns;
}
