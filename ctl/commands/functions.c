/* tracectl functions: what can be probed, how, and why not. */
#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "binary/symbols/demangle.h"
#include "ctl/command.h"
#include "ctl/terminal/table.h"
#include "ctl/views/usdt_list.h"
#include "modes/calls/exit_rules.h"
#include "options/probe_kind.h"
#include "probes/file_parts.h"
#include "probes/no_match.h"
#include "probes/offline_scan.h"
#include "probes/prober.h"

#include <inttypes.h>

struct settings {
	uint64_t pid;
	flag_list excludes;
	bool json;
};

struct skip_count {
	const char *reason;
	size_t count;
};

struct listing {
	struct exit_rules rules;
	struct hazards hazards;
	struct json_object *json; /* an array; NULL for the table */
	struct table table;
	size_t count, skipped, emulated, brief;
	VEC(struct skip_count) skips;
	struct usdt_list usdt;
};

/* How trace mode would treat one function. */
struct verdict {
	const struct function_sites *sites;
	const char *skip;
	enum exit_method method;
	bool clean, brief;
};

static struct verdict judge(const struct listing *listing, struct code *code,
			    const struct chosen_function *function)
{
	struct verdict verdict = { .skip = function->skip };

	if (verdict.skip)
		return verdict;
	verdict.sites = code_sites(code, function->offset);
	verdict.skip = verdict.sites->skip;
	if (verdict.skip)
		return verdict;
	verdict.clean = code_is_clean(code, function->offset);
	verdict.brief = verdict.sites->flags & FUNCTION_STRAIGHT_LEAF;
	verdict.method =
		exit_method(&listing->rules, exit_trust(&listing->rules, listing->hazards.found),
			    verdict.sites->flags, verdict.clean);
	if (verdict.method == EXIT_BY_NOTHING)
		verdict.skip = EXIT_BY_NOTHING_REASON;
	return verdict;
}

/* As they are probed without --args and --stacks. */
static struct exit_sites own_exits(const struct function_sites *sites)
{
	return sites->early_exits.count ? sites->early_exits : sites->exits;
}

static size_t count_stepped_exits(const struct function_sites *sites)
{
	struct exit_sites exits = own_exits(sites);
	size_t count = 0;

	vec_foreach(site, &exits)
		count += !site->emulated && site->offset != sites->entry.offset;
	return count;
}

static void add_json(struct json_object *item, const struct chosen_function *function,
		     const struct verdict *verdict)
{
	const struct function_sites *sites = verdict->sites;
	struct json_object *exits;

	json_add_text(item, "symbol", function->symbol->name);
	json_add_number(item, "offset", function->offset);
	json_add_text(item, "skipped", verdict->skip);
	if (verdict->skip)
		return;
	json_add_number(item, "entry", sites->entry.offset);
	json_add_bool(item, "emulated", sites->entry.emulated);
	json_add_text(item, "exit",
		      verdict->method == EXIT_BY_SITES ? "own exits" : "return probe");
	exits = json_add_array(item, "exits");
	for (uint32_t i = 0; i < own_exits(sites).count; i++)
		json_add_number(exits, NULL, own_exits(sites).items[i].offset);
	json_add_number(item, "stepped_exits", count_stepped_exits(sites));
	json_add_bool(item, "clean", verdict->clean);
	json_add_bool(item, "straight_leaf", verdict->brief);
}

static void add_cells(struct table *table, const struct chosen_function *function,
		      const struct verdict *verdict)
{
	const struct function_sites *sites = verdict->sites;

	table_cell(table, "0x%" PRIx64, function->offset);
	if (verdict->skip) {
		table_cell(table, "-");
		table_cell(table, "-");
		table_cell(table, "skipped: %s", verdict->skip);
		table_style(table, STYLE_YELLOW);
		return;
	}
	table_cell(table, "+%" PRIu64 " %s", sites->entry.offset - function->offset,
		   sites->entry.emulated ? "emulated" : "stepped");
	if (verdict->method == EXIT_BY_SITES)
		table_cell(table, "%u own, %zu stepped", own_exits(sites).count,
			   count_stepped_exits(sites));
	else
		table_cell(table, "return probe");
	table_cell(table, "%s",
		   verdict->brief			    ? "straight-line leaf"
		   : function->symbol->flags & SYMBOL_IFUNC ? "IFUNC implementation"
							    : "");
	table_style(table, STYLE_DIM);
}

