#include "binary/symbols/symbols.h"

#include "base/alloc.h"
#include "base/text.h"
#include "binary/elf/debug_file.h"
#include "binary/elf/sort.h"
#include "binary/symbols/symbol_sources.h"
#include "binary/unwind/eh_frame.h"
#include "binary/unwind/infer_frames.h"

#define PLT_SUFFIX "@plt"
/* How far back a search looks for a function that has others inside it. */
#define MAX_NESTED 64

struct symbols {
	struct symbol *all;
	size_t count;
	VEC(struct symbol) inferred; /* in the code that `all` does not cover */
	struct blob table;	     /* a string table of the file, if names are left in one */
	char *names;		     /* the others */
	size_t names_size;
	bool stripped;
};

static size_t leading_underscores(const struct candidate *candidate)
{
	size_t count = 0;

	while (count < candidate->length && candidate->name[count] == '_')
		count++;
	return count;
}

/* The vDSO also exports the C library's names, which would show as calling themselves. */
static bool is_vdso_name(const struct candidate *candidate)
{
	return candidate->name && text_after(candidate->name, "__vdso_");
}

static int compare_names(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;

	return COMPARE(a->length, b->length) ?: a->length ? memcmp(a->name, b->name, a->length) : 0;
}

/* The name that a programmer would have called: malloc, not __libc_malloc or __GI___libc_malloc. */
static int compare_merit(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;

	return COMPARE(!a->name, !b->name) ?: COMPARE(a->is_label, b->is_label) ?:
	       COMPARE(!a->size, !b->size) ?:
	       COMPARE(a->flags & SYMBOL_OLD_VERSION, b->flags & SYMBOL_OLD_VERSION) ?:
	       COMPARE(b->flags & SYMBOL_GLOBAL, a->flags & SYMBOL_GLOBAL) ?:
	       COMPARE(is_vdso_name(b), is_vdso_name(a)) ?:
	       COMPARE(leading_underscores(a), leading_underscores(b)) ?:
	       COMPARE(a->length, b->length) ?: COMPARE(a->is_weak, b->is_weak) ?:
	       compare_names(a, b);
}

static int compare_names_then_merit(const void *a, const void *b)
{
	return compare_names(a, b) ?: compare_merit(a, b);
}

/* Leaves the distinct names of one offset, the best first, and returns how many. */
static size_t rank_aliases(struct candidate *aliases, size_t count)
{
	size_t kept = 1;

	if (count == 1)
		return 1;
	qsort(aliases, count, sizeof(*aliases), compare_names_then_merit);
	for (size_t i = 1; i < count; i++)
		if (compare_names(&aliases[kept - 1], &aliases[i]) != 0)
			aliases[kept++] = aliases[i];
	qsort(aliases, kept, sizeof(*aliases), compare_merit);
	return kept > 1 && !aliases[kept - 1].name ? kept - 1 : kept;
}

/*
 * The FDE of a signal trampoline starts a byte early, for those who look before a return address.
 */
static struct fde_range function_of(const struct eh_frame *frame, const struct fde_range *range)
{
	struct fde_range function = *range;

	if (range->offset % 2 && range->size > 1 &&
	    eh_frame_fde(frame, range).cie.is_signal_frame) {
		function.offset++;
		function.size--;
	}
	return function;
}

static void find_missing_size(struct candidate *candidate, const struct eh_frame *frame)
{
	const struct fde_range *range = eh_frame_find(frame, candidate->offset);

	if (range && function_of(frame, range).offset == candidate->offset)
		candidate->size = range->offset + range->size - candidate->offset;
}

static void settle_candidates(struct candidates *candidates, const struct eh_frame *frame)
{
	struct candidate *all = candidates->all.items;
	size_t count = 0, kept = 0;

	vec_foreach(candidate, &candidates->all) {
		if (!candidate->size)
			find_missing_size(candidate, frame);
		if (candidate->size || !candidate->is_label)
			all[count++] = *candidate;
	}
	sort_by_offset(all, count, sizeof(*all));
	for (size_t first = 0, end; first < count; first = end) {
		size_t distinct;

		for (end = first + 1; end < count && all[end].offset == all[first].offset;)
			end++;
		distinct = rank_aliases(all + first, end - first);
		for (size_t i = 0; i < distinct; i++) {
			all[kept] = all[first + i];
			all[kept++].flags |= i ? SYMBOL_ALIAS : 0;
		}
	}
	candidates->all.count = kept;
}

