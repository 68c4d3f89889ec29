/*
 * Says where the threads of a path were running. Each one's running steps are laid end to end, and
 * every moment of them goes to the nearest sample. A thread with no sample on the path has no
 * stack.
 */
#pragma once

#include "analysis/explain/path.h"

/* From steps with the latest first, makes those of path_find(). */
step_list running_attribute(struct graph *graph, const step_list *backwards);
