#include "probes/no_match.h"

#include "base/alloc.h"
#include "base/text.h"
#include "runtimes/runtimes.h"

#include <fnmatch.h>

/* Looking through every line of a large program would keep the user waiting for a mere hint. */
#define MAX_ROWS 400000

static bool is_near(size_t distance, const char *typed)
{
	return distance <= MAX(strlen(typed) / 4, 1);
}

static size_t distance_to(const struct pattern *pattern, const char *name)
{
	size_t fixed = strcspn(pattern->glob, "*?[(");
	AUTO_FREE char *typed = xstrndup(pattern->glob, fixed);
	AUTO_FREE char *known = pattern_is_name(pattern) ? xstrdup(name) : xstrndup(name, fixed);
	const char *scope = strrchr(known, ':');
	size_t distance;

	if (fnmatch(pattern->glob, name, FNM_CASEFOLD) == 0 || (scope && streq(scope + 1, typed)))
		return 0;
	distance = fixed < 3 ? SIZE_MAX : text_distance(typed, known);
	if (is_near(distance, typed))
		return distance;
	return fixed >= 4 && strstr(name, typed) ? strlen(name) : SIZE_MAX;
}

static void consider_name(struct no_match *findings, const char *name)
{
	size_t distance = distance_to(&findings->pattern->pattern, name), at;

	for (at = 0; at < NO_MATCH_SUGGESTIONS && findings->near[at].name; at++) {
		if (streq(findings->near[at].name, name))
			return;
		if (distance < findings->near[at].distance)
			break;
	}
	if (distance == SIZE_MAX || at == NO_MATCH_SUGGESTIONS)
		return;
	free(findings->near[NO_MATCH_SUGGESTIONS - 1].name);
	memmove(&findings->near[at + 1], &findings->near[at],
		(NO_MATCH_SUGGESTIONS - 1 - at) * sizeof(findings->near[0]));
	findings->near[at].name = xstrdup(name);
	findings->near[at].distance = distance;
}

static void consider_object(struct no_match *findings, const char *path)
{
	const char *base = path_base(path), *typed = findings->pattern->pattern.object;
	AUTO_FREE char *stem = xstrndup(base, strcspn(base, "."));
	AUTO_FREE char *typed_stem = xstrndup(typed, strcspn(typed, "."));
	const char *bare = text_after(stem, "lib");

	if (!findings->near_object && (text_distance(typed_stem, stem) <= strlen(typed_stem) / 5 ||
				       (bare && streq(bare, typed_stem))))
		findings->near_object = xstrdup(base);
}

struct row_search {
	VEC(uint64_t) offsets;
};

static void collect_row(void *context, const struct line_row *row)
{
	struct row_search *search = context;

	if (row->size && search->offsets.count < MAX_ROWS)
		vec_push(&search->offsets, row->offset);
}

/* The function into which a match was inlined, for the caller to free, or NULL. */
static char *find_inlined(const struct pattern *pattern, struct lines *lines)
{
	struct source_frame frames[LINES_MAX_INLINE];
	struct row_search search = { 0 };
	char *caller = NULL;

	lines_visit(lines, collect_row, &search);
	for (size_t row = 0; row < search.offsets.count && !caller; row++) {
		size_t count = lines_find(lines, search.offsets.items[row], frames);

		for (size_t i = 0; i + 1 < count && !caller; i++) {
			CLEANUP(spellings_clear)
			struct spellings name = { .symbol = frames[i].function };
			CLEANUP(spellings_clear)
			struct spellings outer = { .symbol = frames[count - 1].function
								     ?: "another function" };

			if (!name.symbol || !pattern_match(pattern, &name))
				continue;
			spellings_work_out(&outer);
			caller = xstrdup(outer.plain ?: outer.symbol);
		}
	}
	vec_free(&search.offsets);
	return caller;
}

void no_match_examine(struct no_match *findings, const char *path, bool is_executable,
		      const struct symbols *symbols, struct lines *lines)
{
	const struct pattern *pattern = &findings->pattern->pattern;
	bool applies = selection_pattern_concerns(findings->pattern, path, is_executable);
	bool is_main = applies && (is_executable || pattern->object);
	size_t count = 0;
	const struct symbol *all = symbols ? symbols_all(symbols, &count) : NULL;

	if (pattern->object && !applies)
		consider_object(findings, path);
	if (is_main && !findings->searched)
		findings->searched = xstrdup(path);
	if (is_main && symbols && symbols_stripped(symbols) && !findings->stripped)
		findings->stripped = xstrdup(path);
	if (applies && !findings->language)
		findings->language = runtimes_language_of(path);
	if (is_main && lines && !findings->inlined_in)
		findings->inlined_in = find_inlined(pattern, lines);
	for (size_t i = 0; i < count; i++) {
		CLEANUP(spellings_clear) struct spellings name = { .symbol = all[i].name };

		if (!name.symbol || all[i].flags & SYMBOL_PLT)
			continue;
		spellings_work_out(&name);
		if (applies)
			consider_name(findings, name.plain ?: name.symbol);
		else if (!findings->elsewhere && !streq(pattern->glob, "*") &&
			 pattern_match(pattern, &name))
			findings->elsewhere = xstrdup(path_base(path));
	}
}

