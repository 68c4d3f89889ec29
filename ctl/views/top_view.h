/* The interactive side of `top`: what its keys do, and drawing it on the screen. */
#pragma once

#include "ctl/views/top_window.h"

struct top_view {
	uint32_t modes;
	enum mode mode;
	unsigned int order;
	bool paused, showing_callers;
	char *chosen; /* the function under the cursor; NULL keeps the cursor at the top */
	size_t first_row, first_caller;
	size_t page; /* rows on the screen */
};

void top_view_init(struct top_view *view, uint32_t modes);
void top_view_clear(struct top_view *view);

/* `window` is NULL until there is one. `message` goes below the heading. */
void top_view_draw(struct top_view *view, struct top_window *window, const char *message);

/* False if the key means to quit. */
bool top_view_press(struct top_view *view, struct top_window *window, int key);
