#include "export/protobuf.h"

#include "base/cleanup.h"
#include "base/text.h"

#include <pb_decode.h>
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

void protobuf_append(struct protobuf *buffer, struct protobuf_view fields)
{
	pb_ostream_t stream = make_room(buffer, fields.size);

	pb_write(&stream, fields.data, fields.size);
	buffer->bytes.count += stream.bytes_written;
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

static void keep_last(struct protobuf_view *view, size_t size)
{
	view->data += view->size - size;
	view->size = size;
}

bool protobuf_next(struct protobuf_view *rest, struct protobuf_field *field)
{
	pb_istream_t stream = pb_istream_from_buffer(rest->data, rest->size);
	pb_wire_type_t type;
	uint32_t size;
	bool ended;

	*field = (struct protobuf_field){ 0 };
	if (!pb_decode_tag(&stream, &type, &field->id, &ended))
		return false;
	if (type == PB_WT_STRING) {
		if (!pb_decode_varint32(&stream, &size) || size > stream.bytes_left)
			return false;
		keep_last(rest, stream.bytes_left);
		field->bytes = (struct protobuf_view){ rest->data, size };
		keep_last(rest, rest->size - size);
		return true;
	}
	if (type == PB_WT_VARINT ? !pb_decode_varint(&stream, &field->number)
				 : !pb_skip_field(&stream, type))
		return false;
	keep_last(rest, stream.bytes_left);
	return true;
}

bool protobuf_next_packed(struct protobuf_view *rest, uint64_t *value)
{
	pb_istream_t stream = pb_istream_from_buffer(rest->data, rest->size);

	if (!pb_decode_varint(&stream, value))
		return false;
	keep_last(rest, stream.bytes_left);
	return true;
}

struct protobuf_field protobuf_find(struct protobuf_view message, uint32_t id)
{
	struct protobuf_field field;

	while (protobuf_next(&message, &field))
		if (field.id == id)
			return field;
	return (struct protobuf_field){ 0 };
}

bool protobuf_equals(struct protobuf_view bytes, const char *text)
{
	return bytes.size == strlen(text) && (!bytes.size || !memcmp(bytes.data, text, bytes.size));
}