void no_match_examine_usdt(struct no_match *findings, const char *path, bool is_executable,
			   const struct usdt_notes *notes)
{
	const struct pattern *pattern = &findings->pattern->pattern;

	if (!selection_pattern_concerns(findings->pattern, path, is_executable)) {
		if (pattern->object)
			consider_object(findings, path);
		return;
	}
	if (!findings->searched && (is_executable || pattern->object))
		findings->searched = xstrdup(path);
	for (size_t i = 0; notes && i < notes->sites.count; i++) {
		findings->has_usdt = true;
		consider_name(findings, notes->sites.items[i].symbol.name);
	}
}

const char *no_match_lacking_kind(const struct pattern *pattern)
{
	static const struct {
		const char *objects, *reason;
	} kinds[] = {
		{ "@(kernel|vmlinux|k?(ret)@(probe|func)|fentry|fexit|?(raw)tracepoint|tp)",
		  "tracectl has no probes in the kernel but those on system calls; use "
		  "syscall:GLOB, "
		  "or sample with --clock wall" },
		{ "u?(ret)probe", "a function takes no such prefix; write [OBJECT:]GLOB" },
		{ "@(syscalls|sys)", "write system calls as syscall:GLOB" },
		{ "@(py|python|*.@(py|rb|php|js|mjs|ts|java|jar))",
		  "the functions of a script or of a virtual machine cannot be probed; sampling "
		  "shows them" },
	};

	for (size_t i = 0; pattern->object && !pattern->is_usdt && i < ARRAY_SIZE(kinds); i++)
		if (fnmatch(kinds[i].objects, pattern->object, FNM_EXTMATCH) == 0)
			return kinds[i].reason;
	return NULL;
}

static void add_near_matches(const struct no_match *findings, struct error *error)
{
	for (size_t i = 0; i < NO_MATCH_SUGGESTIONS && findings->near[i].name; i++)
		error_format(error, "%s%s%.100s", error->text,
			     i ? ", " : "; near matches: ", findings->near[i].name);
}

static void explain_usdt(const struct no_match *findings, struct error *error)
{
	const struct pattern *pattern = &findings->pattern->pattern;

	error_format(error, "'%s' matches no USDT probe of %s%s", pattern->text,
		     findings->searched ?: "the target",
		     pattern->object ? "" : " or its libraries");
	add_near_matches(findings, error);
	if (!findings->has_usdt)
		error_format(error, "%s: there are none%s", error->text,
			     pattern->object ? ""
					     : "; for a library that is loaded later, write "
					       "usdt:OBJECT:PROVIDER:NAME");
	else if (!findings->near[0].name)
		error_format(error, "%s; `tracectl functions` with 'usdt:*' lists them",
			     error->text);
}

static void explain_object(const struct no_match *findings, struct error *error)
{
	const struct pattern *pattern = &findings->pattern->pattern;
	const char *other = findings->near_object ?: findings->elsewhere;

	error_format(error,
		     "'%s' matches nothing: no file '%s' is mapped, linked or on the library path",
		     pattern->text, pattern->object);
	if (other && pattern->is_usdt)
		error_format(error, "%s; did you mean %s?", error->text, other);
	else if (other)
		error_format(error, "%s; did you mean '%s:%s'?", error->text, other, pattern->glob);
}

int no_match_explain(const struct no_match *findings, struct error *error)
{
	const struct pattern *pattern = &findings->pattern->pattern;

	if (findings->pattern->matched)
		return error_set(error, ENOENT, "--exclude takes away all that '%s' matches",
				 pattern->text);
	if (!findings->searched && no_match_lacking_kind(pattern))
		return error_set(error, ENOENT, "cannot probe '%s': %s", pattern->text,
				 no_match_lacking_kind(pattern));
	if (pattern->object && !findings->searched) {
		explain_object(findings, error);
		return -ENOENT;
	}
	if (pattern->is_usdt) {
		explain_usdt(findings, error);
		return -ENOENT;
	}
	error_format(error, "'%s' matches no function of %s%s", pattern->text,
		     findings->searched ?: "the target",
		     !pattern->object && pattern_is_name(pattern) ? " or its libraries" : "");
	if (findings->inlined_in)
		return error_set(
			error, ENOENT,
			"%s: it was inlined into %s; choose that, or build with "
			"__attribute__((noinline)), Go's //go:noinline or Rust's #[inline(never)]",
			error->text, findings->inlined_in);
	if (findings->language)
		error_format(
			error,
			"%s: only native functions can be probed, and not those written in %s, "
			"which sampling shows",
			error->text, findings->language);
	else if (findings->stripped)
		error_format(
			error,
			"%s: the file is stripped, so only exported functions have names until "
			"its debug file is installed",
			error->text);
	if (findings->elsewhere)
		return error_set(error, ENOENT, "%s; did you mean '%s:%s'?", error->text,
				 findings->elsewhere, pattern->glob);
	add_near_matches(findings, error);
	if (!findings->stripped && !findings->language && !findings->near[0].name)
		error_format(
			error,
			"%s; it may have been inlined: `tracectl functions` lists what there is",
			error->text);
	return -ENOENT;
}

void no_match_clear(struct no_match *findings)
{
	free(findings->searched);
	free(findings->stripped);
	free(findings->inlined_in);
	free(findings->elsewhere);
	free(findings->near_object);
	for (size_t i = 0; i < NO_MATCH_SUGGESTIONS; i++)
		free(findings->near[i].name);
}
