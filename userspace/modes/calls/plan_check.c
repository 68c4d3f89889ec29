#include "modes/calls/plan_check.h"

#include "base/units.h"

int plan_check_refuse(const struct plan_check *check, const struct capture_options *options,
		      bool awaits_files, struct error *error)
{
	const struct plan_findings *findings = &check->findings;

	for (size_t i = 0; i < options->values.count; i++) {
		const struct value_option *option = &options->values.items[i];
		const struct value_findings *found = &findings->values[i];

		/* One that is for all probes may be meant for those that are to come. */
		if (found->fits || (awaits_files && (!found->misfits || !option->glob)))
			continue;
		if (found->misfits)
			return error_set(error, EINVAL, "--arg '%.100s' does not fit %s",
					 option->text, found->first_misfit);
		if (option->glob)
			return error_set(
				error, EINVAL,
				"--arg '%.100s': '%.100s' matches none of the chosen probes; "
				"choose it with --function too",
				option->text, option->glob);
	}
	for (size_t i = 0; i < options->spans.count && !awaits_files; i++) {
		const struct span_option *span = &options->spans.items[i];

		if (!(findings->starts & findings->ends & 1u << i))
			return error_set(
				error, EINVAL,
				"--span %s: '%.100s' is skipped, excluded, or chosen under "
				"another of its names; `tracectl functions` shows which",
				span->name, findings->starts & 1u << i ? span->end : span->start);
	}
	return 0;
}

void plan_check_warn(struct plan_check *check, const struct capture_options *options,
		     const struct notifier *notifier)
{
	const struct plan_findings *findings = &check->findings;
	uint32_t half_keyed =
		findings->starts & findings->ends & (findings->keyed_starts ^ findings->keyed_ends);

	for (size_t i = 0; i < options->values.count; i++) {
		const struct value_findings *found = &findings->values[i];

		if (!found->misfits || check->told_values & 1u << i)
			continue;
		check->told_values |= 1u << i;
		notify(notifier, "--arg '%.100s' is not read at %s of %s probes, such as %s",
		       options->values.items[i].text, count_text(found->misfits).text,
		       count_text(found->misfits + found->fits).text, found->first_misfit);
	}
	for (size_t i = 0; i < options->spans.count; i++)
		if (half_keyed & ~check->told_spans & 1u << i)
			notify(notifier,
			       "span %s is paired by thread, since only its %s has a value named "
			       "key",
			       options->spans.items[i].name,
			       findings->keyed_starts & 1u << i ? "start" : "end");
	check->told_spans |= half_keyed;
}
