/*
 * A target can write to its own vDSO, and may be gone by the time that it is needed. So the image
 * comes from the kernel, which maps it into any process that has given up its own: a child of ours.
 */
#include "arch/compat_vdso.h"

#include "base/cleanup.h"
#include "base/error.h"
#include "base/procfs.h"
#include "base/text.h"

#include <asm/prctl.h>
#include <elf.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* Of our own vDSO and the pages of its data, which lie together. */
struct extent {
	uint64_t start, end;
};

static void note_own(void *context, const struct map_report *map)
{
	struct extent *own = context;

	if (streq(map->path, "[vdso]") || text_after(map->path, "[vvar")) {
		own->start = own->start ?: map->start;
		own->end = map->end;
	}
}

/* In the child. The kernel puts the data first, and returns the size of the image that follows. */
static int write_image(struct extent own, int fd)
{
	const size_t room = 1 << 20;
	char *start = mmap(NULL, room, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
	long size;

	if (start == MAP_FAILED || munmap(start, room) < 0 ||
	    (own.end && munmap((void *)own.start, own.end - own.start) < 0) ||
	    (size = syscall(SYS_arch_prctl, ARCH_MAP_VDSO_32, start)) < 0)
		return errno;
	/* Some pages of the data cannot be read, which write() reports without a signal. */
	for (char *page = start; page < start + room; page += getpagesize()) {
		char magic[SELFMAG];

		if (pwrite(fd, page, size, 0) == size && pread(fd, magic, SELFMAG, 0) == SELFMAG &&
		    memcmp(magic, ELFMAG, SELFMAG) == 0)
			return 0;
	}
	return ENOENT;
}

int compat_vdso_open(void)
{
	AUTO_CLOSE int fd = memfd_create("vdso", MFD_CLOEXEC);
	struct extent own = { 0 };
	pid_t child;
	int status;

	if (fd < 0 || proc_visit_all_maps(getpid(), note_own, &own) < 0)
		return negative_errno(errno);
	/* With no exit signal, the child is hidden from the program's own handling of children. */
	child = syscall(SYS_clone, 0, NULL, NULL, NULL, 0);
	if (child == 0)
		syscall(SYS_exit, write_image(own, fd));
	if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, __WALL)) < 0)
		return negative_errno(errno);
	if (status)
		return WIFEXITED(status) ? -WEXITSTATUS(status) : -EINTR;
	return take_fd(&fd);
}
