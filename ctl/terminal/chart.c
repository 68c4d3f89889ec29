#include "ctl/terminal/chart.h"

#include <math.h>

#define BAR_COLUMNS 20
#define SPARKLINE_COLUMNS 30
#define STEPS 8 /* in a character */

static int steps_of(double value, double most, int steps)
{
	return value > 0 ? MAX((int)lround(steps * value / most), 1) : 0;
}

void chart_bar(struct table *table, double value, double longest)
{
	static const char *const widths[] = { "", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█" };
	char text[BAR_COLUMNS * sizeof("█")] = "", *end = text;

	for (int left = steps_of(value, longest, BAR_COLUMNS * STEPS); left > 0; left -= STEPS)
		end = stpcpy(end, widths[MIN(left, STEPS)]);
	table_cell(table, "%s", text);
	table_style(table, STYLE_BLUE);
}

static double peak_of(const double *values, size_t count)
{
	double peak = 0;

	for (size_t i = 0; i < count; i++)
		peak = fmax(peak, values[i]);
	return peak;
}

void chart_sparkline(struct table *table, const double *values, size_t count)
{
	static const char *const heights[] = { " ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };
	char text[SPARKLINE_COLUMNS * sizeof("█")] = "", *end = text;
	size_t each = howmany(count, SPARKLINE_COLUMNS);
	double peak = peak_of(values, count);

	for (size_t i = 0; i < count; i += each)
		end = stpcpy(
			end,
			heights[steps_of(peak_of(values + i, MIN(each, count - i)), peak, STEPS)]);
	table_cell(table, "%s", text);
	table_style(table, STYLE_BLUE);
}
