/* The analyses, reports and exports, on whatever the reader makes of an input: see trace_input.h.
 */
#include "analysis/hotspots.h"
#include "analysis/overview.h"
#include "base/alloc.h"
#include "ctl/views/explain.h"
#include "ctl/views/report.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/trace_input.h"

#define ROWS 20
#define SLOWEST 3

static void analyse(struct source *source, const struct profile_type *type)
{
	CLEANUP(overview_clear) struct overview overview = { 0 };
	CLEANUP(profile_freep) struct profile *profile = NULL;

	overview_build(source, &overview, NULL);
	if (!type || profile_build_or_warn(source, type, &profile, NULL) < 0)
		return;
	profile_drop_clone_suffixes(profile);
	free(hotspots_find(profile, HOTSPOT_LINE).items);
}

/* Each mode's section, with its contended locks or its leaks. */
static void report(struct source *source, bool as_json)
{
	const struct report_options options = { .top = ROWS, .fail_under = -1 };
	AUTO_JSON struct json_object *json = as_json ? json_object_new_object() : NULL;
	struct error error;

	report_all(source, &options, json, &error);
}

static void explain(struct source *source, bool as_json)
{
	CLEANUP(explanation_clear) struct explanation explanation = { 0 };
	struct error error;

	if (explanation_read(&explanation, source, NULL, SLOWEST, &error) < 0)
		return;
	vec_foreach(slow, &explanation.subjects.slowest) {
		AUTO_JSON struct json_object *json = json_object_new_object();

		if (as_json)
			explain_add_json(&explanation.graph, slow, json);
		else
			explain_print(&explanation.graph, slow);
	}
}

/* NOLINTNEXTLINE(readability-non-const-parameter) */
int LLVMFuzzerInitialize(UNUSED int *argc, UNUSED char ***argv)
{
	if (!freopen("/dev/null", "we", stdout))
		abort();
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_CLOSE int fd = trace_input_open(data, size);
	AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);
	CLEANUP(source_freep) struct source *source = NULL;
	struct export_modes modes;
	struct event_selection selection = {
		.from = { .anchor = size % 2 ? TIME_OPEN : TIME_AFTER_START, .ns = 1 }
	};

	if (source_open((const char *[]){ path }, 1, &selection, NULL, &source, NULL) < 0)
		return 0;
	modes = modes_for_export(source_modes(source));
	analyse(source, modes.profiles[0]);
	for (size_t i = 0; exporter_at(i); i++)
		if (modes.profiles[0] || !exporter_at(i)->needs_stacks)
			exporter_at(i)->write(source, &modes, stdout, NULL);
	report(source, size & 2);
	explain(source, size & 2);
	return 0;
}
