/*
 * Reads little-endian values from untrusted bytes. A read past the end gives 0 and sets `failed`,
 * so a parser may check once after a run of reads.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct byte_cursor {
	const uint8_t *at, *end;
	bool failed;
};

static inline struct byte_cursor bytes_at(const void *data, size_t size, uint64_t position)
{
	const uint8_t *start = data;

	if (!start || position > size)
		return (struct byte_cursor){ .failed = true };
	return (struct byte_cursor){ .at = start + position, .end = start + size };
}

static inline size_t bytes_left(const struct byte_cursor *cursor)
{
	return cursor->end - cursor->at;
}

/* The next `size` bytes, as a cursor of their own. */
static inline struct byte_cursor bytes_take(struct byte_cursor *cursor, uint64_t size)
{
	if (cursor->failed || size > bytes_left(cursor)) {
		cursor->at = cursor->end;
		cursor->failed = true;
		return *cursor;
	}
	cursor->at += size;
	return (struct byte_cursor){ .at = cursor->at - size, .end = cursor->at };
}

/* `size` is from 1 to 8. */
static inline uint64_t bytes_unsigned(struct byte_cursor *cursor, size_t size)
{
	struct byte_cursor field = bytes_take(cursor, size);
	uint64_t value = 0;

	if (!field.failed)
		memcpy(&value, field.at, size);
	return value;
}

static inline int64_t bytes_signed(struct byte_cursor *cursor, size_t size)
{
	unsigned int spare = 64 - 8 * size;

	return (int64_t)(bytes_unsigned(cursor, size) << spare) >> spare;
}

static inline uint64_t bytes_leb128(struct byte_cursor *cursor, bool is_signed)
{
	uint64_t value = 0;

	for (unsigned int shift = 0; shift < 64; shift += 7) {
		uint64_t byte = bytes_unsigned(cursor, 1);

		value |= (byte & 0x7f) << shift;
		if (byte & 0x80)
			continue;
		if (is_signed && (byte & 0x40) && shift + 7 < 64)
			value |= UINT64_MAX << (shift + 7);
		return value;
	}
	cursor->failed = true;
	return 0;
}

static inline uint64_t bytes_uleb(struct byte_cursor *cursor)
{
	return bytes_leb128(cursor, false);
}

static inline int64_t bytes_sleb(struct byte_cursor *cursor)
{
	return bytes_leb128(cursor, true);
}

/* "" on failure. */
static inline const char *bytes_string(struct byte_cursor *cursor)
{
	size_t length = cursor->failed ? 0 : strnlen((const char *)cursor->at, bytes_left(cursor));
	struct byte_cursor text = bytes_take(cursor, length + 1);

	return text.failed ? "" : (const char *)text.at;
}
