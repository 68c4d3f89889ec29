/* tracectl symbolize: names and source lines for a trace, from debug files that came later. */
#include "binary/symbols/symbolize.h"
#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "capture/output_file.h"
#include "ctl/command.h"
#include "ctl/input.h"
#include "ctl/terminal/table.h"

#include <fcntl.h>

struct settings {
	const char *output;
	flag_list dirs;
	bool json;
};

static const char *const outcomes[] = {
	[SYMBOLIZE_FOUND] = "found",
	[SYMBOLIZE_NOT_FOUND] = "not found",
	[SYMBOLIZE_NO_BUILD_ID] = "no build id",
};

static void print_json(const struct trace_reader *reader, const symbolize_report *report)
{
	AUTO_JSON struct json_object *json = json_object_new_object();
	struct json_object *objects = json_add_array(json, "objects");

	vec_foreach(result, report) {
		const struct trace_object *object = trace_object(reader, result->object);
		struct json_object *item = json_add_object(objects, NULL);

		json_add_text(item, "path", object->path);
		json_add_text(item, "build_id", object->build_id[0] ? object->build_id : NULL);
		json_add_bool(item, "found", result->outcome == SYMBOLIZE_FOUND);
		json_add_number(item, "named", result->named);
		json_add_number(item, "unnamed", result->unnamed);
		json_add_number(item, "lines", result->placed);
	}
	json_print(json, stdout);
}

static void print_table(const struct trace_reader *reader, const symbolize_report *report)
{
	AUTO_TABLE struct table table = { 0 };

	if (!report->count) {
		puts("The trace lacks no names or lines.");
		return;
	}
	table_number_columns(&table, "Named", "Unnamed", "Lines");
	table_column(&table, "Debug file", COLUMN_FIXED);
	table_column(&table, "Object", COLUMN_PATH);
	vec_foreach(result, report) {
		table_cell(&table, "%s", count_text(result->named).text);
		table_cell(&table, "%s", count_text(result->unnamed).text);
		table_cell(&table, "%s", count_text(result->placed).text);
		table_cell(&table, "%s", outcomes[result->outcome]);
		table_cell(&table, "%s", trace_object(reader, result->object)->path);
	}
	table_print(&table, stdout);
}

static void warn_of_missing(const struct trace_reader *reader, const symbolize_report *report)
{
	vec_foreach(result, report) {
		const struct trace_object *object = trace_object(reader, result->object);

		if (!result->unnamed || object->kind != TRACE_OBJECT_FILE)
			continue;
		if (result->outcome == SYMBOLIZE_NOT_FOUND)
			print_warning(
				"found no debug file for %s, build id %s; name its folder with "
				"--debug-dir, or set DEBUGINFOD_URLS",
				object->path, object->build_id);
		if (result->outcome == SYMBOLIZE_NO_BUILD_ID)
			print_warning("no debug file can be matched to %s; link it with --build-id",
				      object->path);
	}
}

static int write_trace(const struct settings *settings, struct trace_reader *reader,
		       struct debug_store *store, symbolize_report *report, struct error *error)
{
	const char *name = path_base(settings->output);
	AUTO_FREE char *folder = xstrndup(settings->output, name - settings->output);
	AUTO_CLOSE int dir = open(folder[0] ? folder : ".", O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct output_file file = { .dir = dir, .dir_path = folder, .name = name };
	char *draft;
	int r;

	if (dir < 0)
		return error_set(error, errno, "cannot write %s: %m; choose another file with -o",
				 settings->output);
	r = output_file_create(&file, &draft, error);
	if (r < 0)
		return r;
	r = symbolize(reader, store, &warning_printer, r, report, error);
	if (r == 0)
		return output_file_publish(&file, &draft, error);
	output_file_discard(&file, &draft);
	return output_file_blame(&file, r, error);
}

static int symbolize_file(void *parsed, const struct operands *operands)
{
	const struct settings *settings = parsed;
	CLEANUP(trace_reader_freep) struct trace_reader *reader = NULL;
	CLEANUP(debug_store_freep) struct debug_store *store = NULL;
	size_t count = operands->count + operands->rest_count;
	const char *path = count ? input_path(operands->words[0]) : DEFAULT_TRACE;
	AUTO_VEC symbolize_report report = { 0 };
	struct error error;

	if (count > 1)
		return usage_error("symbolize", "name one trace at a time");
	if (!settings->output || streq(settings->output, "-"))
		return usage_error("symbolize", "name a file for the new trace with -o");
	if (trace_reader_open(&path, 1, &warning_printer, &reader, &error) < 0 ||
	    debug_store_new(settings->dirs.items, settings->dirs.count, &warning_printer, &store,
			    &error) < 0 ||
	    write_trace(settings, reader, store, &report, &error) < 0)
		return print_error("%s", error.text);
	(settings->json ? print_json : print_table)(reader, &report);
	fflush(stdout);
	warn_of_missing(reader, &report);
	return EXIT_SUCCESS;
}

static const struct flag flags[] = {
	{ "output", 'o', FLAG_TEXT, offsetof(struct settings, output), "FILE",
	  .help = "The new trace. A file that is there is kept as FILE.old" },
	{ "debug-dir", 0, FLAG_LIST, offsetof(struct settings, dirs), "DIR",
	  .help = "Look under this folder for debug files and unstripped binaries; repeatable" },
	{ 0 },
};

static const struct flag_table table = { .flags = flags };

COMMAND(.name = "symbolize", .group = COMMANDS_READING, .run = symbolize_file,
	.settings = &(struct settings){ 0 },
	.summary = "Add names and source lines to a trace, from debug files",
	.usage = "[FILE] -o OUT [--debug-dir DIR]",
	.description =
		"Copies a trace, by default tracectl.trace, adding the function names, source "
		"lines and inline frames that it lacks. Events and counts stay as they are.\n"
		"Files are matched by build id, whatever they are called. They are sought under "
		"each --debug-dir, where the trace saw the binary, and in /usr/lib/debug. If "
		"DEBUGINFOD_URLS is set, its servers are asked for the rest.",
	.flags = FLAGS({ &table, 0 }, { &json_flag, offsetof(struct settings, json) }),
	.examples = EXAMPLES({ "Name a trace from production by the build's unstripped binaries",
			       "tracectl symbolize prod.trace -o named.trace --debug-dir build" },
			     { "Fetch the debug files of Debian's packages",
			       "DEBUGINFOD_URLS=https://debuginfod.debian.net tracectl symbolize "
			       "-o named.trace" }));
