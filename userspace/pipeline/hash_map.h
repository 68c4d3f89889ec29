/* Emptying a BPF hash map. */
#pragma once

#include <stddef.h>

/* Programs may delete from it meanwhile, but what they add may stay. */
void hash_map_clear(int fd, size_t key_size);
