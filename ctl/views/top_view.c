#include "ctl/views/top_view.h"

#include "base/alloc.h"
#include "base/text.h"
#include "ctl/terminal/screen.h"

#include <stdarg.h>

#define MAX_ROWS 1000
#define FRAME_LINES 4 /* heading, message, titles and keys */
#define CURSOR "> "
#define NO_CURSOR SIZE_MAX

static void next_mode(struct top_view *view)
{
	do
		view->mode = (view->mode + 1) % MODE_COUNT;
	while (!(view->modes & MODE_BIT(view->mode)));
	view->order = 0;
	view->showing_callers = false;
	free(TAKE(view->chosen));
}

void top_view_init(struct top_view *view, uint32_t modes)
{
	*view = (struct top_view){ .modes = modes, .mode = MODE_COUNT - 1, .page = 1 };
	next_mode(view);
}

void top_view_clear(struct top_view *view)
{
	free(TAKE(view->chosen));
}

/* The cursor stays on its function while the rows move. */
static size_t cursor_row(const struct top_view *view, const name_list *names)
{
	for (size_t row = 0; view->chosen && row < names->count; row++) {
		if (streq(names->items[row], view->chosen))
			return row;
	}
	return 0;
}

PRINTF_LIKE(3, 4) static void draw_text(int width, enum style look, const char *format, ...)
{
	char raw[1024], text[sizeof(raw)];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(raw, sizeof(raw), format, arguments);
	va_end(arguments);
	text_escape_into(text, sizeof(text), raw);
	printf("%s%.*s%s", style(stdout, look), (int)text_fit(text, width), text,
	       style(stdout, STYLE_PLAIN));
}

/* The titles, then a page of rows from `first`. */
static void draw_table(struct table *table, size_t first, size_t page, size_t cursor, int width)
{
	int widths[TABLE_MAX_COLUMNS];

	table_layout(table, width - (int)strlen(CURSOR), widths);
	for (size_t line = 0; line <= page; line++) {
		size_t row = line ? first + line : 0;
		bool chosen = line && row - 1 == cursor;

		screen_next_line();
		if (!table->columns.count || row > table_rows(table))
			continue;
		for (size_t i = 0; chosen && i < table->columns.count; i++)
			table->cells.items[row * table->columns.count + i].style = STYLE_PLAIN;
		printf("%s%*s", chosen ? style(stdout, STYLE_REVERSE) : "", (int)strlen(CURSOR),
		       chosen ? CURSOR : "");
		table_print_row(table, row, widths, stdout);
		fputs(style(stdout, STYLE_PLAIN), stdout);
	}
}

static void draw_functions(struct top_view *view, struct top_window *window, int width)
{
	AUTO_TABLE struct table table = { 0 };
	AUTO_VEC name_list names = { 0 };
	size_t cursor;

	if (window)
		top_window_functions(window, view->mode, view->order, MAX_ROWS, &table, &names);
	cursor = cursor_row(view, &names);
	view->first_row = MIN(view->first_row, cursor);
	if (view->page && cursor >= view->first_row + view->page)
		view->first_row = cursor + 1 - view->page;
	draw_table(&table, view->first_row, view->page, cursor, width);
}

static void draw_callers(struct top_view *view, const struct top_window *window, int width)
{
	AUTO_TABLE struct table table = { 0 };
	size_t rows;

	top_window_callers(window, view->mode, view->chosen, &table);
	rows = table_rows(&table);
	view->first_caller = MIN(view->first_caller, rows - MIN(rows, view->page));
	draw_table(&table, view->first_caller, view->page, NO_CURSOR, width);
}

void top_view_draw(struct top_view *view, struct top_window *window, const char *message)
{
	struct screen_size size = screen_begin();
	AUTO_FREE char *summary = window ? top_window_summary(window, view->mode) : NULL;
	const char *pause = view->paused ? "resume" : "pause";

	draw_text(size.columns, STYLE_BOLD, "%s%s: %s, %s %s", view->paused ? "PAUSED  " : "",
		  mode_name(view->mode), summary ?: "starting",
		  view->showing_callers ? "callers of" : "by",
		  view->showing_callers ? view->chosen : top_order_name(view->mode, view->order));
	if (size.rows >= FRAME_LINES) {
		view->page = size.rows - FRAME_LINES;
		screen_next_line();
		draw_text(size.columns, STYLE_YELLOW, "%s", message);
		if (view->showing_callers)
			draw_callers(view, window, size.columns);
		else
			draw_functions(view, window, size.columns);
		screen_next_line();
		draw_text(size.columns, STYLE_DIM, "q quit  p %s  %s%s", pause,
			  view->showing_callers ? "Esc back  ↑↓ scroll"
						: "s sort  ↑↓ choose  Enter callers",
			  view->modes == MODE_BIT(view->mode) ? "" : "  m mode");
	}
	fflush(stdout);
}

static void move(struct top_view *view, struct top_window *window, long rows)
{
	AUTO_TABLE struct table table = { 0 };
	AUTO_VEC name_list names = { 0 };
	long row;

	if (view->showing_callers) {
		view->first_caller = MAX((long)view->first_caller + rows, 0);
		return;
	}
	if (window)
		top_window_functions(window, view->mode, view->order, MAX_ROWS, &table, &names);
	if (!names.count)
		return;
	row = MIN(MAX((long)cursor_row(view, &names) + rows, 0), (long)names.count - 1);
	/* Past another function of the same name, from which the cursor would jump back. */
	while (rows > 0 && view->chosen && row + 1 < (long)names.count &&
	       streq(names.items[row], view->chosen))
		row++;
	free(view->chosen);
	view->chosen = xstrdup(names.items[row]);
}

static long distance(const struct top_view *view, int key)
{
	switch (key) {
	case KEY_UP:
	case 'k':
		return -1;
	case KEY_DOWN:
	case 'j':
		return 1;
	case KEY_PAGE_UP:
		return -(long)view->page;
	case KEY_PAGE_DOWN:
		return view->page;
	case KEY_HOME:
		return -MAX_ROWS;
	case KEY_END:
		return MAX_ROWS;
	default:
		return 0;
	}
}

bool top_view_press(struct top_view *view, struct top_window *window, int key)
{
	if (distance(view, key)) {
		move(view, window, distance(view, key));
	} else if (key == 'p' || key == ' ') {
		view->paused = !view->paused;
	} else if (key == 'm') {
		next_mode(view);
	} else if (key == 's' && !view->showing_callers) {
		view->order++;
		free(TAKE(view->chosen));
	} else if (key == KEY_ESCAPE || key == KEY_LEFT) {
		view->showing_callers = false;
	} else if (key == '\n' || key == '\r' || key == KEY_RIGHT || key == 'c') {
		move(view, window, 0);
		view->showing_callers =
			view->chosen && (!view->showing_callers || key == KEY_RIGHT);
		view->first_caller = 0;
	}
	return key != 'q';
}
