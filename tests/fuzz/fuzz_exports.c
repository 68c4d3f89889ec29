/* The analyses and exports, on whatever the reader makes of an input: see trace_input.h. */
#include "analysis/hotspots.h"
#include "analysis/overview.h"
#include "base/alloc.h"
#include "ctl/modes/mode.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/trace_input.h"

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

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_CLOSE int fd = trace_input_open(data, size);
	AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);
	CLEANUP(fclosep) FILE *nowhere = fopen("/dev/null", "we");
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
			exporter_at(i)->write(source, &modes, nowhere, NULL);
	return 0;
}
