#include "probes/file_identity.h"

#include "base/text.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

struct file_identity file_identity_of(int fd, const char *path)
{
	struct statx stat = { 0 };

	statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO | STATX_UID, &stat);
	return (struct file_identity){ makedev(stat.stx_dev_major, stat.stx_dev_minor),
				       stat.stx_ino, path, stat.stx_uid };
}

bool file_identity_matches(const struct file_identity *file, const struct map_report *map)
{
	/* An overlay may put the number of a layer in the high bits. */
	if ((uint32_t)file->inode != (uint32_t)map->inode)
		return false;
	/* The name of a mapping may go on with " (deleted)". */
	return file->device == map->device ||
	       text_after(path_base(map->path), path_base(file->path));
}
