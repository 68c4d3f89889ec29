#include "ctl/capture_flags.h"

static bool get_in_group(enum option_group group, size_t index, struct flag *flag)
{
	option_foreach(spec) {
		if (spec->group != group || index--)
			continue;
		flag->name = spec->name;
		flag->letter = spec->letter;
		flag->value = spec->value;
		flag->help = spec->help;
		flag->fallback = option_default(spec);
		flag->choices = spec->hints;
		return true;
	}
	return false;
}

static bool get_target(size_t index, struct flag *flag)
{
	return get_in_group(OPTIONS_TARGET, index, flag);
}

static bool get_capture(size_t index, struct flag *flag)
{
	return get_in_group(OPTIONS_CAPTURE, index, flag);
}

static bool get_sampling(size_t index, struct flag *flag)
{
	return get_in_group(OPTIONS_SAMPLING, index, flag);
}

static bool get_functions(size_t index, struct flag *flag)
{
	return get_in_group(OPTIONS_FUNCTIONS, index, flag);
}

static bool get_writing(size_t index, struct flag *flag)
{
	return get_in_group(OPTIONS_WRITING, index, flag);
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
	[OPTIONS_TARGET] = { .title = "Target", .get = get_target, .set = set, .clear = clear },
	[OPTIONS_CAPTURE] = { .title = "Capture", .get = get_capture, .set = set, .clear = clear },
	[OPTIONS_SAMPLING] = { .title = "Sampling",
			       .get = get_sampling,
			       .set = set,
			       .clear = clear },
	[OPTIONS_FUNCTIONS] = { .title = "Tracing and coverage",
				.get = get_functions,
				.set = set,
				.clear = clear },
	[OPTIONS_WRITING] = { .title = "Buffers and files",
			      .get = get_writing,
			      .set = set,
			      .clear = clear },
};
