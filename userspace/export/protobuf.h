/* Protocol buffers, encoded field by field into memory. A zeroed one is empty. */
#pragma once

#include "base/vec.h"

#include <stdint.h>

struct protobuf {
	VEC(uint8_t) bytes;
};

void protobuf_clear(struct protobuf *buffer);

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
