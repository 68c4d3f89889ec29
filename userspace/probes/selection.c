#include "probes/selection.h"

#include "base/alloc.h"
#include "base/text.h"

#include <inttypes.h>

struct selection {
	VEC(struct selection_pattern) patterns;
	VEC(struct pattern) excludes;
	bool unnamed;
};

struct selection *selection_new(const string_list *patterns, const string_list *excludes,
				bool unnamed)
{
	struct selection *selection = xcalloc(1, sizeof(*selection));

	selection->unnamed = unnamed;
	vec_foreach(text, patterns)
		vec_push(&selection->patterns,
			 (struct selection_pattern){ .pattern = pattern_parse(*text) });
	vec_foreach(text, excludes)
		vec_push(&selection->excludes, pattern_parse(*text));
	return selection;
}

void selection_free(struct selection *selection)
{
	if (!selection)
		return;
	vec_foreach(wanted, &selection->patterns)
		pattern_clear(&wanted->pattern);
	vec_foreach(exclude, &selection->excludes)
		pattern_clear(exclude);
	vec_free(&selection->patterns);
	vec_free(&selection->excludes);
	free(selection);
}

const struct selection_pattern *selection_patterns(const struct selection *selection, size_t *count)
{
	*count = selection->patterns.count;
	return selection->patterns.items;
}

bool selection_pattern_concerns(const struct selection_pattern *pattern, const char *path,
				bool is_executable)
{
	if (pattern->pattern.object)
		return pattern_matches_object(&pattern->pattern, path);
	if (pattern->pattern.is_usdt && !pattern_is_name(&pattern->pattern))
		return true;
	return is_executable ||
	       (!pattern->matched_in_executable && pattern_is_name(&pattern->pattern));
}

bool selection_concerns_kind(const struct selection *selection, const char *path,
			     bool is_executable, bool is_usdt)
{
	vec_foreach(wanted, &selection->patterns)
		if (wanted->pattern.is_usdt == is_usdt &&
		    selection_pattern_concerns(wanted, path, is_executable))
			return true;
	return false;
}

bool selection_concerns(const struct selection *selection, const char *path, bool is_executable)
{
	return selection_concerns_kind(selection, path, is_executable, false) ||
	       selection_concerns_kind(selection, path, is_executable, true);
}

/* The patterns that apply to one file. */
struct chooser {
	VEC(struct selection_pattern *) patterns;
	VEC(const struct pattern *) excludes;
	const char *path;
	bool is_executable, unnamed;
};

static struct chooser chooser_for(const struct selection *selection, const char *path,
				  bool is_executable, bool is_usdt)
{
	struct chooser chooser = { .path = path,
				   .is_executable = is_executable,
				   .unnamed = selection->unnamed };

	vec_foreach(wanted, &selection->patterns)
		if (wanted->pattern.is_usdt == is_usdt &&
		    selection_pattern_concerns(wanted, path, is_executable))
			vec_push(&chooser.patterns, wanted);
	vec_foreach(exclude, &selection->excludes)
		if (exclude->is_usdt == is_usdt &&
		    (!exclude->object || pattern_matches_object(exclude, path)))
			vec_push(&chooser.excludes, exclude);
	return chooser;
}

static void chooser_clear(struct chooser *chooser)
{
	vec_free(&chooser->patterns);
	vec_free(&chooser->excludes);
}

/* A function without a name goes by the one that reports give it. */
static enum match match_symbol(const struct chooser *chooser, const struct pattern *pattern,
			       const struct symbol *symbol, struct spellings *spellings)
{
	char name[320];

	if (symbol->name)
		return pattern_match(pattern, spellings);
	if (!chooser->unnamed && !strstr(pattern->glob, "+0x"))
		return MATCH_NONE;
	snprintf(name, sizeof(name), "%.255s+0x%" PRIx64, path_base(chooser->path), symbol->offset);
	return pattern_match(pattern, &(struct spellings){ .symbol = name, .is_worked_out = true });
}

bool selection_finds_any(const struct selection *selection, const char *path, bool is_executable,
			 const struct symbols *symbols)
{
	CLEANUP(chooser_clear)
	struct chooser chooser = chooser_for(selection, path, is_executable, false);
	size_t count;
	const struct symbol *all = symbols_all(symbols, &count);

	for (const struct symbol *symbol = all; symbol < all + count; symbol++) {
		CLEANUP(spellings_clear) struct spellings spellings = { .symbol = symbol->name };

		vec_foreach(wanted, &chooser.patterns)
			if (!(symbol->flags & SYMBOL_PLT) &&
			    match_symbol(&chooser, &(*wanted)->pattern, symbol, &spellings))
				return true;
	}
	return false;
}

static bool is_excluded(const struct chooser *chooser, const struct symbol *aliases, size_t count)
{
	for (const struct symbol *alias = aliases; alias < aliases + count; alias++) {
		CLEANUP(spellings_clear) struct spellings spellings = { .symbol = alias->name };

		vec_foreach(exclude, &chooser->excludes)
			if (match_symbol(chooser, *exclude, alias, &spellings))
				return true;
	}
	return false;
}

