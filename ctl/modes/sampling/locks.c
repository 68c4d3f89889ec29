#include "ctl/modes/sampling/locks.h"

#include "analysis/identity.h"
#include "analysis/sampling/locks.h"
#include "ctl/views/report.h"
#include "ctl/views/site_text.h"

#include <inttypes.h>

#define LOCK_ROWS 5
#define USER_ROWS 3
#define LEAST_PERCENT 1.0

static struct json_object *add_user(struct json_object *list, const struct sites *sites,
				    const struct lock_user *user)
{
	struct json_object *json = json_add_object(list, NULL);

	json_add_text(json, "thread", user->thread);
	site_add_json(json_add_array(json, "stack"), sites, user->site);
	return json;
}

static void add_lock(struct json_object *json, const struct sites *sites, const struct lock *lock)
{
	struct json_object *list;

	json_add_number(json, "pid", process_of(sites->source->reader, lock->thread)->pid);
	json_add(json, "address", lock->address ? json_object_new_uint64(lock->address) : NULL);
	json_add_bool(json, "gil", lock->is_gil);
	json_add_number(json, "lost_ns", lock->lost_ns);
	list = json_add_array(json, "waiters");
	vec_foreach(user, &lock->waiters)
		json_add_number(add_user(list, sites, user), "lost_ns", user->ns);
	list = json_add_array(json, "holders");
	vec_foreach(user, &lock->holders)
		json_add_real(add_user(list, sites, user), "percent",
			      percent(user->ns, lock->held_ns));
}

static void add_user_rows(struct table *table, const struct sites *sites, const char *role,
			  const lock_user_list *users, uint64_t all_ns)
{
	for (size_t i = 0; i < MIN(users->count, USER_ROWS); i++) {
		const struct lock_user *user = &users->items[i];
		AUTO_FREE char *site = site_text(sites, user->site, 0);

		if (i && percent(user->ns, all_ns) < LEAST_PERCENT)
			break;
		table_cell(table, "%s", "");
		table_cell(table, "  %s", i ? "" : role);
		table_cell(table, "%.1f%%", percent(user->ns, all_ns));
		table_cell(table, "%s", user->thread ?: "(not traced)");
		table_cell(table, "%s", *site ? site : "(no stack)");
	}
}

static void add_lock_rows(struct table *table, const struct sites *sites, const struct lock *lock)
{
	const struct trace_process *process = process_of(sites->source->reader, lock->thread);

	table_cell(table, "%s", duration_text(lock->lost_ns).text);
	table_style(table, STYLE_BOLD);
	if (lock->is_gil || !lock->address)
		table_cell(table, "%s", lock->is_gil ? "the GIL" : "(by place)");
	else
		table_cell(table, "0x%" PRIx64, lock->address);
	table_cell(table, "%s", "");
	table_cell(table, "%s (pid %u)", process->name, process->pid);
	table_cell(table, "%s", lock->holders.count ? "" : "(no wait ended with a release)");
	add_user_rows(table, sites, "waited for", &lock->waiters, lock->lost_ns);
	add_user_rows(table, sites, "held by", &lock->holders, lock->held_ns);
}

int report_locks(struct source *source, const struct report_options *options,
		 struct json_object *json, struct error *error)
{
	CLEANUP(sites_clear) struct sites sites = { .source = source };
	CLEANUP(locks_clear) lock_list locks = { 0 };
	struct json_object *list = json ? json_add_array(json, "locks") : NULL;
	uint64_t top = json ? options->top : MIN(options->top, LOCK_ROWS);
	AUTO_TABLE struct table table = { 0 };
	bool counts_stacks = source->counts_stacks;
	int r;

	source->counts_stacks = false;
	r = locks_find(&sites, &locks, error);
	source->counts_stacks = counts_stacks;
	table_column(&table, "Lost", COLUMN_NUMBER);
	table_column(&table, "Lock", COLUMN_FIXED);
	table_column(&table, "Share", COLUMN_NUMBER);
	table_column(&table, "Who", COLUMN_TEXT);
	table_column(&table, "Where", COLUMN_SYMBOL);
	for (size_t i = 0; i < MIN(locks.count, top); i++) {
		if (json)
			add_lock(json_add_object(list, NULL), &sites, &locks.items[i]);
		else
			add_lock_rows(&table, &sites, &locks.items[i]);
	}
	report_table("Contended locks", &table);
	if (!json && locks.count > top)
		printf("... and %s more locks; --json lists all\n",
		       count_text(locks.count - top).text);
	return r;
}
