#include "base/mode.h"

#include <errno.h>
#include <stdio.h>
#include <strings.h>

const char *const mode_names[MODE_COUNT + 1] = {
	[MODE_SAMPLING] = "sampling", [MODE_CALLS] = "trace",	[MODE_COVERAGE] = "coverage",
	[MODE_GPU] = "gpu",	      [MODE_MEMORY] = "memory",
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

struct mode_list mode_list(unsigned int modes, const char *comma, const char *last)
{
	struct mode_list list = { "" };
	int used = 0;

	foreach_mode_in(mode, modes) {
		const char *gap = mode_next(modes, mode + 1) < MODE_COUNT ? comma : last;

		used += snprintf(list.text + used, sizeof(list.text) - used, "%s%s",
				 used ? gap : "", mode_names[mode]);
	}
	return list;
}
