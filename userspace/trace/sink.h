/* An open trace file, pipe or device: compresses blocks and writes them as chunks. It may block. */
#pragma once

#include "trace/block.h"

struct sink;

/* Takes `fd`. A write to a pipe that nobody reads gives up once `*abandoned` is set. */
struct sink *sink_new(int fd, const atomic_bool *abandoned);

/* Returns the bytes written. In a hurry it does not compress, if the disk is faster than that. */
ssize_t sink_write(struct sink *sink, const struct block *block, bool hurry);

/* Does nothing for what cannot be synchronised, such as a pipe. */
int sink_sync(struct sink *sink);

/* Frees it. Some file systems tell of a failed write only now. */
int sink_close(struct sink *sink);
