/* Finds the sound chunks of an untrusted trace file, and steps over what lies between them. */
#pragma once

#include "base/error.h"
#include "base/vec.h"
#include "trace/format.h"
#include "trace/varint.h"

/* A file as it was when it was opened: what is appended later is not seen. */
struct trace_source {
	int fd;
	uint32_t version, file_id;
	uint64_t size;
	uint8_t *copy; /* all of it, between trace_source_load() and _unload(); or NULL */
	bool is_live;  /* a capture was still writing it */
};

/* Checks the preamble. A pipe is first copied to a temporary file. */
int trace_source_open(const char *path, struct trace_source *source, struct error *error);

/* Each lane's scanner reads every head. For a small file, this saves those system calls. */
void trace_source_load(struct trace_source *source);
void trace_source_unload(struct trace_source *source);

struct damage {
	uint64_t places, bytes;
	uint64_t first_offset;
	uint64_t oversized; /* chunks past CHUNK_BODY_MAX */
};

void damage_add(struct damage *damage, const struct damage *more);

struct scanner {
	const struct trace_source *source;
	struct chunk_head head; /* of the current chunk */
	uint64_t head_offset, next_offset;
	uint32_t next_sequence;
	struct damage gaps;	  /* between chunks; the same for every scanner of the file */
	struct damage bad_bodies; /* among those that were asked for */
	VEC(uint8_t) stored, inflated;
	struct libdeflate_decompressor
		*inflater; /* made at the first need; zlib takes twice as long */
};

void scanner_init(struct scanner *scanner, const struct trace_source *source);
void scanner_release(struct scanner *scanner);

/* Moves to the next chunk, of which it reads only the head. False at the end of the file. */
bool scanner_next(struct scanner *scanner);

/* The current chunk's body, valid until the next call. False, and noted, if it is damaged. */
bool scanner_body(struct scanner *scanner, struct record_cursor *body);

/* Notes that the current chunk's body makes no sense. */
void scanner_reject(struct scanner *scanner);
