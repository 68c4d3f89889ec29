#include "ctl/views/values_text.h"

#include "base/alloc.h"
#include "base/cleanup.h"

/* A text is quoted, so that it cannot pass for further values or for a mark. */
static void print_value(FILE *stream, const struct trace_value *value)
{
	AUTO_FREE char *text = trace_value_text(value);

	if (value->kind < TRACE_VALUE_TEXT) {
		fprintf(stream, " %s=%s", value->name, text);
		return;
	}
	fprintf(stream, " %s=\"", value->name);
	for (const char *c = value->text; *c; c++) {
		if (*c == '\\' && (c[1] == '"' || !c[1]))
			fputs("\\x5c", stream);
		else
			fprintf(stream, "%s%c", *c == '"' ? "\\" : "", *c);
	}
	fputs(value->kind == TRACE_VALUE_CUT_TEXT ? "\"[cut]" : "\"", stream);
}

char *values_text(struct trace_numbers values)
{
	char *text = NULL;
	size_t size;
	FILE *stream = xchecked(open_memstream(&text, &size));

	for (struct trace_value value; trace_values_take(&values, &value);)
		print_value(stream, &value);
	fclose(stream);
	return xchecked(text);
}
