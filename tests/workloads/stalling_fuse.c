/*
 * stalling_fuse FILE FLAG MOUNT: serves FILE as MOUNT/program, and opens nothing while FLAG exists.
 */
#define FUSE_USE_VERSION 31

#include <errno.h>
#include <fcntl.h>
#include <fuse3/fuse.h>
#include <string.h>
#include <unistd.h>

static const char *flag;
static int served;

static int get_attributes(const char *path, struct stat *status, struct fuse_file_info *file)
{
	(void)file;
	if (strcmp(path, "/") == 0)
		return stat("/", status);
	return strcmp(path, "/program") == 0 ? fstat(served, status) : -ENOENT;
}

static int open_file(const char *path, struct fuse_file_info *file)
{
	(void)path;
	file->keep_cache = 1;
	while (access(flag, F_OK) == 0)
		usleep(10000);
	return 0;
}

static int read_file(const char *path, char *data, size_t size, off_t offset,
		     struct fuse_file_info *file)
{
	(void)path;
	(void)file;
	return pread(served, data, size, offset);
}

int main(int argc, char **argv)
{
	static const struct fuse_operations operations = { .getattr = get_attributes,
							   .open = open_file,
							   .read = read_file };

	if (argc != 4)
		return 2;
	served = open(argv[1], O_RDONLY);
	flag = argv[2];
	return fuse_main(3, ((char *[]){ argv[0], "-f", argv[3], NULL }), &operations, NULL);
}
