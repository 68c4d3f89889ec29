/* The modes that have stacks. */
#include "analysis/profile.h"

extern const struct profile_mode sampling_profile;
extern const struct profile_mode calls_profile;
extern const struct profile_mode gpu_profile;

const struct profile_mode *profile_mode(enum mode mode)
{
	static const struct profile_mode *const modes[MODE_COUNT] = {
		[MODE_SAMPLING] = &sampling_profile,
		[MODE_CALLS] = &calls_profile,
		[MODE_GPU] = &gpu_profile,
	};

	return modes[mode];
}
