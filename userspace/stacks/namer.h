/*
 * Turns places and addresses into the trace's frames, looking each distinct one up once. It never
 * waits for a file: a place whose symbol or source is not known yet gets a ticket, which is
 * answered later (see trace/writer.h). For the sequencer.
 */
#pragma once

#include "binary/symbols/naming.h"
#include "options/capture_options.h"
#include "stacks/kernel_names.h"
#include "target/address_space.h"

struct namer;

/* Both pointers are borrowed. */
struct namer *namer_new(struct trace_writer *writer, enum symbol_detail detail,
			const struct kernel_names *kernel);
void namer_free(struct namer *namer);

/* Before the frames of each stack. */
void namer_begin(struct namer *namer);

/*
 * These append the frames at a place, outermost first: more than one if code was inlined there. A
 * stack `is_deep` if inlined frames could take it past the limit. The first is the quick way, by a
 * place_key(), and fails for a place that is new.
 */
bool namer_add_known_place(struct namer *namer, uint64_t place, bool is_deep, frame_list *frames);
void namer_add_place(struct namer *namer, struct mapped_file *file, uint64_t offset, bool is_deep,
		     frame_list *frames);

/* For code that is in no ELF file. `jit_name` may be NULL. */
void namer_add_address(struct namer *namer, const struct mapping *mapping, uint64_t address,
		       const char *jit_name, frame_list *frames);
void namer_add_kernel(struct namer *namer, uint64_t address, frame_list *frames);

uint32_t namer_function(struct namer *namer, struct mapped_file *file, const struct symbol *symbol);

/* Answers some of the tickets that can be. True if there are more to answer at once. */
bool namer_poll(struct namer *namer);
