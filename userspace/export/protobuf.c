#include "export/protobuf.h"

#include "base/cleanup.h"
#include "base/text.h"

#include <pb_encode.h>

#define VARINT_MAX 10

/* A stream with room for a tag, a number and `size` more bytes, so that encoding cannot fail. */
static pb_ostream_t make_room(struct protobuf *buffer, size_t size)
{
	size += 2 * VARINT_MAX;
	vec_reserve(&buffer->bytes, buffer->bytes.count + size);
	return pb_ostream_from_buffer(buffer->bytes.items + buffer->bytes.count, size);
}

void protobuf_clear(struct protobuf *buffer)
{
	vec_free(&buffer->bytes);
}

void protobuf_number(struct protobuf *buffer, uint32_t field, uint64_t value)
{
	pb_ostream_t stream = make_room(buffer, 0);

	pb_encode_tag(&stream, PB_WT_VARINT, field);
	pb_encode_varint(&stream, value);
	buffer->bytes.count += stream.bytes_written;
}

void protobuf_fixed64(struct protobuf *buffer, uint32_t field, uint64_t value)
{
	pb_ostream_t stream = make_room(buffer, 0);

	pb_encode_tag(&stream, PB_WT_64BIT, field);
	pb_encode_fixed64(&stream, &value);
	buffer->bytes.count += stream.bytes_written;
}

void protobuf_bytes(struct protobuf *buffer, uint32_t field, const void *data, size_t size)
{
	pb_ostream_t stream = make_room(buffer, size);

	pb_encode_tag(&stream, PB_WT_STRING, field);
	pb_encode_string(&stream, data, size);
	buffer->bytes.count += stream.bytes_written;
}

void protobuf_text(struct protobuf *buffer, uint32_t field, const char *text)
{
	AUTO_FREE char *escaped = text_escape(text);

	protobuf_bytes(buffer, field, escaped, strlen(escaped));
}

void protobuf_packed(struct protobuf *buffer, uint64_t value)
{
	pb_ostream_t stream = make_room(buffer, 0);

	pb_encode_varint(&stream, value);
	buffer->bytes.count += stream.bytes_written;
}

/* Leaves one byte for the length, which is enough for most. */
size_t protobuf_begin(struct protobuf *buffer, uint32_t field)
{
	protobuf_bytes(buffer, field, "", 0);
	return buffer->bytes.count;
}

void protobuf_end(struct protobuf *buffer, size_t start)
{
	size_t size = buffer->bytes.count - start, extra;
	uint8_t length[VARINT_MAX];
	pb_ostream_t stream = pb_ostream_from_buffer(length, sizeof(length));

	pb_encode_varint(&stream, size);
	extra = stream.bytes_written - 1;
	if (extra) {
		vec_extend(&buffer->bytes, buffer->bytes.count + extra);
		memmove(buffer->bytes.items + start + extra, buffer->bytes.items + start, size);
	}
	memcpy(buffer->bytes.items + start - 1, length, stream.bytes_written);
}
