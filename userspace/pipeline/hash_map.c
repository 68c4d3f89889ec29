#include "pipeline/hash_map.h"

#include "base/alloc.h"
#include "base/cleanup.h"

#include <bpf/bpf.h>
#include <string.h>

/* From each key to the next, since a search for the first would pass ever more empty buckets. */
void hash_map_clear(int fd, size_t key_size)
{
	AUTO_FREE void *key = xmalloc(key_size);
	AUTO_FREE void *next = xmalloc(key_size);

	for (int r = bpf_map_get_next_key(fd, NULL, next); r == 0;) {
		memcpy(key, next, key_size);
		r = bpf_map_get_next_key(fd, key, next);
		bpf_map_delete_elem(fd, key);
	}
}
