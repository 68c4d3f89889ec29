/* From settings to options: the defaults, and the rules that span several options. */
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/units.h"
#include "options/setters.h"
#include "options/settings.h"

#define FREQUENCY_FOR_ALL 19
#define FREQUENCY_FOR_EXPLAIN 499
#define PAGE_SAMPLING_FOR_ALL 64

static int apply(const setting_list *settings, struct capture_options *options, struct error *error)
{
	option_foreach(spec)
		if (spec->initial)
			option_set(spec, options, spec->initial, NULL);
	vec_foreach(setting, settings) {
		struct error why;

		if (option_set(setting->spec, options, setting->value, &why) < 0)
			return error_set(error, EINVAL, "--%s%s%.80s: %s", setting->spec->name,
					 setting->value ? " " : "",
					 setting->value ? setting->value : "", why.text);
	}
	return 0;
}

static bool has_probes(const struct capture_options *options)
{
	return options->functions.count || options->usdt_probes.count ||
	       options->system_calls.count || options->spans.count;
}

static void fill_dependent_defaults(const setting_list *settings, struct capture_options *options)
{
	if (options->explain) {
		options->modes |= MODE_BIT(MODE_SAMPLING);
		if (has_probes(options) && !(options->modes & PROBE_MODES))
			options->modes |= MODE_BIT(MODE_CALLS);
		if (!settings_find(settings, "clock"))
			options->clock = SAMPLE_CLOCK_WALL;
		if (!settings_find(settings, "frequency"))
			options->frequency = FREQUENCY_FOR_EXPLAIN;
	}
	options->keeps_short_waits = options->clock == SAMPLE_CLOCK_WALL &&
				     (options->explain || options->modes & MODE_BIT(MODE_CALLS));
	if (options->target == TARGET_ALL && !settings_find(settings, "command-lines"))
		options->command_lines = COMMAND_LINES_OFF;
	if (!options->modes)
		options->modes = MODE_BIT(has_probes(options) ? MODE_CALLS : MODE_SAMPLING);
	if (options->target == TARGET_ALL && !settings_find(settings, "frequency"))
		options->frequency = FREQUENCY_FOR_ALL;
	if ((options->modes & MODE_BIT(MODE_SAMPLING)) && options->frequency)
		options->sample_period_ns = NS_PER_SEC / options->frequency;
	if (options->target == TARGET_ALL && !settings_find(settings, "symbols"))
		options->symbols = SYMBOLS_NAMES;
	if (options->target == TARGET_ALL && options->max_overhead &&
	    !settings_find(settings, "page-sampling"))
		options->page_sampling = PAGE_SAMPLING_FOR_ALL;
	if (options->flush.no_file_flush && !settings_find(settings, "flush")) {
		options->flush.policy = FLUSH_STOP;
		options->flush.interval_ns = 0;
	}
}

static int check_target(const struct capture_options *options, struct error *error)
{
	if (options->target == TARGET_NONE)
		return error_set(
			error, EINVAL,
			"no target: give --pid, --container, --pod, --cgroup, --unit or --all");
	if (options->no_children && options->target != TARGET_PIDS &&
	    options->target != TARGET_COMMAND)
		return error_set(error, EINVAL, "--no-children goes only with --pid or a command");
	if (options->target == TARGET_ALL && (options->modes & PROBE_MODES))
		return error_set(error, EINVAL,
				 "--all cannot probe functions, which would slow every process; "
				 "name a --pid, --container, --pod, --cgroup or --unit");
	return 0;
}

