#include "trace/command_line.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "options/settings.h"

#define SEPARATOR '\x1f'

char *command_line_pack(const char *arguments, size_t size, size_t limit)
{
	bool is_cut = size > limit;
	char *text = NULL;
	size_t length;
	FILE *stream = xchecked(open_memstream(&text, &length));

	size = is_cut ? limit : size;
	while (is_cut && size && !arguments[size - 1])
		size--;
	for (size_t i = 0; i < size; i++) {
		if (arguments[i] == SEPARATOR)
			fputs("\\x1f", stream);
		else
			fputc(arguments[i] ?: SEPARATOR, stream);
	}
	if (!is_cut && size && arguments[size - 1])
		fputc(SEPARATOR, stream);
	fclose(stream);
	return xchecked(text);
}

char *command_line_take(const char **command)
{
	const char *start = *command, *end = strchrnul(start, SEPARATOR);

	*command = end + (*end == SEPARATOR);
	return *start ? xstrndup(start, end - start) : NULL;
}

bool command_line_is_cut(const char *command)
{
	return *command && command[strlen(command) - 1] != SEPARATOR;
}

char *command_line_text(const char *command)
{
	bool is_cut = command_line_is_cut(command);
	char *text = NULL, *argument;
	size_t length;
	FILE *stream = xchecked(open_memstream(&text, &length));

	while ((argument = command_line_take(&command))) {
		AUTO_FREE char *word = shell_word(argument);

		fprintf(stream, "%s%s", word, *command ? " " : "");
		free(argument);
	}
	fputs(is_cut ? "..." : "", stream);
	fclose(stream);
	return xchecked(text);
}
