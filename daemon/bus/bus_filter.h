/*
 * Stands between a client and sd-bus, which expects a trusted peer: it takes messages of 128 MiB,
 * and when it drops a malformed one it leaves that one's descriptors open for ever. The filter
 * passes on one line of the greeting or one message at a time, and descriptors only with a header
 * that is exactly that of a call which takes some.
 */
#pragma once

#include "base/vec.h"

#include <stdbool.h>
#include <stdint.h>

#define BUS_FILTER_MAX_MESSAGE (2 << 20)

/* A zeroed one is empty. */
struct bus_filter {
	VEC(uint8_t) data;
	VEC(int) fds;
	size_t passed;
	unsigned greeting_bytes;
};

/* Never waits. 1: it holds a whole line or message; 0: more must come; negative: hang up. */
int bus_filter_read(struct bus_filter *filter, int client, bool greeting);

/* Writes what `to` takes now. 1: some is left; 0: the filter is empty again; negative: hang up. */
int bus_filter_pass(struct bus_filter *filter, int to);

void bus_filter_clear(struct bus_filter *filter);
