#include "base/mode.h"

#include <errno.h>
#include <strings.h>

const char *const mode_names[MODE_COUNT + 1] = {
	[MODE_SAMPLING] = "sampling",
	[MODE_CALLS] = "trace",
	[MODE_COVERAGE] = "coverage",
	[MODE_GPU] = "gpu",
};

const char *mode_name(enum mode mode)
{
	return mode_names[mode];
}

int mode_from_name(const char *name)
{
	for (int mode = 0; mode < MODE_COUNT; mode++)
		if (strcasecmp(mode_names[mode], name) == 0)
			return mode;
	return -EINVAL;
}