static bool is_whole_in(const struct blob *table, const struct candidate *candidate)
{
	return (uintptr_t)candidate->name - (uintptr_t)table->data < table->size &&
	       !candidate->name[candidate->length] && !(candidate->flags & SYMBOL_PLT);
}

/* In a large C++ program that is megabytes, which a copy would double for a moment. */
static void keep_table_of_mostly_names(struct symbols *symbols, struct candidates *candidates)
{
	struct blob *largest = candidates->texts.items;
	size_t used = 0;

	vec_foreach(text, &candidates->texts)
		largest = text->size > largest->size ? text : largest;
	if (!candidates->texts.count)
		return;
	vec_foreach(candidate, &candidates->all)
		used += is_whole_in(largest, candidate) ? candidate->length + 1 : 0;
	if (used < largest->size / 4 * 3)
		return;
	symbols->table = *largest;
	*largest = (struct blob){ 0 };
}

static const char *keep_name(struct symbols *symbols, const struct candidate *candidate)
{
	char *name = symbols->names + symbols->names_size, *end;

	if (!candidate->name || is_whole_in(&symbols->table, candidate))
		return candidate->name;
	end = mempcpy(name, candidate->name, candidate->length);
	end = stpcpy(end, candidate->flags & SYMBOL_PLT ? PLT_SUFFIX : "");
	symbols->names_size += end + 1 - name;
	return name;
}

static void mark_returned_to(struct symbols *symbols, uint64_t offset)
{
	for (size_t i = symbols->count; i && symbols->all[i - 1].offset == offset; i--)
		symbols->all[i - 1].flags |= SYMBOL_RETURNED_TO;
}

/* Merges the named functions with those that only .eh_frame knows. */
static void merge(struct symbols *symbols, const struct candidates *candidates,
		  const struct eh_frame *frame)
{
	const struct candidate *named = candidates->all.items;
	size_t count = candidates->all.count, next = 0;
	uint64_t covered = 0;

	for (size_t i = 0; i <= frame->ranges.count; i++) {
		struct fde_range function = { .offset = UINT32_MAX };

		if (i < frame->ranges.count)
			function = function_of(frame, &frame->ranges.items[i]);
		for (; next < count && named[next].offset <= function.offset; next++) {
			const struct candidate *c = &named[next];

			symbols->all[symbols->count++] =
				(struct symbol){ c->offset, c->size, c->flags,
						 keep_name(symbols, c) };
			covered = MAX(covered, c->offset + MAX(c->size, 1));
		}
		if (function.size && function.offset >= covered)
			symbols->all[symbols->count++] =
				(struct symbol){ .offset = function.offset, .size = function.size };
		if (function.size && function.offset != frame->ranges.items[i].offset)
			mark_returned_to(symbols, function.offset);
	}
}

static int build(struct symbols *symbols, struct candidates *candidates,
		 const struct eh_frame *frame)
{
	size_t text_size = 1;

	settle_candidates(candidates, frame);
	keep_table_of_mostly_names(symbols, candidates);
	vec_foreach(candidate, &candidates->all)
		if (!is_whole_in(&symbols->table, candidate))
			text_size += candidate->length +
				     (candidate->flags & SYMBOL_PLT ? sizeof(PLT_SUFFIX) : 1);
	symbols->names = malloc(text_size);
	symbols->all = reallocarray(NULL, candidates->all.count + frame->ranges.count + 1,
				    sizeof(*symbols->all));
	if (!symbols->names || !symbols->all)
		return -EFBIG;
	merge(symbols, candidates, frame);
	symbols->all = xreallocarray(symbols->all, symbols->count + 1, sizeof(*symbols->all));
	return 0;
}

/* A symbol without a size, as assembly often has, starts a function and gives it its name. */
static void add_inferred(struct symbols *symbols, uint64_t start, uint64_t end)
{
	while (start < end) {
		const struct symbol *named = symbols_find(symbols, start);
		size_t next =
			count_up_to_offset(symbols->all, symbols->count, sizeof(*named), start);
		uint64_t stop = next < symbols->count ? MIN(end, symbols->all[next].offset) : end;

		vec_push(&symbols->inferred,
			 (struct symbol){ start, stop - start, SYMBOL_INFERRED,
					  named && named->offset == start ? named->name : NULL });
		start = stop;
	}
}

