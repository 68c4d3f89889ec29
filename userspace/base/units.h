/* Durations and sizes, as people type and read them. */
#pragma once

#include <stdint.h>

/*
 * "1.5s", "7 days", "1h30m"; units are ns us ms s m h d w y or their words, and only "0" needs
 * none. "16384", "64K", "1.5GiB", "2Gi"; K, M, G and T are powers of 1024. Either case will do.
 * Both return -EINVAL, or -ERANGE for 2^63 and more.
 */
int duration_parse(const char *text, uint64_t *ns);
int size_parse(const char *text, uint64_t *bytes);

/* Returned by value, for `printf("%s", duration_text(ns).text)`. Three significant digits. */
struct quantity {
	char text[32];
};

struct quantity duration_text(uint64_t ns);
struct quantity size_text(uint64_t bytes);

/* Exact, with commas between thousands. */
struct quantity count_text(uint64_t count);

/* What the values of a profile are in. */
struct value_unit {
	const char *measure; /* "time" */
	const char *name;    /* "nanoseconds" */
	const char *symbol;  /* "ns" */
	struct quantity (*text)(uint64_t value);
};

extern const struct value_unit unit_nanoseconds, unit_bytes;