static int check_modes(const setting_list *settings, const struct capture_options *options,
		       struct error *error)
{
	vec_foreach(setting, settings) {
		uint32_t needed = setting->spec->modes;

		if (options->keeps_short_waits && setting->spec == option_find("max-overhead"))
			continue;
		if (needed && !(needed & options->modes))
			return error_set(error, EINVAL,
					 "--%s does nothing here: add %s to --mode%s",
					 setting->spec->name, mode_list(needed, ", ", " or ").text,
					 needed & ~PROBE_MODES || has_probes(options)
						 ? ""
						 : ", and choose probes with --function");
	}
	if (!(options->modes & MODE_BIT(MODE_CALLS)) &&
	    (options->usdt_probes.count || options->system_calls.count))
		return error_set(error, EINVAL,
				 "USDT probes and system calls need trace in --mode");
	if (options->explain && options->clock != SAMPLE_CLOCK_WALL)
		return error_set(
			error, EINVAL,
			"--explain means --clock wall, and contradicts --clock cpu; drop one");
	if (options->max_overhead && !options->keeps_short_waits &&
	    !(options->modes & MODE_BIT(MODE_MEMORY)) && settings_find(settings, "max-overhead") &&
	    options->system_calls.count && !options->functions.count &&
	    !options->usdt_probes.count && !options->spans.count)
		return error_set(
			error, EINVAL,
			"--max-overhead does nothing for system calls; choose fewer of them "
			"instead");
	if (options->page_sampling & (options->page_sampling - 1))
		return error_set(error, EINVAL,
				 "--page-sampling takes a power of two, such as 16 or 64");
	if ((options->modes & MODE_BIT(MODE_CALLS)) && !has_probes(options))
		return error_set(
			error, EINVAL,
			"trace mode needs functions: give --function, or -f '*' for all of "
			"the main executable's");
	return 0;
}

static int check_triggers(const struct capture_options *options, struct error *error)
{
	bool calls = options->modes & MODE_BIT(MODE_CALLS);
	bool gpu = options->modes & MODE_BIT(MODE_GPU);
	uint64_t slow_ns = options->trigger.slow_ns;

	if (slow_ns && !calls && !gpu)
		return error_set(error, EINVAL,
				 "--trigger slow= watches calls and GPU jobs: give --function or "
				 "--mode gpu");
	if (slow_ns && calls && slow_ns < options->threshold_ns)
		return error_set(error, EINVAL,
				 "--trigger slow=%s cannot see calls under the threshold of %s; "
				 "lower --threshold",
				 duration_text(slow_ns).text,
				 duration_text(options->threshold_ns).text);
	if (options->trigger.gpu_fault && !gpu)
		return error_set(error, EINVAL, "--trigger gpu-fault needs gpu in --mode");
	if (options->trigger.oom && !(options->modes & MODE_BIT(MODE_MEMORY)))
		return error_set(error, EINVAL, "--trigger oom needs memory in --mode");
	return 0;
}

static int check_writing(const setting_list *settings, const struct capture_options *options,
			 struct error *error)
{
	const struct flush_options *flush = &options->flush;
	const struct setting *policy = settings_find(settings, "flush");
	CLEANUP(capture_options_clear) struct capture_options alone = { 0 };

	if (policy && option_set(policy->spec, &alone, policy->value, NULL) == 0 &&
	    alone.flush.policy != FLUSH_STOP) {
		if (settings_find(settings, "flight"))
			return error_set(error, EINVAL,
					 "--flight means --flush stop, and contradicts --flush %s; "
					 "drop one",
					 policy->value);
		if (flush->no_file_flush)
			return error_set(error, EINVAL,
					 "--no-file-flush contradicts --flush %s; drop one",
					 policy->value);
	}
	if (capture_rotates(options) && flush->policy != FLUSH_STREAM)
		return error_set(error, EINVAL,
				 "--rotate writes as it goes, and contradicts --flight, "
				 "--no-file-flush and --flush stop or manual; drop one");
	if (flush->buffer_size * flush->buffer_max > BUFFER_QUEUE_MAX)
		return error_set(error, EINVAL,
				 "--buffer-size times --buffer-max is %s, and the most is %s",
				 size_text(flush->buffer_size * flush->buffer_max).text,
				 size_text(BUFFER_QUEUE_MAX).text);
	return 0;
}

int settings_resolve(const setting_list *settings, bool command, struct capture_options *options,
		     struct error *error)
{
	struct capture_options resolved = { .target = command ? TARGET_COMMAND : TARGET_NONE };
	int r = apply(settings, &resolved, error);

	fill_dependent_defaults(settings, &resolved);
	if (r == 0)
		r = check_target(&resolved, error);
	if (r == 0)
		r = check_modes(settings, &resolved, error);
	if (r == 0)
		r = check_triggers(&resolved, error);
	if (r == 0)
		r = check_writing(settings, &resolved, error);
	if (r < 0)
		capture_options_clear(&resolved);
	else
		*options = resolved;
	return r;
}
