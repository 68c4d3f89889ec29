#include "runtimes/thread_local.h"

#include "arch/abi.h"
#include "base/text.h"
#include "binary/code/references.h"
#include "binary/elf/dynamic.h"

#define GLIBC_STRIDE 16
#define MUSL_STRIDE 8

struct search {
	reference_list references;
	size_t first; /* of those that use a slot which the loader fills for TLS */
	uint32_t type;
	uint64_t symbol_offset;
};

static void note_relocation(void *context, const struct dynamic_relocation *relocation)
{
	struct search *search = context;

	if (relocation->type != ARCH_RELOC_TLS_MODULE &&
	    relocation->type != ARCH_RELOC_TLS_OFFSET &&
	    relocation->type != ARCH_RELOC_TLS_DESCRIPTOR)
		return;
	for (size_t i = 0; i < search->first; i++)
		if (search->references.items[i].value == relocation->slot) {
			search->first = i;
			search->type = relocation->type;
			search->symbol_offset = relocation->value;
		}
}

static uint8_t stride_of(struct binary *binary)
{
	CLEANUP(dynamic_freep) struct dynamic *dynamic = NULL;

	if (dynamic_load(binary, &dynamic, NULL) == 0)
		vec_foreach(name, &dynamic->needed)
			if (streq(*name, "libc.so") || text_after(*name, "libc.musl"))
				return MUSL_STRIDE;
	return GLIBC_STRIDE;
}

/*
 * The code passes __tls_get_addr() a module's number and an offset. That offset is the symbol's, or
 * in the file; or it is 0, and the code adds the real one to the result.
 */
static bool find_in_module(struct binary *binary, const struct search *search,
			   struct thread_local_place *out)
{
	const struct reference *use = &search->references.items[search->first];
	uint64_t at, offset;

	if (search->first + 2 >= search->references.count || use[1].kind != REFERENCE_CALL ||
	    use[2].kind != REFERENCE_FIELD ||
	    !binary_address_to_offset(binary, use->value + sizeof(offset), &at) ||
	    binary_read(binary, at, &offset, sizeof(offset)) < 0)
		return false;
	offset = (search->symbol_offset ?: offset) + use[2].value;
	*out = (struct thread_local_place){ use->value, (int32_t)offset, THREAD_LOCAL_MODULE,
					    ARCH_THREAD_VECTOR, stride_of(binary) };
	return true;
}

bool thread_local_find(struct binary *binary, uint64_t function, size_t size,
		       struct thread_local_place *out)
{
	AUTO_VEC reference_list references = { 0 };
	struct search search;

	references_find(binary, function, size, &references);
	search = (struct search){ .references = references, .first = references.count };
	dynamic_visit_relocations(binary, note_relocation, &search);
	/* A program's own variables lie below the thread pointer, and libc's above it. */
	for (size_t i = 0; i < search.first; i++)
		if (references.items[i].kind == REFERENCE_THREAD &&
		    (int64_t)references.items[i].value < 0) {
			*out = (struct thread_local_place){
				.offset = (int32_t)references.items[i].value
			};
			return true;
		}
	if (search.first == references.count)
		return false;
	if (search.type == ARCH_RELOC_TLS_MODULE)
		return find_in_module(binary, &search, out);
	/* A descriptor's second word is the offset, in a library that was loaded at the start. */
	*out = (struct thread_local_place){
		.slot = references.items[search.first].value +
			(search.type == ARCH_RELOC_TLS_DESCRIPTOR ? sizeof(uint64_t) : 0),
		.model = THREAD_LOCAL_LOADED
	};
	return true;
}
