/* Growable arrays. A zeroed one is empty; growing moves the items. Macros repeat arguments. */
#pragma once

#include <stdlib.h>
#include <string.h>

#define VEC(type)                        \
	struct {                         \
		__typeof__(type) *items; \
		size_t count, capacity;  \
	}

__attribute__((returns_nonnull)) void *vec_grow(void *items, size_t *capacity, size_t wanted,
						size_t item_size);

#define vec_reserve(vec, wanted)                                                        \
	do {                                                                            \
		if (!(vec)->items || (wanted) > (vec)->capacity)                        \
			(vec)->items = vec_grow((vec)->items, &(vec)->capacity, wanted, \
						sizeof(*(vec)->items));                 \
	} while (0)

#define vec_push(vec, ...)                                       \
	do {                                                     \
		__typeof__(*(vec)->items) pushed_ = __VA_ARGS__; \
		vec_reserve(vec, (vec)->count + 1);              \
		(vec)->items[(vec)->count++] = pushed_;          \
	} while (0)

/* Lengthens to at least `wanted` items, the new ones zeroed. */
#define vec_extend(vec, wanted)                                                   \
	do {                                                                      \
		size_t wanted_ = (wanted);                                        \
		if (wanted_ > (vec)->count) {                                     \
			vec_reserve(vec, wanted_);                                \
			memset((vec)->items + (vec)->count, 0,                    \
			       (wanted_ - (vec)->count) * sizeof(*(vec)->items)); \
			(vec)->count = wanted_;                                   \
		}                                                                 \
	} while (0)

#define vec_last(vec) ((vec)->items[(vec)->count - 1])

#define vec_drop_first(vec, dropped)                                    \
	do {                                                            \
		(vec)->count -= (dropped);                              \
		if (dropped)                                            \
			memmove((vec)->items, (vec)->items + (dropped), \
				(vec)->count * sizeof(*(vec)->items));  \
	} while (0)

#define vec_sort(vec, compare)                                                             \
	do {                                                                               \
		if ((vec)->count > 1)                                                      \
			qsort((vec)->items, (vec)->count, sizeof(*(vec)->items), compare); \
	} while (0)

#define vec_free(vec)                           \
	do {                                    \
		free((vec)->items);             \
		memset(vec, 0, sizeof(*(vec))); \
	} while (0)

/* Declares `item` as a pointer to each item in turn. */
#define vec_foreach(item, vec)                                 \
	for (__typeof__(*(vec)->items) *(item) = (vec)->items; \
	     (item) && (item) < (vec)->items + (vec)->count; (item)++)

/* `AUTO_VEC VEC(int) numbers = { 0 };` works because the items come first. */
static inline void vec_freep(void *vec)
{
	void *items;

	memcpy(&items, vec, sizeof(items));
	free(items);
}

#define AUTO_VEC __attribute__((cleanup(vec_freep)))
