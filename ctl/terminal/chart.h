/* Charts that fit in a cell of a table. Any value above 0 leaves a mark. */
#pragma once

#include "ctl/terminal/table.h"

/* A bar whose length is that share of the longest. */
void chart_bar(struct table *table, double value, double longest);

/* A line as high as each value, on a scale of its own. Where there are many, it keeps their peaks.
 */
void chart_sparkline(struct table *table, const double *values, size_t count);