static void count_skip(struct listing *listing, const char *reason)
{
	listing->skipped++;
	vec_foreach(skip, &listing->skips) {
		if (streq(skip->reason, reason)) {
			skip->count++;
			return;
		}
	}
	vec_push(&listing->skips, (struct skip_count){ reason, 1 });
}

static void list_function(struct listing *listing, struct code *code, const char *object,
			  const struct chosen_function *function)
{
	const char *symbol = function->symbol->name;
	AUTO_FREE char *name = symbol ? demangle(symbol) ?: xstrdup(symbol)
				      : xasprintf("%s+0x%" PRIx64, object, function->offset);
	struct verdict verdict = judge(listing, code, function);

	listing->count++;
	if (verdict.skip)
		count_skip(listing, verdict.skip);
	listing->emulated += !verdict.skip && verdict.sites->entry.emulated;
	listing->brief += !verdict.skip && verdict.brief;
	if (listing->json) {
		struct json_object *item = json_add_object(listing->json, NULL);

		json_add_text(item, "name", name);
		json_add_text(item, "object", object);
		add_json(item, function, &verdict);
	} else {
		add_cells(&listing->table, function, &verdict);
		table_cell(&listing->table, "%s", object);
		table_cell(&listing->table, "%s", name);
	}
}

static int list_file(struct listing *listing, struct selection *selection, struct mapped_file *file,
		     bool is_executable, struct error *error)
{
	const char *path = mapped_file_path(file);
	AUTO_VEC chosen_list functions = { 0 };
	AUTO_VEC VEC(uint64_t) offsets = { 0 };
	struct code *code = NULL;
	int result =
		file_choose(file, is_executable, selection, MODE_CALLS, &code, &functions, error);

	vec_foreach(function, &functions)
		if (!function->usdt_site)
			vec_push(&offsets, function->offset);
	if (offsets.count)
		code_decode_ahead(code, offsets.items, offsets.count);
	vec_foreach(function, &functions) {
		if (function->usdt_site)
			usdt_list_add(
				&listing->usdt, path_base(path),
				&file_usdt_notes(file, NULL)->sites.items[function->usdt_site - 1]);
		else
			list_function(listing, code, path_base(path), function);
	}
	return result;
}

static int explain(const struct selection_pattern *pattern, const struct probed_process *process)
{
	CLEANUP(no_match_clear) struct no_match findings = { .pattern = pattern };
	struct error error;

	probed_process_look_around(process, &findings, NULL);
	no_match_explain(&findings, &error);
	return print_error("%s", error.text);
}

static void print_table(const struct listing *listing)
{
	AUTO_FREE char *reason = text_escape(listing->hazards.reason);

	if (listing->count)
		table_print(&listing->table, stdout);
	if (listing->count && listing->usdt.count)
		putchar('\n');
	table_print(&listing->usdt.table, stdout);
	if (!listing->count)
		return;
	fflush(stdout);
	fprintf(stderr, "\n%s listed, %s skipped; %s with an emulated entry.\n",
		count_text(listing->count).text, count_text(listing->skipped).text,
		count_text(listing->emulated).text);
	/* A narrow terminal cuts them short in the table. */
	vec_foreach(skip, &listing->skips)
		fprintf(stderr, "Skipped %s: %s.\n", count_text(skip->count).text, skip->reason);
	if (listing->brief)
		fprintf(stderr,
			"Wildcards leave out straight-line leaves (%s here), unless --threshold is "
			"0.\n",
			count_text(listing->brief).text);
	if (listing->hazards.found & HAZARDS_PRESENT)
		fprintf(stderr, "Return probes are restricted, because %s.\n", reason);
}

