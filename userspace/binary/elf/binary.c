#include "binary/elf/binary.h"

#include "arch/compat_vdso.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "binary/elf/debug_file.h"

#include <linux/magic.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/statfs.h>

static struct binary *binary_new(struct elf_file *file, const struct debug_search *search,
				 const struct notifier *notifier)
{
	struct binary *binary = xcalloc(1, sizeof(*binary));

	binary->file = file;
	binary->search = search ? *search : (struct debug_search){ .root = -1 };
	binary->notifier = notifier;
	return binary;
}

int binary_open(int fd, const struct debug_search *search, const struct notifier *notifier,
		struct binary **out, struct error *error)
{
	CLEANUP(elf_file_freep) struct elf_file *file = NULL;
	int r = elf_file_open(fd, &file, error);

	if (r < 0)
		return r;
	if (!elf_file_segment(file, PT_LOAD))
		return error_set(error, ENOEXEC, "it is neither a program nor a shared library");
	*out = binary_new(TAKE(file), search, notifier);
	if ((*out)->file->truncated)
		notify(notifier, "%s is truncated: some of its functions may have no name",
		       binary_name(*out));
	return 0;
}

int binary_open_vdso(struct binary **out, struct error *error)
{
	const Elf64_Ehdr *image = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	struct elf_file *file;
	int r;

	if (!image)
		return error_set(error, ENOENT, "this kernel maps no vDSO");
	/* The image ends with its section headers. */
	r = elf_file_from_memory(image, image->e_shoff + image->e_shnum * sizeof(Elf64_Shdr), &file,
				 error);
	if (r == 0)
		*out = binary_new(file, NULL, NULL);
	return r;
}

int binary_open_compat_vdso(struct binary **out, struct error *error)
{
	AUTO_CLOSE int fd = compat_vdso_open();

	if (fd < 0)
		return error_set(error, fd, "this kernel does not give out its 32-bit vDSO: %m");
	return binary_open(fd, NULL, NULL, out, error);
}

void binary_free(struct binary *binary)
{
	if (!binary)
		return;
	elf_file_free(binary->file);
	elf_file_free(binary->debug);
	elf_file_free(binary->shared);
	free(binary->debug_path);
	free(binary);
}

const char *binary_name(const struct binary *binary)
{
	return binary->search.path ?: "a mapped file";
}

bool binary_is_compat(const struct binary *binary)
{
	return binary->file->is_compat;
}

const char *binary_build_id(const struct binary *binary)
{
	return binary->file->build_id;
}

static bool identify(const struct elf_file *file, struct file_version *identity)
{
	struct statfs system;
	struct stat status;

	if (!file)
		return true;
	if (fstat(file->fd, &status) < 0 || fstatfs(file->fd, &system) < 0)
		return false;
	*identity = (struct file_version){ status.st_dev, status.st_ino, status.st_size,
					   timespec_ns(status.st_ctim) };
	return system.f_type != FUSE_SUPER_MAGIC;
}

bool binary_identify(struct binary *binary, bool use_debug_files, struct binary_identity *identity)
{
	if (use_debug_files) {
		if (!elf_file_section_of_type(binary->file, SHT_SYMTAB))
			debug_file_find(binary);
		debug_file_find_shared(binary);
	}
	binary->debug_sought = binary->shared_sought = binary->is_settled = true;
	return identify(binary->file, &identity->files[0]) &&
	       identify(binary->debug, &identity->files[1]) &&
	       identify(binary->shared, &identity->files[2]);
}

void binary_allow_more_files(struct binary *binary)
{
	binary->is_settled = false;
}

Elf *binary_elf(const struct binary *binary)
{
	return binary->file->elf;
}

int binary_read(const struct binary *binary, uint64_t offset, void *out, size_t size)
{
	ssize_t n = offset > binary->file->size ? -ENODATA
						: pread_all(binary->file->fd, out, size, offset);

	if (n < 0)
		return n;
	return (size_t)n == size ? 0 : -ENODATA;
}

bool binary_address_to_offset(const struct binary *binary, uint64_t address, uint64_t *offset)
{
	const Elf64_Phdr *segment = elf_file_segment_at(binary->file, address);

	if (segment)
		*offset = address - segment->p_vaddr + segment->p_offset;
	return segment;
}
