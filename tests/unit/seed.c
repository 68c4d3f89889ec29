#include "tests/unit/seed.h"

#include "tests/unit/unit.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <zlib.h>

void unit_seed(const char *target, const void *data, size_t size)
{
	const char *folder = getenv("TRACECTL_SEEDS");
	char path[PATH_MAX];
	FILE *file;

	if (!folder)
		return;
	mkdir(folder, 0777);
	snprintf(path, sizeof(path), "%s/%s", folder, target);
	mkdir(path, 0777);
	snprintf(path, sizeof(path), "%s/%s/%08lx", folder, target, crc32_z(0, data, size));
	file = fopen(path, "we");
	assert_non_null(file);
	assert_int_equal(fwrite(data, 1, size, file), size);
	assert_int_equal(fclose(file), 0);
}