/* Of the names of one function, the best that is matched best; `symbol` is NULL if none is. */
static struct chosen_function match_aliases(const struct chooser *chooser,
					    const struct symbol *aliases, size_t count)
{
	struct chosen_function chosen = { .offset = aliases->offset };
	enum match best = MATCH_NONE;
	bool excluded = false, asked = false;

	for (const struct symbol *alias = aliases; alias < aliases + count; alias++) {
		CLEANUP(spellings_clear) struct spellings spellings = { .symbol = alias->name };

		vec_foreach(each, &chooser->patterns) {
			struct selection_pattern *wanted = *each;
			enum match match =
				match_symbol(chooser, &wanted->pattern, alias, &spellings);

			if (!match)
				continue;
			if (!asked)
				excluded = is_excluded(chooser, aliases, count);
			asked = wanted->matched = true;
			wanted->matched_in_executable |= chooser->is_executable;
			wanted->chose |= !excluded;
			if (match > best && !excluded) {
				best = match;
				chosen.symbol = alias;
			}
		}
	}
	chosen.exact = best == MATCH_EXACT;
	return chosen;
}

/*
 * Which implementation a process uses is settled as it starts, by its CPU and its environment. All
 * are probed, and those that are not in use cost nothing.
 */
static void add_implementations(struct code *code, struct chosen_function resolver,
				chosen_list *chosen)
{
	uint64_t offsets[CODE_MAX_IMPLEMENTATIONS];
	size_t count = code_implementations(code, resolver.offset, offsets);
	const char *name = resolver.symbol->name;

	/* What the resolver has in this file is then only a fallback. */
	if (name && (strstr(name, "gettimeofday") || streq(name, "time"))) {
		resolver.skip = "it runs in the vDSO, which cannot be probed";
		count = 0;
	} else if (!count) {
		resolver.skip = "its implementation is chosen at run time, and was not found";
	}
	if (!count)
		vec_push(chosen, resolver);
	for (size_t i = 0; i < count; i++) {
		resolver.offset = offsets[i];
		vec_push(chosen, resolver);
	}
}

/* Where two IFUNCs share an implementation, or it has a name of its own, one of them must win. */
static int compare_chosen(const void *left, const void *right)
{
	const struct chosen_function *a = left, *b = right;

	return COMPARE(a->offset, b->offset) ?: COMPARE(b->exact, a->exact) ?:
	       COMPARE(!a->symbol->name, !b->symbol->name) ?:
	       COMPARE(a->symbol->flags & SYMBOL_IFUNC, b->symbol->flags & SYMBOL_IFUNC) ?:
	       COMPARE(a->symbol, b->symbol);
}

static void keep_each_once(chosen_list *chosen)
{
	size_t kept = 0;

	vec_sort(chosen, compare_chosen);
	vec_foreach(function, chosen)
		if (!kept || chosen->items[kept - 1].offset != function->offset)
			chosen->items[kept++] = *function;
	chosen->count = kept;
}

void selection_choose(struct selection *selection, const char *path, bool is_executable,
		      struct code *code, chosen_list *chosen)
{
	CLEANUP(chooser_clear)
	struct chooser chooser = chooser_for(selection, path, is_executable, false);
	size_t count;
	const struct symbol *all = symbols_all(code_symbols(code), &count);

	for (size_t first = 0, end; first < count; first = end) {
		struct chosen_function function;

		for (end = first + 1; end < count && all[end].flags & SYMBOL_ALIAS;)
			end++;
		if (all[first].flags & SYMBOL_PLT)
			continue;
		function = match_aliases(&chooser, all + first, end - first);
		if (!function.symbol)
			continue;
		function.is_part = code_is_part(code, &all[first]);
		if (function.is_part)
			function.skip = "it is a cold part of another function, and counts as that";
		/* Where a wildcard takes everything, a resolver is one more function. */
		if (function.symbol->flags & SYMBOL_IFUNC && (function.exact || !chooser.unnamed))
			add_implementations(code, function, chosen);
		else
			vec_push(chosen, function);
	}
	keep_each_once(chosen);
}

void selection_choose_usdt(struct selection *selection, const char *path, bool is_executable,
			   const struct usdt_notes *notes, chosen_list *chosen)
{
	CLEANUP(chooser_clear)
	struct chooser chooser = chooser_for(selection, path, is_executable, true);

	vec_foreach(site, &notes->sites) {
		struct chosen_function probe = match_aliases(&chooser, &site->symbol, 1);

		probe.offset = site->offset;
		probe.skip = site->skip;
		probe.usdt_site = site - notes->sites.items + 1;
		probe.semaphore = site->semaphore;
		if (probe.symbol)
			vec_push(chosen, probe);
	}
}

static int compare_places(const void *left, const void *right)
{
	const struct chosen_function *a = left, *b = right;

	return COMPARE(!!a->usdt_site, !!b->usdt_site) ?: COMPARE(a->offset, b->offset);
}

const struct chosen_function *chosen_find(const chosen_list *chosen, uint64_t offset, bool is_usdt)
{
	const struct chosen_function key = { .offset = offset, .usdt_site = is_usdt };

	return chosen->count
		       ? bsearch(&key, chosen->items, chosen->count, sizeof(key), compare_places)
		       : NULL;
}