static int list_scan(struct offline_scan *scan, struct selection *selection, bool as_json)
{
	const struct probed_process *process = offline_scan_process(scan, selection);
	CLEANUP(file_list_clear) file_list files = probed_process_files_to_probe(process);
	AUTO_JSON struct json_object *json = as_json ? json_object_new_object() : NULL;
	struct listing listing = { .hazards = probed_process_hazards(process) };
	struct prober_support support = { 0 };
	int status = EXIT_SUCCESS;
	struct error error;
	size_t count;

	/* Without the privilege to find out, this shows what any kernel can do. */
	prober_check_host(&support, NULL);
	listing.rules = (struct exit_rules){ .return_probes = true, .guards = support.sessions };
	if (json) {
		json_add_text(json, "hazard",
			      *listing.hazards.reason ? listing.hazards.reason : NULL);
		listing.json = json_add_array(json, "functions");
		listing.usdt.json = json_add_array(json, "usdt");
	}
	table_column(&listing.table, "Offset", COLUMN_NUMBER);
	table_column(&listing.table, "Entry", COLUMN_FIXED);
	table_column(&listing.table, "Exit", COLUMN_FIXED);
	table_column(&listing.table, "Note", COLUMN_TEXT);
	table_column(&listing.table, "Object", COLUMN_TEXT);
	table_column(&listing.table, "Function", COLUMN_SYMBOL);
	vec_foreach(file, &files)
		if (list_file(&listing, selection, *file,
			      *file == probed_process_executable(process), &error) < 0)
			status = print_error("%s", error.text);

	if (!listing.count && !listing.usdt.count)
		status = status ?: explain(selection_patterns(selection, &count), process);
	else if (json)
		json_print(json, stdout);
	else
		print_table(&listing);
	table_clear(&listing.table);
	table_clear(&listing.usdt.table);
	vec_free(&listing.skips);
	return status;
}

static int list(void *parsed, const struct operands *operands)
{
	const struct settings *settings = parsed;
	size_t count = operands->count + operands->rest_count, first = settings->pid ? 0 : 1;
	CLEANUP(selection_freep) struct selection *selection = NULL;
	CLEANUP(offline_scan_freep) struct offline_scan *scan = NULL;
	string_list patterns = { .items = operands->words + first, .count = count - first };
	const string_list everything = { .items = (char *[]){ "*", USDT_PREFIX "*" }, .count = 2 };
	string_list excludes = { .items = (char **)settings->excludes.items,
				 .count = settings->excludes.count };
	struct error error;

	if (count < first)
		return usage_error("functions", "name a BINARY, or give --pid");
	if (count > first + 1)
		return usage_error(
			"functions",
			"give one PATTERN, and quote it so that the shell leaves it alone");
	if (!patterns.count)
		patterns = everything;
	if (probe_kind_of(patterns.items[0]) == PROBE_SYSCALL)
		return usage_error("functions",
				   "system calls are in no file; syscalls(2) lists them");
	if (settings->pid > INT32_MAX)
		return usage_error("functions", "%" PRIu64 " is no pid", settings->pid);
	if ((settings->pid ? offline_scan_pid(settings->pid, &warning_printer, &scan, &error)
			   : offline_scan_binary(operands->words[0], &warning_printer, &scan,
						 &error)) < 0)
		return print_error("%s", error.text);
	selection = selection_new(&patterns, &excludes, false);
	return list_scan(scan, selection, settings->json);
}

static const struct flag flags[] = {
	{ "pid", 'p', FLAG_NUMBER, offsetof(struct settings, pid), "PID",
	  .help = "The files that this process has mapped" },
	{ "exclude", 0, FLAG_LIST, offsetof(struct settings, excludes), "GLOB",
	  .help = "Leave these functions out; repeatable" },
	{ 0 },
};

static const struct flag_table table = { .flags = flags };

COMMAND(.name = "functions", .group = COMMANDS_HOST, .run = list,
	.settings = &(struct settings){ 0 }, .summary = "List what can be probed, how, and why not",
	.usage = "[OPTIONS] (--pid PID | BINARY) [PATTERN]",
	.description =
		"Lists the functions that --function PATTERN would choose, by default all of "
		"the executable's, and then the USDT probes with their arguments. Entry is where "
		"the probe goes, and whether the kernel "
		"emulates that instruction or must single-step it, which costs several times as "
		"much. Exit is a return probe, or probes on the function's own exits.",
	.flags = FLAGS({ &table, 0 }, { &json_flag, offsetof(struct settings, json) }),
	.examples = EXAMPLES({ "A program's own functions", "tracectl functions ./server" },
			     { "Its USDT probes", "tracectl functions ./server 'usdt:*'" },
			     { "Some of a library's, in a running process",
			       "tracectl functions --pid 812 'libsqlite3:sqlite3Btree*'" }));
