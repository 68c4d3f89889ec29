/* Which events and frames of a trace the user wants to see. A zeroed selection is all events. */
#pragma once

#include "analysis/grouping.h"
#include "analysis/time_bound.h"

enum state_choice {
	STATE_ANY,
	STATE_RUNNING,
	STATE_BLOCKED,
};

typedef VEC(uint32_t) id_list;
typedef VEC(const char *) glob_list;

struct frame_rules {
	bool raw;    /* leaves the built-in lists out */
	bool folded; /* as in tables and pages, whatever the output */
	glob_list names, paths;
};

/* Owns its lists, but not the texts. */
struct event_selection {
	uint32_t modes; /* MODE_BIT()s */
	id_list pids, tids;
	const char *container;	  /* a name, the start of an id, or NAMESPACE/POD/NAME */
	const char *unit;	  /* ".service" may be left out */
	const char *pod;	  /* [NAMESPACE/]NAME */
	const char *namespace;	  /* of Kubernetes */
	VEC(const char *) labels; /* KEY=VALUE; of those with one key, any will do */
	struct time_bound from, to;
	enum state_choice state;
	const char *metric; /* of a mode that has several; NULL for its first */
	struct frame_rules frames;
	group_key_list keys; /* what tells the selected threads apart */
};

void selection_clear(struct event_selection *selection);

bool selection_limits_times(const struct event_selection *selection);
bool selection_limits_threads(const struct event_selection *selection);

bool selection_has_thread(const struct event_selection *selection,
			  const struct trace_reader *reader, uint32_t thread);

/* False if its labels show that nothing in it is selected. */
bool selection_has_file(const struct event_selection *selection, const struct trace_header *header);
