/* Tables of untrusted text, aligned, and shortened to fit a terminal. */
#pragma once

#include "base/vec.h"
#include "ctl/terminal/terminal.h"

#include <stdint.h>

struct table_cell {
	char *text;
	enum style style;
};

/* A zeroed one is empty. */
struct table {
	VEC(enum column_kind) columns;
	VEC(struct table_cell) cells; /* row by row, the titles first */
};

void table_clear(struct table *table);
#define AUTO_TABLE CLEANUP(table_clear)

/* Add every column before the first cell. If all titles are "", their row is left out. */
void table_column(struct table *table, const char *title, enum column_kind kind);

/* A COLUMN_NUMBER for each title. */
void table_number_column_list(struct table *table, const char *const *titles);
#define table_number_columns(table, ...) \
	table_number_column_list(table, (const char *[]){ __VA_ARGS__, NULL })

/* Adds the next cell; a row ends when it is full. The text is escaped. */
PRINTF_LIKE(2, 3) void table_cell(struct table *table, const char *format, ...);

/* An empty cell unless `shown`. */
#define table_cell_if(table, shown, ...) \
	((shown) ? table_cell(table, __VA_ARGS__) : table_cell(table, "%s", ""))

/* A percentage, coloured if it is large. */
void table_share(struct table *table, double percent);

/* A dash unless it is `known`. */
void table_duration(struct table *table, bool known, uint64_t ns);

/* Of the cell that was added last. */
void table_style(struct table *table, enum style style);

/* Not counting the titles. */
size_t table_rows(const struct table *table);

void table_print(const struct table *table, FILE *stream);

/* For a view that draws row by row: fills in each column's width, then prints without a newline. */
#define TABLE_MAX_COLUMNS 16
void table_layout(const struct table *table, int width, int widths[TABLE_MAX_COLUMNS]);
void table_print_row(const struct table *table, size_t row, const int *widths, FILE *stream);
