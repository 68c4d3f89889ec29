#include "ctl/table.h"

#include "base/alloc.h"
#include "base/text.h"

#include <assert.h>
#include <stdarg.h>

#define GAP 2
#define WARM_PERCENT 3
#define HOT_PERCENT 10
#define MIN_WIDTH 8
#define ELLIPSIS "…"

void table_clear(struct table *table)
{
	vec_foreach(cell, &table->cells)
		free(cell->text);
	vec_free(&table->cells);
	vec_free(&table->columns);
}

void table_column(struct table *table, const char *title, enum column_kind kind)
{
	assert(table->columns.count < TABLE_MAX_COLUMNS);
	vec_push(&table->columns, kind);
	table_cell(table, "%s", title);
	table_style(table, STYLE_BOLD);
}

void table_cell(struct table *table, const char *format, ...)
{
	AUTO_FREE char *raw = NULL;
	va_list arguments;

	va_start(arguments, format);
	if (vasprintf(&raw, format, arguments) < 0)
		raw = NULL;
	va_end(arguments);
	vec_push(&table->cells, { text_escape(raw ?: "?"), STYLE_PLAIN });
}

void table_share(struct table *table, double percent)
{
	table_cell(table, "%.1f%%", percent);
	if (percent >= WARM_PERCENT)
		table_style(table, percent >= HOT_PERCENT ? STYLE_RED : STYLE_YELLOW);
}

void table_style(struct table *table, enum style style)
{
	table->cells.items[table->cells.count - 1].style = style;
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
	if (!strstr(name, "::") || (int)indent + MIN_WIDTH > width)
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

/* The column that can best spare space, or -1. Symbols matter most, so they count half. */
static int widest_column(const struct table *table, const int *widths)
{
	int widest = -1, most = 0;

	for (size_t i = 0; i < table->columns.count; i++) {
		enum column_kind kind = table->columns.items[i];
		int weight = kind == COLUMN_SYMBOL ? widths[i] : widths[i] * 2;

		if (kind >= COLUMN_TEXT && widths[i] > MIN_WIDTH && weight > most) {
			widest = i;
			most = weight;
		}
	}
	return widest;
}

void table_layout(const struct table *table, int width, int widths[TABLE_MAX_COLUMNS])
{
	size_t count = table->columns.count;
	int total = -GAP, column;

	memset(widths, 0, TABLE_MAX_COLUMNS * sizeof(*widths));
	for (size_t i = 0; count && i < table->cells.count; i++) {
		int needed = text_width(table->cells.items[i].text);

		widths[i % count] = MAX(widths[i % count], needed);
	}
	for (size_t i = 0; i < count; i++)
		total += widths[i] ? widths[i] + GAP : 0;
	for (; total > width && (column = widest_column(table, widths)) >= 0; total--)
		widths[column]--;
}

void table_print_row(const struct table *table, size_t row, const int *widths, FILE *stream)
{
	const struct table_cell *cells = table->cells.items + row * table->columns.count;
	int spaces = 0; /* owed, so that no line ends in any */

	for (size_t i = 0; i < table->columns.count; i++) {
		enum column_kind kind = table->columns.items[i];
		AUTO_FREE char *text = text_shorten(cells[i].text, kind, widths[i]);
		int padding = widths[i] - text_width(text);
		bool styled = cells[i].style != STYLE_PLAIN;

		if (kind == COLUMN_NUMBER)
			spaces += padding;
		if (*text) {
			fprintf(stream, "%*s%s%s%s", spaces, "",
				styled ? style(stream, cells[i].style) : "", text,
				styled ? style(stream, STYLE_PLAIN) : "");
			spaces = 0;
		}
		spaces += (kind == COLUMN_NUMBER ? 0 : padding) + (widths[i] ? GAP : 0);
	}
}

static bool has_titles(const struct table *table)
{
	for (size_t i = 0; i < table->columns.count; i++) {
		if (*table->cells.items[i].text)
			return true;
	}
	return false;
}

void table_print(const struct table *table, FILE *stream)
{
	size_t rows = table->columns.count ? table->cells.count / table->columns.count : 0;
	int widths[TABLE_MAX_COLUMNS];

	table_layout(table, terminal_width(stream), widths);
	for (size_t row = !has_titles(table); row < rows; row++) {
		table_print_row(table, row, widths, stream);
		fputc('\n', stream);
	}
}
