#include "base/clock.h"

#include "base/cleanup.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>

struct clock_offsets clock_offsets;

__attribute__((constructor)) static void read_offsets(void)
{
	CLEANUP(fclosep) FILE *file = fopen("/proc/self/timens_offsets", "re");
	int64_t seconds, nanoseconds;
	char name[16];

	while (file &&
	       fscanf(file, "%15s %" SCNd64 " %" SCNd64, name, &seconds, &nanoseconds) == 3) {
		if (streq(name, "monotonic"))
			clock_offsets.monotonic_ns = seconds * NS_PER_SEC + nanoseconds;
		else if (streq(name, "boottime"))
			clock_offsets.boottime_ns = seconds * NS_PER_SEC + nanoseconds;
	}
}
