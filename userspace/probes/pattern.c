#include "probes/pattern.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "binary/symbols/demangle.h"
#include "options/probe_kind.h"

#include <ctype.h>
#include <fnmatch.h>

/* The colon must not be one of C++'s, as in ns::f or f[abi:cxx11]. */
static const char *find_separator(const char *text)
{
	const char *colon = strchr(text, ':');

	if (!colon || colon[1] == ':' || (colon - text >= 4 && text_after(colon - 4, "[abi")))
		return NULL;
	return colon;
}

/* Manuals write query-start where the note has query__start. */
static char *usdt_glob(const char *provider_and_name)
{
	char *glob = xmalloc(strlen(USDT_PREFIX) + 2 * strlen(provider_and_name) + 1);
	const char *name = strchr(provider_and_name, ':');
	char *end = stpcpy(glob, USDT_PREFIX);

	for (const char *at = provider_and_name; *at; at++) {
		if (*at == '-' && name && at > name && !strchr(name, '['))
			end = stpcpy(end, "__");
		else
			*end++ = *at;
	}
	*end = '\0';
	return glob;
}

static struct pattern parse_usdt(const char *text)
{
	const char *rest = text + strlen(USDT_PREFIX), *last = strrchr(rest, ':');
	const char *colon = last ? memrchr(rest, ':', last - rest) : NULL;

	return (struct pattern){ .text = xstrdup(text),
				 .object = colon && colon != rest ? xstrndup(rest, colon - rest)
								  : NULL,
				 .glob = usdt_glob(colon ? colon + 1 : rest),
				 .is_usdt = true };
}

struct pattern pattern_parse(const char *text)
{
	const char *colon = find_separator(text);
	struct pattern pattern;

	if (probe_kind_of(text) == PROBE_USDT)
		return parse_usdt(text);
	pattern = (struct pattern){ .text = xstrdup(text),
				    .glob = xstrdup(colon ? colon + 1 : text) };
	if (colon && colon != text)
		pattern.object = xstrndup(text, colon - text);
	return pattern;
}

void pattern_clear(struct pattern *pattern)
{
	free(pattern->text);
	free(pattern->object);
	free(pattern->glob);
}

bool pattern_is_name(const struct pattern *pattern)
{
	/* A star among parameters, or after "operator", is a part of the name. */
	size_t length = strcspn(pattern->glob, "*?[(");

	if (!pattern->glob[length] || text_after(pattern->glob + length, "[abi:"))
		return true;
	if (pattern->glob[length] == '(')
		return !text_ends_with(pattern->glob, "*") && !text_ends_with(pattern->glob, "(*)");
	return length >= 8 && text_after(pattern->glob + length - 8, "operator") &&
	       pattern->glob[length] == '[';
}

bool pattern_matches_object(const struct pattern *pattern, const char *path)
{
	AUTO_FREE char *name = NULL;

	if (strchr(pattern->object, '/'))
		return fnmatch(pattern->object, path, 0) == 0;
	name = xstrdup(path_base(path));
	for (size_t end = strlen(name); end > 0; end--) {
		if (name[end] == '\0' || name[end] == '.' ||
		    (name[end] == '-' && isdigit((unsigned char)path_base(path)[end + 1]))) {
			name[end] = '\0';
			if (streq(pattern->object, name) || fnmatch(pattern->object, name, 0) == 0)
				return true;
		}
	}
	return false;
}

/* A copy that the compiler has specialised stands for the function; a .part or .cold does not. */
static bool is_whole_copy(const char *suffix)
{
	return !strstr(suffix, ".part") && !strstr(suffix, ".cold") &&
	       (text_after(suffix, ".constprop.") || text_after(suffix, ".isra.") ||
		text_after(suffix, ".lto_priv.") || text_after(suffix, ".llvm."));
}

static void cut_parameters(char *name)
{
	char *at = strrchr(name, ')');

	/* Anything but qualifiers after it, and this is "(anonymous namespace)::x" or the like. */
	if (!at || strchr(at, ':') || strchr(at, '>'))
		return;
	for (int depth = 0; at > name; at--) {
		depth += (*at == ')') - (*at == '(');
		if (!depth) {
			*at = '\0';
			return;
		}
	}
}

static void cut_tags(char *name)
{
	char *tag, *end;

	while ((tag = strstr(name, "[abi:")) && (end = strchr(tag, ']')))
		memmove(tag, end + 1, strlen(end + 1) + 1);
}

/* Only templates have their result in their name. */
static void cut_result(char *name)
{
	const char *start = name, *symbolic = strstr(name, "operator");
	int depth = 0;

	if (!text_ends_with(name, ">"))
		return;
	for (const char *at = name; *at && at != symbolic; at++) {
		depth += (*at == '<' || *at == '(') - (*at == '>' || *at == ')');
		if (*at == ' ' && !depth)
			start = at + 1;
	}
	memmove(name, start, strlen(start) + 1);
}

void spellings_work_out(struct spellings *spellings)
{
	const char *suffix = strchr(spellings->symbol, '.');
	bool is_copy = suffix && is_whole_copy(suffix);

	if (spellings->is_worked_out)
		return;
	spellings->is_worked_out = true;
	spellings->full = demangle(spellings->symbol);
	if (!spellings->full) {
		if (is_copy)
			spellings->plain = xstrndup(spellings->symbol, suffix - spellings->symbol);
		return;
	}
	if (strstr(spellings->full, " [clone ") && !is_copy)
		return;
	spellings->plain = xstrdup(spellings->full);
	cut_parameters(spellings->plain);
	cut_tags(spellings->plain);
	cut_result(spellings->plain);
}

void spellings_clear(struct spellings *spellings)
{
	free(spellings->full);
	free(spellings->plain);
}

/* "ns::f" is also the name of every instance of the template ns::f<T>. */
static bool is_named(const char *name, const char *plain)
{
	const char *rest = text_after(plain, name);
	int depth = 0;

	if (!rest || (*rest && (*rest != '<' || text_ends_with(name, "operator"))))
		return false;
	for (; *rest; rest++) {
		depth += (*rest == '<') - (*rest == '>');
		if (!depth)
			return !rest[1];
	}
	return !depth;
}

enum match pattern_match(const struct pattern *pattern, struct spellings *name)
{
	const char *glob = pattern->glob;

	if (streq(glob, name->symbol))
		return MATCH_EXACT;
	if (streq(glob, "*") || fnmatch(glob, name->symbol, 0) == 0)
		return MATCH_WILDCARD;
	spellings_work_out(name);
	if ((name->full && streq(glob, name->full)) || (name->plain && is_named(glob, name->plain)))
		return MATCH_EXACT;
	if (pattern_is_name(pattern))
		return MATCH_NONE;
	return (name->full && fnmatch(glob, name->full, 0) == 0) ||
			       (name->plain && fnmatch(glob, name->plain, 0) == 0)
		       ? MATCH_WILDCARD
		       : MATCH_NONE;
}
