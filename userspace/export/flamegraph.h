/* A flame graph as one HTML file that needs nothing else. Its page is in flamegraph/. */
#pragma once

#include "analysis/profile.h"

/* Coloured by how each frame changed. `scale` makes a weight of `before` comparable to `after`. */
void flamegraph_write_diff(const struct profile *before, const struct profile *after, double scale,
			   FILE *stream);
