/* The one list of modes on the reading side. */
#include "ctl/modes/mode.h"

extern const struct mode_views sampling_views, calls_views, coverage_views, gpu_views, memory_views;

const struct mode_views *mode_views(enum mode mode)
{
	static const struct mode_views *const all[MODE_COUNT] = {
		[MODE_SAMPLING] = &sampling_views, [MODE_CALLS] = &calls_views,
		[MODE_COVERAGE] = &coverage_views, [MODE_GPU] = &gpu_views,
		[MODE_MEMORY] = &memory_views,
	};

	return all[mode];
}

struct export_modes modes_for_export(uint32_t modes)
{
	struct export_modes offer = { 0 };
	size_t count = 0;

	foreach_mode_in(mode, modes) {
		offer.perfetto[mode] = mode_views(mode)->perfetto;
		offer.copies[mode] = mode_views(mode)->copy;
		if (mode_views(mode)->profile)
			offer.profiles[count++] = mode_views(mode)->profile;
	}
	return offer;
}

const struct profile_type *first_profile(uint32_t modes)
{
	return modes_for_export(modes).profiles[0];
}

struct mode_list modes_with_stacks(void)
{
	uint32_t modes = 0;

	for (int mode = 0; mode < MODE_COUNT; mode++)
		modes |= mode_views(mode)->profile ? MODE_BIT(mode) : 0;
	return mode_list(modes, ", ", " and ");
}
