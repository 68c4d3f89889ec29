/*
 * The whole terminal as a screen that is redrawn. It is given back however the program ends or is
 * suspended. There is one, since signal handlers need to find it.
 */
#pragma once

#include <stdbool.h>

/* Keys that are not characters. */
enum key {
	KEY_NONE = -1,
	KEY_ESCAPE = 0x100,
	KEY_UP,
	KEY_DOWN,
	KEY_LEFT,
	KEY_RIGHT,
	KEY_PAGE_UP,
	KEY_PAGE_DOWN,
	KEY_HOME,
	KEY_END,
};

/* Whether standard output is a terminal that could be taken over. */
bool screen_is_available(void);

/* Returns a descriptor that is readable when a key was pressed, or a negative errno. */
int screen_open(void);
void screen_close(void);

/* Never waits. */
int screen_read_key(void);

/* Whether it was resized, or given back and taken again, since the last call. */
bool screen_was_disturbed(void);

struct screen_size {
	int rows, columns;
};

/*
 * Drawing is printing to standard output: begin, end each line but the last with
 * screen_next_line(), and flush. What runs past the right edge is cut off.
 */
struct screen_size screen_begin(void);
void screen_next_line(void);