static void infer_missing_bounds(struct symbols *symbols, const struct elf_file *file)
{
	struct inferred_unwind found = { 0 };
	AUTO_VEC code_ranges covered = { 0 };
	AUTO_VEC code_ranges left = { 0 };

	for (const struct symbol *s = symbols->all; s < symbols->all + symbols->count; s++)
		if (s->size)
			vec_push(&covered, (struct code_range){ s->offset, s->size });
	code_ranges_of_file(file, &left);
	code_ranges_subtract(&left, &covered);
	infer_file(file, &left, &found);
	vec_foreach(function, &found.functions)
		add_inferred(symbols, function->offset, function->offset + function->size);
	vec_free(&found.ranges);
	vec_free(&found.functions);
}

/* False if only the exported functions have names. */
static bool add_full_table(struct candidates *candidates, struct binary *binary)
{
	CLEANUP(elf_file_freep) struct elf_file *mini = NULL;

	if (candidates_add_symtab(candidates, binary->file) ||
	    candidates_add_symtab(candidates, debug_file_find(binary)))
		return true;
	mini = debug_file_open_mini(binary);
	return candidates_add_symtab(candidates, mini);
}

int symbols_load(struct binary *binary, struct symbols **out, struct error *error)
{
	CLEANUP(symbols_freep) struct symbols *symbols = xcalloc(1, sizeof(*symbols));
	CLEANUP(candidates_clear) struct candidates candidates = { .file = binary->file };
	CLEANUP(eh_frame_clear) struct eh_frame frame = { 0 };
	int r = eh_frame_load(binary->file, &frame, error);

	if (r < 0)
		return r;
	symbols->stripped = !add_full_table(&candidates, binary);
	if (candidates_add_go(&candidates))
		symbols->stripped = false;
	candidates_add_dynamic(&candidates);
	r = candidates.failure ?: build(symbols, &candidates, &frame);
	if (r == -EFBIG)
		return error_set(
			error, r,
			"its symbols are over the limit of %d functions and 1 GiB, or of memory",
			SYMBOLS_MAX_COUNT);
	if (r < 0)
		return error_set(error, r, "cannot read its symbols: %m");
	infer_missing_bounds(symbols, binary->file);
	*out = TAKE(symbols);
	return 0;
}

void symbols_free(struct symbols *symbols)
{
	if (!symbols)
		return;
	free(symbols->all);
	vec_free(&symbols->inferred);
	free(symbols->names);
	blob_free(&symbols->table);
	free(symbols);
}

static const struct symbol *find_inferred(const struct symbols *symbols, uint64_t offset)
{
	const struct symbol *all = symbols->inferred.items;
	size_t i = count_up_to_offset(all, symbols->inferred.count, sizeof(*all), offset);

	return i && offset - all[i - 1].offset < all[i - 1].size ? &all[i - 1] : NULL;
}

const struct symbol *symbols_find(const struct symbols *symbols, uint64_t offset)
{
	/* The offsets fit in their low halves, which come first. */
	size_t i = count_up_to_offset(symbols->all, symbols->count, sizeof(*symbols->all), offset);
	const struct symbol *next = symbols->all + i;

	for (int budget = MAX_NESTED; i-- && budget;) {
		const struct symbol *symbol = &symbols->all[i];

		if (symbol->flags & SYMBOL_ALIAS)
			continue;
		if (offset - symbol->offset < MAX(symbol->size, 1))
			return symbol;
		budget--;
	}
	if (next < symbols->all + symbols->count && (next->flags & SYMBOL_RETURNED_TO) &&
	    next->offset == offset + 1)
		return next;
	return find_inferred(symbols, offset);
}

const struct symbol *symbols_all(const struct symbols *symbols, size_t *count)
{
	*count = symbols->count;
	return symbols->all;
}

bool symbols_stripped(const struct symbols *symbols)
{
	return symbols->stripped;
}

size_t symbols_memory(const struct symbols *symbols)
{
	return sizeof(*symbols) +
	       (symbols->count + symbols->inferred.capacity) * sizeof(*symbols->all) +
	       symbols->names_size + symbols->table.size;
}
