#include "ctl/terminal/table.h"

#include "base/text.h"
#include "base/units.h"

#include <assert.h>
#include <stdarg.h>

#define GAP 2
#define WARM_PERCENT 3
#define HOT_PERCENT 10
#define MIN_WIDTH 8
/* A longer cell pushes the rest of its own row aside, and no other. */
#define MAX_PADDED_WIDTH 100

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

void table_number_column_list(struct table *table, const char *const *titles)
{
	while (*titles)
		table_column(table, *titles++, COLUMN_NUMBER);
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

void table_duration(struct table *table, bool known, uint64_t ns)
{
	table_cell(table, "%s", known ? duration_text(ns).text : "-");
}

size_t table_rows(const struct table *table)
{
	return table->columns.count ? table->cells.count / table->columns.count - 1 : 0;
}

void table_style(struct table *table, enum style style)
{
	vec_last(&table->cells).style = style;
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
		int padding = MAX(MIN(widths[i], MAX_PADDED_WIDTH) - text_width(text), 0);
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
	size_t rows = table->columns.count ? table_rows(table) + 1 : 0;
	int widths[TABLE_MAX_COLUMNS];

	table_layout(table, terminal_width(stream), widths);
	for (size_t row = !has_titles(table); row < rows; row++) {
		table_print_row(table, row, widths, stream);
		fputc('\n', stream);
	}
}
