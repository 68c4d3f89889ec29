#include "base/error.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

PRINTF_LIKE(2, 0)
static void format_line(struct error *error, const char *format, va_list arguments)
{
	char raw[sizeof(error->text)];

	vsnprintf(raw, sizeof(raw), format, arguments);
	text_escape_into(error->text, sizeof(error->text), raw);
}

void error_format(struct error *error, const char *format, ...)
{
	va_list arguments;

	if (!error)
		return;
	va_start(arguments, format);
	format_line(error, format, arguments);
	va_end(arguments);
}

void notify(const struct notifier *notifier, const char *format, ...)
{
	struct error line;
	va_list arguments;

	if (!notifier || !notifier->warn)
		return;
	va_start(arguments, format);
	format_line(&line, format, arguments);
	va_end(arguments);
	notifier->warn(notifier->context, line.text);
}
