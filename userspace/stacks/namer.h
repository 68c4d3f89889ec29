/* Turns addresses into the trace's frames, looking each distinct one up once. */
#pragma once

#include "binary/symbols/naming.h"
#include "options/capture_options.h"
#include "stacks/kernel_names.h"
#include "target/process.h"

struct namer;

/* Both pointers are borrowed. */
struct namer *namer_new(struct trace_writer *writer, enum symbol_detail detail,
			const struct kernel_names *kernel);
void namer_free(struct namer *namer);

/*
 * These append the frames at an address, outermost first: more than one if code was inlined there.
 */
void namer_add_user(struct namer *namer, const struct mapping *mapping, uint64_t address,
		    frame_list *frames);
void namer_add_jit(struct namer *namer, const char *name, uint64_t address, frame_list *frames);
void namer_add_kernel(struct namer *namer, uint64_t address, frame_list *frames);

/* The function that holds the offset. */
uint32_t namer_function(struct namer *namer, struct mapped_file *file, uint64_t offset);
