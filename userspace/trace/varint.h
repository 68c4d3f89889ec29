/* Numbers of variable length (LEB128), and a cursor that reads them from untrusted bytes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define VARINT_MAX ((size_t)10)

/* Gives small numbers of either sign short codes. */
static inline uint64_t zigzag(uint64_t value)
{
	return value << 1 ^ -(value >> 63);
}

static inline uint64_t unzigzag(uint64_t code)
{
	return code >> 1 ^ -(code & 1);
}

static inline uint8_t *varint_put(uint8_t *out, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		*out++ = value | 0x80;
	*out++ = value;
	return out;
}

struct record_cursor {
	const uint8_t *at, *end;
	bool malformed;
};

static inline size_t cursor_left(const struct record_cursor *cursor)
{
	return cursor->end - cursor->at;
}

/* 0 at the end, which is how trailing fields come to be optional. */
static inline uint64_t cursor_varint(struct record_cursor *cursor)
{
	uint64_t value;

	if (cursor->at == cursor->end)
		return 0;
	value = *cursor->at++;
	if (value < 0x80)
		return value;
	value &= 0x7f;
	for (unsigned int shift = 7; shift < 64 && cursor->at < cursor->end; shift += 7) {
		uint8_t byte = *cursor->at++;

		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return value;
	}
	cursor->malformed = true;
	return 0;
}

/* A length and that many bytes. */
static inline struct record_cursor cursor_bytes(struct record_cursor *cursor)
{
	uint64_t size = cursor_varint(cursor);

	if (size > cursor_left(cursor)) {
		cursor->malformed = true;
		size = 0;
	}
	cursor->at += size;
	return (struct record_cursor){ .at = cursor->at - size, .end = cursor->at };
}
