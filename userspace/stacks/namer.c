#include "stacks/namer.h"

#include "base/alloc.h"
#include "base/cache.h"
#include "stacks/place.h"
#include "stacks/source_finder.h"

#define PLACES_MAX 262144
#define SOURCES_MAX_BYTES (16 << 20)

/* In keys, above a place_key(). */
#define KEY_FUNCTION (UINT64_C(1) << 63)
#define KEY_DEEP (UINT64_C(1) << 62)

struct namer {
	struct trace_writer *writer;
	bool wants_lines;
	const struct kernel_names *kernel;
	struct source_finder *finder;
	struct idmap tickets; /* the open ones, by key */
	struct cache sources; /* what the finder has found, by key */
	frame_list scratch;

	/* For one generation of the writer. */
	struct cache ids; /* by key: a function's id, or the start and count of frames in `runs` */
	frame_list runs;
	struct cache kernel_frames;
};

static size_t source_cost(const void *source)
{
	return ((const struct place_source *)source)->bytes;
}

static void on_found(void *context, const struct source_request *request, bool is_final);

struct namer *namer_new(struct trace_writer *writer, enum symbol_detail detail,
			const struct kernel_names *kernel)
{
	struct namer *namer = xmalloc(sizeof(*namer));

	*namer = (struct namer){
		.writer = writer,
		.wants_lines = detail == SYMBOLS_LINES,
		.kernel = kernel,
		.finder = source_finder_new(detail == SYMBOLS_LINES, on_found, namer),
		.sources = { .limit = SOURCES_MAX_BYTES, .cost = source_cost, .release = free },
		.ids.limit = PLACES_MAX,
		.kernel_frames.limit = PLACES_MAX,
	};
	return namer;
}

void namer_free(struct namer *namer)
{
	if (!namer)
		return;
	source_finder_free(namer->finder);
	idmap_clear(&namer->tickets);
	cache_clear(&namer->sources);
	cache_clear(&namer->ids);
	cache_clear(&namer->kernel_frames);
	vec_free(&namer->runs);
	vec_free(&namer->scratch);
	free(namer);
}

void namer_begin(struct namer *namer)
{
	uint64_t generation = trace_writer_generation(namer->writer);

	if (generation != namer->ids.generation || namer->runs.count > (size_t)4 * PLACES_MAX) {
		cache_clear(&namer->ids);
		vec_free(&namer->runs);
	}
	namer->ids.generation = generation;
	cache_set_generation(&namer->kernel_frames, generation);
}

static struct trace_object object_of(const struct mapped_file *file)
{
	return (struct trace_object){
		.path = mapped_file_path(file),
		.build_id = mapped_file_build_id(file),
		.kind = mapped_file_is_vdso(file) ? TRACE_OBJECT_VDSO : TRACE_OBJECT_FILE,
	};
}

static uint64_t key_of(const struct source_request *place)
{
	return place_key(place->file, place->offset) |
	       (place->kind == TRACE_LATE_FUNCTION ? KEY_FUNCTION : 0);
}

/* NULL while the file's symbols are being loaded. */
static const struct symbol *symbol_of(const struct source_request *place)
{
	void *symbols;

	mapped_file_try_part(place->file, &symbols_part, &symbols);
	return symbols ? symbols_find(symbols, place->offset) : NULL;
}

/* These two define a place by its symbol and its source, as far as it has them. */

static uint32_t define_function(struct namer *namer, const struct source_request *place,
				const struct symbol *symbol, uint32_t ticket)
{
	struct trace_object object = object_of(place->file);
	struct trace_function function = { .object = trace_define_object(namer->writer, &object),
					   .ticket = ticket };

	function.offset = symbol ? symbol->offset : place->offset;
	if (place->source) {
		function.file = place->source->declared.file;
		function.line = place->source->declared.line;
	}
	return naming_define_function(namer->writer, function, symbol ? symbol->name : NULL);
}

static void define_frames(struct namer *namer, const struct source_request *place, uint32_t ticket,
			  frame_list *frames)
{
	const struct place_source *source = place->source;
	struct trace_object object = object_of(place->file);
	struct trace_frame frame = { .function = define_function(namer, place, symbol_of(place), 0),
				     .offset = place->offset,
				     .ticket = ticket };

	naming_add_frames(namer->writer, source ? source->frames : NULL, source ? source->count : 0,
			  trace_define_object(namer->writer, &object), frame, frames);
}

/* Gives the place its source if that is known, and else a ticket if there is more to know. */
static void look_up(struct namer *namer, struct source_request *place)
{
	uint64_t key = key_of(place);

	place->ticket = idmap_get(&namer->tickets, key);
	if (place->ticket)
		return;
	if (!place->lacks_symbol) {
		place->source = cache_get_pointer(&namer->sources, key);
		if (place->source || !namer->wants_lines ||
		    !mapped_file_may_have_lines(place->file))
			return;
	}
	place->ticket = trace_new_ticket(namer->writer);
	idmap_set(&namer->tickets, key, place->ticket);
	source_finder_add(namer->finder, place);
}

struct late_name {
	struct namer *namer;
	const struct source_request *place;
};

