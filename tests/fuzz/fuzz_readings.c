/*
 * The small readers of what others have written. The first byte chooses one:
 *
 *   m  an address of 8 bytes, and a target's memory from there on: Go's profile, or a heap
 *   k  lines from the KFD driver
 *   p  a profile that comes back from the spool, on its way to OTLP
 */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "export/otlp.h"
#include "modes/gpu/rocm/kfd_messages.h"
#include "modes/memory/block_state.h"
#include "modes/memory/go_buckets.h"
#include "tests/fuzz/fuzz.h"

#include <assert.h>
#include <sys/mman.h>

#define ADDRESS_MASK ((UINT64_C(1) << 47) - 1)
#define VARIABLES_SIZE 32
#define BLOCK_ALIGNMENT 16
#define MAX_BLOCKS 64

/* The memory starts with the rate, and the variables that may point to buckets. */
static void read_go_profile(int memory, uint64_t start)
{
	const struct go_program program = { .lists = { { .size = VARIABLES_SIZE } } };
	CLEANUP(go_buckets_clear) struct go_buckets found = { 0 };

	go_buckets_read(memory, &program, start, &found);
	vec_foreach(bucket, &found.buckets)
		assert(bucket->first_pc + bucket->pc_count <= found.pcs.count);
}

/* Each is looked at as if new, and then as if it had changed. */
static void look_at_blocks(int memory, uint64_t start, const uint8_t *data, size_t size)
{
	for (size_t at = BLOCK_ALIGNMENT; at < MIN(size, (size_t)MAX_BLOCKS * BLOCK_ALIGNMENT);
	     at += BLOCK_ALIGNMENT) {
		struct block_look look = { start + at, .allocator = ALLOCATOR_GLIBC + size % 3 };

		memcpy(&look.size, data + at - sizeof(look.size), sizeof(look.size));
		look.size -= MIN(look.size, BLOCK_ALIGNMENT);
		block_look_at(memory, &look);
		look.content++;
		block_look_at(memory, &look);
	}
}

static void read_memory(const uint8_t *data, size_t size)
{
	AUTO_CLOSE int memory = memfd_create("memory", MFD_CLOEXEC);
	uint64_t start;

	if (size < sizeof(start))
		return;
	memcpy(&start, data, sizeof(start));
	start &= ADDRESS_MASK;
	data += sizeof(start);
	size -= sizeof(start);
	if (pwrite(memory, data, size, (off_t)start) != (ssize_t)size)
		abort();
	read_go_profile(memory, start);
	look_at_blocks(memory, start, data, size);
}

static void read_kfd_lines(const uint8_t *data, size_t size)
{
	CLEANUP(kfd_messages_clear) struct kfd_messages messages = { .boot_to_ours_ns = -100 };
	AUTO_FREE char *text = strndup((const char *)data, size);
	struct kfd_happening got;

	for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
		if (kfd_messages_add(&messages, 0, line, size, &got))
			assert(got.gpu.duration_ns <= got.time_ns);
}

static void translate_profile(const uint8_t *data, size_t size)
{
	CLEANUP(otlp_request_freep) struct otlp_request *request = otlp_request_new();
	CLEANUP(pprof_parts_clear) struct pprof_parts parts = { 0 };
	CLEANUP(series_clear) struct series series = { .service = xstrdup("fuzzed") };
	struct protobuf_field field;
	struct protobuf_view encoded;

	if (!pprof_read((struct protobuf_view){ data, size }, &parts))
		return;
	otlp_request_add(request, &series, &parts, size % 2 ? "samples" : NULL);
	encoded = otlp_request_finish(request);
	while (protobuf_next(&encoded, &field))
		continue;
	assert(!encoded.size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size && data[0] == 'm')
		read_memory(data + 1, size - 1);
	else if (size && data[0] == 'k')
		read_kfd_lines(data + 1, size - 1);
	else if (size && data[0] == 'p')
		translate_profile(data + 1, size - 1);
	return 0;
}
