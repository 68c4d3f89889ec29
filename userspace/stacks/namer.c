#include "stacks/namer.h"

#include "base/alloc.h"
#include "base/idmap.h"

#define OFFSET_BITS 36
#define CACHE_MAX 262144

struct namer {
	struct trace_writer *writer;
	enum symbol_detail detail;
	const struct kernel_names *kernel;

	/* For one generation of the writer. */
	uint64_t generation;
	struct idmap places; /* where a place's frames are in `runs`: start and count */
	frame_list runs;
	struct idmap functions, kernel_frames;
};

struct namer *namer_new(struct trace_writer *writer, enum symbol_detail detail,
			const struct kernel_names *kernel)
{
	struct namer *namer = xcalloc(1, sizeof(*namer));

	namer->writer = writer;
	namer->detail = detail;
	namer->kernel = kernel;
	return namer;
}

static void forget(struct namer *namer)
{
	idmap_clear(&namer->places);
	idmap_clear(&namer->functions);
	idmap_clear(&namer->kernel_frames);
	vec_free(&namer->runs);
}

void namer_free(struct namer *namer)
{
	if (!namer)
		return;
	forget(namer);
	free(namer);
}

static void refresh(struct namer *namer)
{
	uint64_t generation = trace_writer_generation(namer->writer);

	if (generation != namer->generation ||
	    namer->places.count + namer->functions.count > CACHE_MAX)
		forget(namer);
	namer->generation = generation;
}

static uint64_t place_key(const struct mapped_file *file, uint64_t offset)
{
	return (uint64_t)mapped_file_id(file) << OFFSET_BITS |
	       (offset & ((1ULL << OFFSET_BITS) - 1));
}

static uint32_t define_object(struct namer *namer, struct mapped_file *file)
{
	struct trace_object object = {
		.path = mapped_file_path(file),
		.build_id = mapped_file_build_id(file),
		.kind = mapped_file_is_vdso(file) ? TRACE_OBJECT_VDSO : TRACE_OBJECT_FILE,
	};

	return trace_define_object(namer->writer, &object);
}

static struct lines *lines_of(const struct namer *namer, struct mapped_file *file)
{
	return namer->detail == SYMBOLS_LINES && mapped_file_symbols(file) ? mapped_file_lines(file)
									   : NULL;
}

uint32_t namer_function(struct namer *namer, struct mapped_file *file, uint64_t offset)
{
	const struct symbols *symbols = mapped_file_symbols(file);
	const struct symbol *symbol = symbols ? symbols_find(symbols, offset) : NULL;
	struct trace_function function = { .offset = symbol ? symbol->offset : offset };
	uint64_t key = place_key(file, function.offset);
	struct source_frame declared;
	struct lines *lines;
	uint32_t id;

	refresh(namer);
	id = idmap_get(&namer->functions, key);
	if (id)
		return id;
	function.object = define_object(namer, file);
	lines = lines_of(namer, file);
	if (symbol && lines && lines_find_declaration(lines, symbol->offset, &declared)) {
		function.file = declared.file;
		function.line = declared.line;
	}
	id = naming_define_function(namer->writer, function, symbol ? symbol->name : NULL);
	idmap_set(&namer->functions, key, id);
	return id;
}

/* Returns the new entry for `places`. */
static uint64_t define_place(struct namer *namer, struct mapped_file *file, uint64_t offset)
{
	struct trace_frame frame = { .function = namer_function(namer, file, offset),
				     .offset = offset };
	size_t start = namer->runs.count;

	naming_add_frames(namer->writer, lines_of(namer, file), define_object(namer, file), frame,
			  &namer->runs);
	return idmap_pair(start, namer->runs.count - start);
}

/* A frame in no file. Its function is known by the name, or by the offset if it has none. */
static uint32_t define_plain(struct namer *namer, struct trace_object object, const char *name,
			     uint64_t offset)
{
	struct trace_function function = { .object = trace_define_object(namer->writer, &object),
					   .offset = name ? 0 : offset };
	struct trace_frame frame = { .function =
					     naming_define_function(namer->writer, function, name),
				     .offset = offset };

	return trace_define_frame(namer->writer, &frame);
}

void namer_add_user(struct namer *namer, const struct mapping *mapping, uint64_t address,
		    frame_list *frames)
{
	uint64_t offset = address - mapping->start + mapping->offset, run;

	if (!mapping->file) {
		struct trace_object object = { .path = mapping->kind == MAPPING_PROBES ? "[uprobes]"
										       : "[anon]",
					       .kind = TRACE_OBJECT_ANONYMOUS };

		vec_push(frames, define_plain(namer, object, NULL, address));
		return;
	}
	refresh(namer);
	run = idmap_get(&namer->places, place_key(mapping->file, offset));
	if (!run) {
		run = define_place(namer, mapping->file, offset);
		idmap_set(&namer->places, place_key(mapping->file, offset), run);
	}
	for (uint32_t i = 0; i < (uint32_t)run; i++)
		vec_push(frames, namer->runs.items[(run >> 32) + i]);
}

/* A function that is compiled again, at another address, is still the same one. */
void namer_add_jit(struct namer *namer, const char *name, uint64_t address, frame_list *frames)
{
	struct trace_object object = { .path = "[jit]", .kind = TRACE_OBJECT_ANONYMOUS };

	vec_push(frames, define_plain(namer, object, name, address));
}

static uint32_t define_kernel_frame(struct namer *namer, uint64_t address)
{
	struct trace_object object = { .path = "[kernel]", .kind = TRACE_OBJECT_KERNEL };
	AUTO_FREE char *module = NULL;
	struct kernel_symbol symbol;

	/* Not by its address, which would give away the kernel's layout. */
	if (!kernel_names_find(namer->kernel, address, &symbol))
		return define_plain(namer, object, "[kernel]", 0);
	if (symbol.module)
		module = xasprintf("[%s]", symbol.module);
	object.path = module ?: object.path;
	return define_plain(namer, object, symbol.name, symbol.within);
}

void namer_add_kernel(struct namer *namer, uint64_t address, frame_list *frames)
{
	uint32_t frame;

	refresh(namer);
	frame = idmap_get(&namer->kernel_frames, address);
	if (!frame) {
		frame = define_kernel_frame(namer, address);
		idmap_set(&namer->kernel_frames, address, frame);
	}
	vec_push(frames, frame);
}
