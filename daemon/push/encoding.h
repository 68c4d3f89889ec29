/* The encodings that both the spool and the requests use. */
#pragma once

#include "export/protobuf.h"

#include <stdio.h>

/* Both replace what `out` holds. The second is false for damaged data, or more than `size_max`. */
void gzip_compress(struct protobuf_view data, struct protobuf *out);
bool gzip_inflate(struct protobuf_view data, size_t size_max, struct protobuf *out);

void percent_encode(FILE *out, const char *text);

/* In place; returns `text`. */
char *percent_decode(char *text);
