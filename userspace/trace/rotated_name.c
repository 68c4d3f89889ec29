#include "trace/rotated_name.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

#include <ctype.h>

#define SUFFIX ".trace"
#define PATTERN ".########T######.###Z" SUFFIX

static size_t output_stem(const char *output)
{
	size_t length = strlen(output);

	return length > strlen(SUFFIX) && text_ends_with(output, SUFFIX) ? length - strlen(SUFFIX)
									 : length;
}

char *rotated_name(const char *output, uint64_t wall_ns)
{
	time_t seconds = wall_ns / NS_PER_SEC;
	char stamp[32];
	struct tm utc;

	strftime(stamp, sizeof(stamp), "%Y%m%dT%H%M%S", gmtime_r(&seconds, &utc));
	return xasprintf("%.*s.%s.%03uZ" SUFFIX, (int)output_stem(output), output, stamp,
			 (unsigned int)(wall_ns % NS_PER_SEC / NS_PER_MS));
}

size_t rotated_name_stem(const char *file)
{
	size_t length = strlen(file), stem = length - MIN(length, strlen(PATTERN));

	for (size_t i = 0; stem && PATTERN[i]; i++)
		if (PATTERN[i] == '#' ? !isdigit((unsigned char)file[stem + i])
				      : file[stem + i] != PATTERN[i])
			return 0;
	return stem;
}

bool rotated_name_belongs_to(const char *file, const char *output)
{
	size_t stem = rotated_name_stem(file);

	return stem && stem == output_stem(output) && strncmp(file, output, stem) == 0;
}