static uint32_t define_late_name(void *context)
{
	const struct late_name *late = context;
	struct namer *namer = late->namer;

	if (late->place->kind == TRACE_LATE_FUNCTION)
		return define_function(namer, late->place, symbol_of(late->place), 0);
	namer->scratch.count = 0;
	define_frames(namer, late->place, 0, &namer->scratch);
	return trace_define_stack(namer->writer, namer->scratch.items, namer->scratch.count,
				  TRACE_WHOLE);
}

/* Frames that have the ticket stay in use, since defining them again would only add bytes. */
static void on_found(void *context, const struct source_request *request, bool is_final)
{
	struct namer *namer = context;
	uint64_t key = key_of(request);
	bool has_nothing_new = request->kind == TRACE_LATE_FUNCTION && !request->source;

	trace_answer_ticket(namer->writer,
			    &(struct trace_answer){ request->kind, request->ticket, !is_final,
						    has_nothing_new ? NULL : define_late_name,
						    &(struct late_name){ namer, request } });
	if (!is_final)
		return;
	idmap_remove(&namer->tickets, key);
	cache_remove(&namer->ids, key | KEY_DEEP);
	cache_remove(&namer->sources, key);
	if (request->source)
		cache_add(&namer->sources, key, (uintptr_t)request->source);
}

bool namer_poll(struct namer *namer)
{
	return source_finder_poll(namer->finder);
}

uint32_t namer_function(struct namer *namer, struct mapped_file *file, const struct symbol *symbol)
{
	struct source_request place = { .file = file,
					.offset = symbol->offset,
					.kind = TRACE_LATE_FUNCTION };
	uint32_t id;

	namer_begin(namer);
	id = cache_get(&namer->ids, key_of(&place));
	if (!id) {
		look_up(namer, &place);
		id = define_function(namer, &place, symbol, place.ticket);
		cache_add(&namer->ids, key_of(&place), id);
	}
	return id;
}

bool namer_add_known_place(struct namer *namer, uint64_t place, bool is_deep, frame_list *frames)
{
	uint64_t run = cache_get(&namer->ids, place | (is_deep ? KEY_DEEP : 0));

	for (uint32_t i = 0; i < (uint32_t)run; i++)
		vec_push(frames, namer->runs.items[(run >> 32) + i]);
	return run;
}

void namer_add_place(struct namer *namer, struct mapped_file *file, uint64_t offset, bool is_deep,
		     frame_list *frames)
{
	struct source_request place = { .file = file, .offset = offset, .kind = TRACE_LATE_FRAME };
	size_t start = namer->runs.count;
	void *symbols;

	place.lacks_symbol = mapped_file_try_part(file, &symbols_part, &symbols) == -EINPROGRESS;
	if (symbols || place.lacks_symbol)
		look_up(namer, &place);
	define_frames(namer, &place, place.ticket, &namer->runs);
	cache_add(&namer->ids, key_of(&place) | (is_deep ? KEY_DEEP : 0),
		  idmap_pair(start, namer->runs.count - start));
	namer_add_known_place(namer, key_of(&place), is_deep, frames);
}

/*
 * Its function is known by the name alone, since a JIT compiles one again at another address. So
 * all of an object's generated code that has no name is one function.
 */
static uint32_t define_plain(struct namer *namer, struct trace_object object, const char *name,
			     uint64_t start, uint64_t offset)
{
	struct trace_function function = { .object = trace_define_object(namer->writer, &object),
					   .offset = start };
	struct trace_frame frame = { .function =
					     naming_define_function(namer->writer, function, name),
				     .offset = offset };

	return trace_define_frame(namer->writer, &frame);
}

void namer_add_address(struct namer *namer, const struct mapping *mapping, uint64_t address,
		       const char *jit_name, frame_list *frames)
{
	struct trace_object object = { .path = mapping->kind == MAPPING_PROBES ? "[uprobes]"
									       : "[anon]",
				       .kind = TRACE_OBJECT_ANONYMOUS };
	uint64_t start = 0;

	if (jit_name) {
		object.path = "[jit]";
	} else if (mapping->file) {
		object = object_of(mapping->file);
		address += mapping->offset - mapping->start;
		/* A JIT shares its mapping. Otherwise this is a program that could not be read. */
		start = mapping->is_shared ? 0 : address;
	}
	vec_push(frames, define_plain(namer, object, jit_name, start, address));
}

static uint32_t define_kernel_frame(struct namer *namer, uint64_t address)
{
	struct trace_object object = { .path = "[kernel]", .kind = TRACE_OBJECT_KERNEL };
	AUTO_FREE char *module = NULL;
	struct kernel_symbol symbol;

	/* Not by its address, which would give away the kernel's layout. */
	if (!kernel_names_find(namer->kernel, address, &symbol))
		return define_plain(namer, object, "[kernel]", 0, 0);
	if (symbol.module)
		module = xasprintf("[%s]", symbol.module);
	object.path = module ?: object.path;
	return define_plain(namer, object, symbol.name, 0, symbol.within);
}

void namer_add_kernel(struct namer *namer, uint64_t address, frame_list *frames)
{
	uint32_t frame = cache_get(&namer->kernel_frames, address);

	if (!frame) {
		frame = define_kernel_frame(namer, address);
		cache_add(&namer->kernel_frames, address, frame);
	}
	vec_push(frames, frame);
}
