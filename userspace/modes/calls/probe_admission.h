/*
 * Decides which of the functions that wildcards have chosen get probes, when they are too many for
 * the budget to answer for at once. The outermost come first, since they are the long ones and are
 * seldom called. The others are `waiting`, and follow as the budget finds room.
 */
#pragma once

#include "modes/calls/functions.h"

struct ranked_function {
	struct traced_function *function;
	float outerness;
};

typedef VEC(const struct probed_file *) probed_file_list;

struct probe_admission {
	VEC(struct ranked_function) candidates; /* the outermost first */
	size_t probes;				/* about how many they have now */
	size_t waiting;
};

void probe_admission_clear(struct probe_admission *admission);

/* For a background thread: does the slow part of probe_admission_add_file(). */
void probe_admission_read_file(const struct probed_file *file);

/* For a file that has just been added to the table. Returns how many of its functions must wait. */
size_t probe_admission_add_file(struct probe_admission *admission, struct function_table *table,
				const struct probed_file *file);

/* The probes of a file that no target uses leave room for others. */
void probe_admission_release_file(struct probe_admission *admission,
				  const struct probed_file *file);
void probe_admission_reopen_file(struct probe_admission *admission, const struct probed_file *file);

/*
 * The following count probes once for each process that has them, and add to `changed` the files
 * whose probes must be replaced.
 */

/* Admits functions, if `room` for so many more probes makes that worth while. */
void probe_admission_widen(struct probe_admission *admission, size_t room,
			   probed_file_list *changed);

/* Has the inner half of the functions that have yet to be called wait again. */
void probe_admission_narrow(struct probe_admission *admission, probed_file_list *changed);

/* Takes the function's probes away for good. */
void probe_admission_throttle(struct probe_admission *admission, struct traced_function *function,
			      probed_file_list *changed);

/* For the sequencer: notes the functions that are waiting, and those that have had to. */
void probe_admission_summarize(struct function_table *table, uint64_t now_ns);
