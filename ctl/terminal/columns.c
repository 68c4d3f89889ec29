#include "ctl/terminal/columns.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

#include <limits.h>
#include <wchar.h>

#define ELLIPSIS "…"
#define MIN_TAIL 8

/* Takes characters while they fit in *width, which becomes what they took. Returns their bytes. */
static size_t measure(const char *text, int *width)
{
	size_t bytes = 0;
	int taken = 0;

	while (text[bytes]) {
		uint32_t c = '?';
		size_t length = utf8_decode(text + bytes, &c) ?: 1;
		int columns = abs(wcwidth(c));

		if (columns > *width - taken)
			break;
		taken += columns;
		bytes += length;
	}
	*width = taken;
	return bytes;
}

int text_width(const char *text)
{
	int width = INT_MAX;

	measure(text, &width);
	return width;
}

size_t text_fit(const char *text, int width)
{
	return measure(text, &width);
}

/* Brackets that are part of a name: operator<<, operator->, (anonymous namespace). */
static size_t literal_brackets(const char *text)
{
	const char *after = text_after(text, "operator");

	if (after)
		return after - text + (text_after(after, "()") ? 2 : strspn(after, "<>=-"));
	after = text_after(text, "(anonymous namespace)") ?: text_after(text, "(*");
	return after ? strchrnul(text, ')') - text : 0;
}

/* Replaces what stands between `open` and `close` at nesting level `level` by an ellipsis. */
static char *elide(const char *text, char open, char close, int level)
{
	char *result = xmalloc(strlen(text) * (1 + sizeof(ELLIPSIS)) + 1), *out = result;
	int depth = 0;

	while (*text) {
		size_t length = literal_brackets(text) ?: 1;

		if (*text == close && depth > 0)
			depth--;
		if (depth < level)
			out = mempcpy(out, text, length);
		if (length == 1 && *text == open && ++depth == level && text[1] != close)
			out = stpcpy(out, ELLIPSIS);
		text += length;
	}
	*out = '\0';
	return result;
}

static char *cut_end(const char *text, int width)
{
	return xasprintf("%.*s" ELLIPSIS, (int)text_fit(text, width - 1), text);
}

static char *cut_start(const char *text, int width)
{
	const char *tail = text + text_fit(text, text_width(text) - (width - 1));

	/* A wide character may straddle the cut. */
	if (text_width(tail) >= width)
		tail += text_fit(tail, 2);
	return xasprintf(ELLIPSIS "%s", tail);
}

/* What tells functions apart is the end of the qualified name, so that goes last. */
static char *shorten_symbol(const char *text, int width)
{
	static const struct {
		char open, close;
		int level;
	} steps[] = { { '<', '>', 2 }, { '(', ')', 1 }, { '<', '>', 1 } };
	size_t indent = strspn(text, " |+-");
	AUTO_FREE char *name = xstrdup(text);
	AUTO_FREE char *tail = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		AUTO_FREE char *longer = name;

		name = elide(longer, steps[i].open, steps[i].close, steps[i].level);
		if (text_width(name) <= width)
			return TAKE(name);
	}
	if (!strstr(name, "::") || (int)indent + MIN_TAIL > width)
		return cut_end(name, width);
	tail = cut_start(name + indent, width - indent);
	return xasprintf("%.*s%s", (int)indent, name, tail);
}

char *text_shorten(const char *text, enum column_kind kind, int width)
{
	if (text_width(text) <= width)
		return xstrdup(text);
	if (width < 2)
		return xstrdup("");
	if (kind == COLUMN_SYMBOL)
		return shorten_symbol(text, width);
	return kind == COLUMN_PATH ? cut_start(text, width) : cut_end(text, width);
}
