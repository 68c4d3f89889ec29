#include "probes/loader_cache.h"

#include "arch/abi.h"
#include "base/text.h"

#include <limits.h>

#define OLD_MAGIC "ld.so-1.7.0"
#define OLD_HEADER_SIZE 16
#define OLD_ENTRY_SIZE 12
#define MAGIC "glibc-ld.so.cache1.1"

struct header {
	char magic[sizeof(MAGIC) - 1];
	uint32_t count;
	uint32_t unused[6];
};

/* Names are offsets from the header. */
struct entry {
	uint32_t flags, name, path, unused;
	uint64_t needs_hardware;
};

/* Before glibc 2.32, a table in an older format came first. */
static size_t header_offset(const char *data, size_t size)
{
	uint32_t count;

	if (size < OLD_HEADER_SIZE || !text_after(data, OLD_MAGIC))
		return 0;
	memcpy(&count, data + OLD_HEADER_SIZE - sizeof(count), sizeof(count));
	return (OLD_HEADER_SIZE + (size_t)count * OLD_ENTRY_SIZE + 7) / 8 * 8;
}

void loader_cache_visit(const char *data, size_t size,
			void (*visit)(void *context, const char *name, const char *path),
			void *context)
{
	size_t start = header_offset(data, size);
	struct header header;
	struct entry entry;

	if (start > size || size - start < sizeof(header) || !text_after(data + start, MAGIC))
		return;
	data += start;
	size -= start;
	memcpy(&header, data, sizeof(header));
	for (size_t i = 0; i < header.count && i < (size - sizeof(header)) / sizeof(entry); i++) {
		memcpy(&entry, data + sizeof(header) + i * sizeof(entry), sizeof(entry));
		/* A variant for certain CPUs is found when it is mapped. */
		if (entry.flags == ARCH_LOADER_CACHE_FLAGS && !entry.needs_hardware &&
		    entry.name < size && entry.path < size &&
		    strnlen(data + entry.name, NAME_MAX + 1) <= NAME_MAX &&
		    strnlen(data + entry.path, PATH_MAX) < PATH_MAX)
			visit(context, data + entry.name, data + entry.path);
	}
}
