#include "probes/pattern_check.h"

#include "base/text.h"
#include "probes/probed_process.h"

/* Shows every file at hand to `findings`. */
static void look_around(const struct idmap *processes, struct no_match *findings)
{
	struct idmap seen = { 0 };

	idmap_foreach(entry, processes)
		probed_process_look_around(entry->pointer, findings, &seen);
	idmap_clear(&seen);
}

/* Whether a file that is not at hand now can still come. */
static bool may_match_later(const struct mode_host *host, const struct idmap *processes,
			    const struct no_match *findings)
{
	const struct pattern *pattern = &findings->pattern->pattern;
	uint32_t ways = HAZARD_LOADS | HAZARD_EXECS | HAZARD_SPAWNS | HAZARD_UNKNOWN;

	if (findings->pattern->matched || (pattern->object && findings->searched) ||
	    no_match_lacking_kind(pattern))
		return false;
	if (host->target->by_cgroup)
		return true;
	if (!pattern->object || findings->near_object)
		return false;
	idmap_foreach(entry, processes)
		if (probed_process_hazards(entry->pointer).found & ways)
			return true;
	return false;
}

/* Whether an earlier pattern names the same object, as those of a preset do. */
static bool repeats_object(const struct selection_pattern *patterns, size_t index)
{
	const char *object = patterns[index].pattern.object;

	for (size_t i = 0; object && i < index; i++)
		if (patterns[i].pattern.object && streq(patterns[i].pattern.object, object))
			return true;
	return false;
}

int pattern_check(const struct mode_host *host, struct selection *selection,
		  const struct idmap *processes, struct error *error)
{
	size_t count;
	const struct selection_pattern *wanted = selection_patterns(selection, &count);
	bool any_chosen = false;

	for (size_t i = 0; i < count; i++)
		any_chosen |= wanted[i].chose;
	for (size_t i = 0; i < count; i++) {
		CLEANUP(no_match_clear) struct no_match findings = { .pattern = &wanted[i] };
		struct error reason;

		/* One pattern may be excluded whole, as long as something is left. */
		if (wanted[i].chose || (wanted[i].matched && any_chosen) ||
		    (!host->options->functions.count && !processes->count &&
		     streq(wanted[i].pattern.text, "*")))
			continue;
		look_around(processes, &findings);
		no_match_explain(&findings, &reason);
		if (!may_match_later(host, processes, &findings))
			return error_set(error, ENOENT, "%s", reason.text);
		if (!repeats_object(wanted, i))
			notify(host->notifier, "%s; waiting for a file that matches", reason.text);
	}
	return 0;
}
