#include "probes/probe_context.h"

#include <stdarg.h>

#define MAX_WARNINGS 20

void probe_context_warn(struct probe_context *context, const char *format, ...)
{
	struct error warning;
	va_list arguments;

	if (++context->warnings > MAX_WARNINGS)
		return;
	va_start(arguments, format);
	vsnprintf(warning.text, sizeof(warning.text), format, arguments);
	va_end(arguments);
	notify(context->host->notifier, "%s%s", warning.text,
	       context->warnings == MAX_WARNINGS ? " (more like this are not shown)" : "");
}

void probe_context_fail(struct probe_context *context, bool fatal, int result,
			const struct error *error)
{
	if (!fatal) {
		probe_context_warn(context, "%s", error->text);
	} else if (!context->result) {
		context->result = result;
		context->error = *error;
	}
}
