/* The few macros that all of the code shares. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/param.h> /* MIN and MAX */

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define UNUSED __attribute__((unused))
#define PRINTF_LIKE(string, first) __attribute__((format(printf, string, first)))

/* For 32-bit counters, by their distance, which stays right when they wrap. */
#define serial_is_before(a, b) ((int32_t)((uint32_t)(a) - (uint32_t)(b)) < 0)

/* -1, 0 or 1, for comparison functions. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
