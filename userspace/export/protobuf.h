/* Protocol buffers in memory, written and read field by field. A zeroed one is empty. */
#pragma once

#include "base/vec.h"

#include <stdbool.h>
#include <stdint.h>

struct protobuf {
	VEC(uint8_t) bytes;
};

/* Encoded fields, a packed list or a text, in somebody else's memory. */
struct protobuf_view {
	const uint8_t *data;
	size_t size;
};

void protobuf_clear(struct protobuf *buffer);

static inline struct protobuf_view protobuf_view(const struct protobuf *buffer)
{
	return (struct protobuf_view){ buffer->bytes.items, buffer->bytes.count };
}

/* Fields that are encoded already. */
void protobuf_append(struct protobuf *buffer, struct protobuf_view fields);

/* For bool, enum, uint and int fields; a negative number must be widened with its sign. */
void protobuf_number(struct protobuf *buffer, uint32_t field, uint64_t value);
void protobuf_fixed64(struct protobuf *buffer, uint32_t field, uint64_t value);
void protobuf_bytes(struct protobuf *buffer, uint32_t field, const void *data, size_t size);

/* Untrusted text, escaped as for a terminal: the readers print it on one. */
void protobuf_text(struct protobuf *buffer, uint32_t field, const char *text);

/* A nested message or a packed list lies between these two; pass on what the first returns. */
size_t protobuf_begin(struct protobuf *buffer, uint32_t field);
void protobuf_end(struct protobuf *buffer, size_t start);

/* An item of a packed list. */
void protobuf_packed(struct protobuf *buffer, uint64_t value);

struct protobuf_field {
	uint32_t id;
	uint64_t number;	    /* of a varint */
	struct protobuf_view bytes; /* of a text, a message or a packed list */
};

/* These take the first item off `rest`. False at its end, or at damage, which they leave there. */
bool protobuf_next(struct protobuf_view *rest, struct protobuf_field *field);
bool protobuf_next_packed(struct protobuf_view *rest, uint64_t *value);

/* The first field with that id, or a zeroed one. */
struct protobuf_field protobuf_find(struct protobuf_view message, uint32_t id);

bool protobuf_equals(struct protobuf_view bytes, const char *text);
