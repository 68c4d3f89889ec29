#include "daemon/push/encoding.h"

#include "base/alloc.h"

#include <ctype.h>
#include <endian.h>
#include <libdeflate.h>

#define GZIP_LEVEL 6

void gzip_compress(struct protobuf_view data, struct protobuf *out)
{
	struct libdeflate_compressor *compressor =
		xchecked(libdeflate_alloc_compressor(GZIP_LEVEL));
	size_t bound = libdeflate_gzip_compress_bound(compressor, data.size);

	vec_reserve(&out->bytes, bound);
	out->bytes.count =
		libdeflate_gzip_compress(compressor, data.data, data.size, out->bytes.items, bound);
	libdeflate_free_compressor(compressor);
}

bool gzip_inflate(struct protobuf_view data, size_t size_max, struct protobuf *out)
{
	struct libdeflate_decompressor *decompressor;
	enum libdeflate_result result;
	uint32_t size; /* ends the stream */

	if (data.size < sizeof(size))
		return false;
	memcpy(&size, data.data + data.size - sizeof(size), sizeof(size));
	size = le32toh(size);
	if (size > size_max)
		return false;
	vec_reserve(&out->bytes, size);
	out->bytes.count = size;
	decompressor = xchecked(libdeflate_alloc_decompressor());
	result = libdeflate_gzip_decompress(decompressor, data.data, data.size, out->bytes.items,
					    size, NULL);
	libdeflate_free_decompressor(decompressor);
	return result == LIBDEFLATE_SUCCESS;
}

void percent_encode(FILE *out, const char *text)
{
	for (const unsigned char *c = (const unsigned char *)text; *c; c++)
		fprintf(out, isalnum(*c) || strchr("-._~", *c) ? "%c" : "%%%02X", *c);
}

char *percent_decode(char *text)
{
	char *out = text;

	for (const char *c = text; *c; c++) {
		if (*c == '%' && isxdigit((unsigned char)c[1]) && isxdigit((unsigned char)c[2])) {
			*out++ = (char)strtoul((char[]){ c[1], c[2], '\0' }, NULL, 16);
			c += 2;
		} else {
			*out++ = *c;
		}
	}
	*out = '\0';
	return text;
}
