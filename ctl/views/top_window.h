/* What `top` shows at one moment: the newest files of its capture, as tables. */
#pragma once

#include "ctl/modes/mode.h"

struct top_window {
	struct source *source;
	struct profile *profiles[MODE_COUNT]; /* for each mode that has stacks */
	void *rows[MODE_COUNT];		      /* those of its struct top_table */
};

/* Reads the files through, so that they can be removed. `selection` is borrowed. */
int top_window_load(const char *const *paths, size_t count, const struct event_selection *selection,
		    bool for_people, struct top_window **out, struct error *error);
void top_window_free(struct top_window *window);
DEFINE_CLEANUP(struct top_window *, top_window_free)

/* The name of one of the mode's orders. The numbers wrap around, and 0 is the default. */
const char *top_order_name(enum mode mode, unsigned int order);

/* Fills in the table, and the function of each of its rows. Both start empty. */
void top_window_functions(struct top_window *window, enum mode mode, unsigned int order,
			  size_t limit, struct table *table, name_list *names);

/* The ways into a function, as shares of its total time. */
void top_window_callers(const struct top_window *window, enum mode mode, const char *function,
			struct table *table);

/* Such as "2,997 samples in 3.00 s, 100% CPU". */
char *top_window_summary(const struct top_window *window, enum mode mode);
