#include "ctl/capture_flags.h"

static void describe(const struct option_spec *spec, struct flag *flag)
{
	flag->name = spec->name;
	flag->letter = spec->letter;
	flag->value = spec->value;
	flag->help = spec->help;
	flag->fallback = option_default(spec);
	flag->choices = spec->hints;
}

static bool get(const struct flag_table *table, size_t index, struct flag *flag)
{
	option_foreach(spec) {
		if (table == &capture_flags[spec->group] && !index--) {
			describe(spec, flag);
			return true;
		}
	}
	return false;
}

static bool get_live(UNUSED const struct flag_table *table, size_t index, struct flag *flag)
{
	static const char *const names[] = {
		"mode",	 "delay",    "duration",      "symbols",   "frequency",
		"clock", "function", "exclude",	      "threshold", "max-overhead",
		"exits", "heap",     "page-sampling", "ring-size", "workers",
	};

	if (index >= ARRAY_SIZE(names))
		return false;
	describe(option_find(names[index]), flag);
	return true;
}

static int set(void *settings, const struct flag *flag, const char *value, struct error *error)
{
	struct error why;

	if (settings_add(settings, option_find(flag->name), value, &why) == 0)
		return 0;
	return error_set(error, EINVAL, "--%s '%.80s': %s", flag->name, value ?: "", why.text);
}

static void clear(void *settings)
{
	settings_clear(settings);
}

const struct flag_table capture_flags[OPTIONS_GROUP_COUNT] = {
	[OPTIONS_TARGET] = { .title = "Target", .get = get, .set = set, .clear = clear },
	[OPTIONS_CAPTURE] = { .title = "Capture", .get = get, .set = set, .clear = clear },
	[OPTIONS_SAMPLING] = { .title = "Sampling", .get = get, .set = set, .clear = clear },
	[OPTIONS_FUNCTIONS] = { .title = "Tracing and coverage",
				.get = get,
				.set = set,
				.clear = clear },
	[OPTIONS_MEMORY] = { .title = "Memory", .get = get, .set = set, .clear = clear },
	[OPTIONS_WRITING] = { .title = "Buffers and files",
			      .get = get,
			      .set = set,
			      .clear = clear },
};

const struct flag_table live_capture_flags = {
	.title = "Capture", .get = get_live, .set = set, .clear = clear
};
