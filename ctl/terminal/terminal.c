#include "ctl/terminal/terminal.h"

#include "base/text.h"

#include <limits.h>
#include <stdarg.h>
#include <sys/ioctl.h>

#define DEFAULT_WIDTH 80
#define MESSAGE_MAX 2048

bool terminal_is_smart(FILE *stream)
{
	int saved = errno;
	bool smart = isatty(fileno(stream)) && !streq(getenv("TERM") ?: "", "dumb");

	errno = saved;
	return smart;
}

const char *style(FILE *stream, enum style which)
{
	static const char *const sequences[] = {
		[STYLE_PLAIN] = "\033[0m", [STYLE_BOLD] = "\033[1m",	[STYLE_DIM] = "\033[2m",
		[STYLE_RED] = "\033[31m",  [STYLE_GREEN] = "\033[32m",	[STYLE_YELLOW] = "\033[33m",
		[STYLE_BLUE] = "\033[36m", [STYLE_REVERSE] = "\033[7m",
	};
	const char *no_color = getenv("NO_COLOR");

	return (no_color && *no_color) || !terminal_is_smart(stream) ? "" : sequences[which];
}

int terminal_width(FILE *stream)
{
	struct winsize size;

	if (ioctl(fileno(stream), TIOCGWINSZ, &size) < 0)
		return INT_MAX;
	return size.ws_col ?: DEFAULT_WIDTH;
}

PRINTF_LIKE(2, 0)
static void format_message(char text[MESSAGE_MAX], const char *format, va_list arguments)
{
	char raw[MESSAGE_MAX];

	vsnprintf(raw, sizeof(raw), format, arguments);
	text_escape_into(text, MESSAGE_MAX, raw);
}

PRINTF_LIKE(3, 0)
static void print_message(enum style colour, const char *prefix, const char *format,
			  va_list arguments)
{
	char text[MESSAGE_MAX];

	format_message(text, format, arguments);
	status_line_clear();
	fprintf(stderr, "%s%s%s %s\n", style(stderr, colour), prefix, style(stderr, STYLE_PLAIN),
		text);
}

int print_error(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	print_message(STYLE_RED, "tracectl:", format, arguments);
	va_end(arguments);
	return EXIT_FAILURE;
}

void print_warning(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	print_message(STYLE_YELLOW, "tracectl: warning:", format, arguments);
	va_end(arguments);
}

static void warn(void *context UNUSED, const char *text)
{
	print_warning("%s", text);
}

const struct notifier warning_printer = { .warn = warn };

static bool status_line_shown;

void status_line_show(const char *format, ...)
{
	char text[MESSAGE_MAX];
	va_list arguments;

	if (!terminal_is_smart(stderr))
		return;
	va_start(arguments, format);
	format_message(text, format, arguments);
	va_end(arguments);
	fprintf(stderr, "\r%.*s\033[K", (int)text_fit(text, terminal_width(stderr) - 1), text);
	__atomic_store_n(&status_line_shown, true, __ATOMIC_RELAXED);
}

void status_line_clear(void)
{
	/* A capture warns from its own thread. */
	if (__atomic_exchange_n(&status_line_shown, false, __ATOMIC_RELAXED))
		fputs("\r\033[K", stderr);
}
