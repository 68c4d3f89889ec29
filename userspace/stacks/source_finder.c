#include "stacks/source_finder.h"

#include "base/alloc.h"
#include "base/vec.h"

#include <stdatomic.h>

#define RESULTS_PER_POLL 256

typedef VEC(struct source_request) request_list;

/* A loader has it until it is done. If the finder has gone by then, the loader frees it. */
struct lookup {
	const struct symbols *symbols;
	request_list requests;
	_Atomic bool is_done;
	size_t told;
};

struct file_requests {
	struct mapped_file *file; /* held */
	request_list waiting;
	size_t symbols_told; /* of those that are waiting */
	struct lookup *lookup;
};

struct source_finder {
	bool wants_lines;
	source_found found;
	void *context;
	VEC(struct file_requests) files;
};

struct source_finder *source_finder_new(bool wants_lines, source_found found, void *context)
{
	struct source_finder *finder = xmalloc(sizeof(*finder));

	*finder = (struct source_finder){ .wants_lines = wants_lines,
					  .found = found,
					  .context = context };
	return finder;
}

static void lookup_free(struct lookup *lookup)
{
	for (size_t i = lookup->told; i < lookup->requests.count; i++)
		free(lookup->requests.items[i].source);
	vec_free(&lookup->requests);
	free(lookup);
}

static void file_requests_clear(struct file_requests *requests)
{
	if (requests->lookup && atomic_exchange(&requests->lookup->is_done, true))
		lookup_free(requests->lookup);
	vec_free(&requests->waiting);
	mapped_file_unref(requests->file);
}

void source_finder_free(struct source_finder *finder)
{
	vec_foreach(requests, &finder->files)
		file_requests_clear(requests);
	vec_free(&finder->files);
	free(finder);
}

void source_finder_add(struct source_finder *finder, const struct source_request *request)
{
	size_t i = 0;

	while (i < finder->files.count && finder->files.items[i].file != request->file)
		i++;
	if (i == finder->files.count)
		vec_push(&finder->files, { .file = mapped_file_ref(request->file) });
	vec_push(&finder->files.items[i].waiting, *request);
}

static size_t text_size(const char *text)
{
	return text ? strnlen(text, TRACE_MAX_TEXT) + 1 : 0;
}

static const char *copy_text(char **room, const char *text)
{
	size_t size = text_size(text);

	if (!text)
		return NULL;
	memcpy(*room, text, size - 1);
	*room += size;
	return *room - size;
}

static struct place_source *find_source(struct lines *lines, const struct symbols *symbols,
					const struct source_request *request)
{
	const struct symbol *symbol = symbols_find(symbols, request->offset);
	struct source_frame declared, frames[LINES_MAX_INLINE];
	AUTO_FREE char *declared_in = NULL;
	struct place_source *source;
	size_t count = 0, bytes;
	char *room;

	if (symbol && lines_find_declaration(lines, symbol->offset, &declared) && declared.file)
		declared_in = xstrdup(declared.file);
	if (request->kind == TRACE_LATE_FRAME)
		count = lines_find(lines, request->offset, frames);
	bytes = sizeof(*source) + count * sizeof(*frames) + text_size(declared_in);
	for (size_t i = 0; i < count; i++)
		bytes += text_size(frames[i].function) + text_size(frames[i].file);

	source = xcalloc(1, bytes);
	source->bytes = bytes;
	source->count = count;
	room = (char *)(source->frames + count);
	source->declared.file = copy_text(&room, declared_in);
	source->declared.line = declared_in ? declared.line : 0;
	for (size_t i = 0; i < count; i++) {
		source->frames[i].function = copy_text(&room, frames[i].function);
		source->frames[i].file = copy_text(&room, frames[i].file);
		source->frames[i].line = frames[i].line;
	}
	return source;
}

static void look_up(void *context, struct lines *lines)
{
	struct lookup *lookup = context;

	vec_foreach(request, &lookup->requests)
		if (lines && !lookup->is_done)
			request->source = find_source(lines, lookup->symbols, request);
	if (atomic_exchange(&lookup->is_done, true))
		lookup_free(lookup);
}

static void start_lookup(struct file_requests *requests, const struct symbols *symbols,
			 bool needs_lines)
{
	struct lookup *lookup = requests->lookup = xmalloc(sizeof(*lookup));

	*lookup = (struct lookup){ .symbols = symbols,
				   .requests = requests->waiting,
				   .is_done = !needs_lines };
	requests->waiting = (request_list){ 0 };
	requests->symbols_told = 0;
	if (needs_lines)
		mapped_file_request_lines(requests->file, look_up, lookup);
}

static void advance(struct source_finder *finder, struct file_requests *requests, size_t *budget)
{
	struct lookup *lookup;
	bool needs_lines;
	void *symbols;

	if (mapped_file_try_part(requests->file, &symbols_part, &symbols) == -EINPROGRESS)
		return;
	needs_lines = finder->wants_lines && symbols && mapped_file_may_have_lines(requests->file);
	while (needs_lines && requests->symbols_told < requests->waiting.count) {
		const struct source_request *request =
			&requests->waiting.items[requests->symbols_told];

		if (request->lacks_symbol && !*budget)
			return;
		if (request->lacks_symbol)
			finder->found(finder->context, request, false);
		*budget -= request->lacks_symbol;
		requests->symbols_told++;
	}
	if (!requests->lookup)
		start_lookup(requests, symbols, needs_lines);
	lookup = requests->lookup;
	if (!lookup->is_done)
		return;
	for (; *budget && lookup->told < lookup->requests.count; --*budget)
		finder->found(finder->context, &lookup->requests.items[lookup->told++], true);
	if (lookup->told < lookup->requests.count)
		return;
	lookup_free(TAKE(requests->lookup));
	if (requests->waiting.count)
		advance(finder, requests, budget);
}

bool source_finder_poll(struct source_finder *finder)
{
	size_t budget = RESULTS_PER_POLL, kept = 0;

	vec_foreach(requests, &finder->files) {
		advance(finder, requests, &budget);
		if (requests->lookup || requests->waiting.count)
			finder->files.items[kept++] = *requests;
		else
			file_requests_clear(requests);
	}
	finder->files.count = kept;
	return !budget;
}
