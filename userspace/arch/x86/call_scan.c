/*
 * Finds every sequence of bytes that reads as a call, wherever instructions really start. That is
 * what the kernel's walker can see too, and it is many times faster than decoding.
 */
#include "binary/unwind/call_index.h"
#include "bpf/arch/x86/unwind_code.h"

#include <emmintrin.h>

static __m128i bytes_equal(__m128i bytes, uint8_t mask, uint8_t value)
{
	return _mm_cmpeq_epi8(_mm_and_si128(bytes, _mm_set1_epi8(mask)), _mm_set1_epi8(value));
}

/* A bit for each of 16 bytes at which unwind_call_length() finds a call. */
static uint64_t find_opcodes(const uint8_t *bytes)
{
	__m128i first = _mm_loadu_si128((const void *)bytes);
	__m128i second = _mm_loadu_si128((const void *)(bytes + 1));
	__m128i indirect =
		_mm_and_si128(bytes_equal(first, 0xff, 0xff), bytes_equal(second, 0x38, 0x10));

	return _mm_movemask_epi8(_mm_or_si128(bytes_equal(first, 0xff, 0xe8), indirect));
}

void call_scan(const uint8_t *bytes, size_t size, uint64_t *ends)
{
	for (size_t at = 0; at < size; at += 64) {
		uint64_t found = 0;

		for (size_t part = 0; part < 64; part += 16)
			found |= find_opcodes(bytes + at + part) << part;
		for (; found; found &= found - 1) {
			size_t start = at + __builtin_ctzll(found), end;
			uint64_t code;

			memcpy(&code, bytes + start, sizeof(code));
			end = start + unwind_call_length(code);
			ends[end / 64] |= UINT64_C(1) << end % 64;
		}
	}
}
