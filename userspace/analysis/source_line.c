#include "analysis/source_line.h"

#include "base/cleanup.h"
#include "base/io.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#define SOURCE_MAX_SIZE (32 << 20)
#define LINE_MAX_BYTES 160

/* The path comes from the trace, so only a plain file of modest size is opened. */
char *source_line_read(const char *path, uint32_t number)
{
	AUTO_FREE char *text = NULL;
	struct stat status;
	size_t length;
	char *line;

	if (!number || stat(path, &status) < 0 || !S_ISREG(status.st_mode) || !status.st_size ||
	    status.st_size > SOURCE_MAX_SIZE ||
	    read_file_at(AT_FDCWD, path, SOURCE_MAX_SIZE, &text, NULL) < 0)
		return NULL;
	for (line = text; --number; line++) {
		line = strchr(line, '\n');
		if (!line)
			return NULL;
	}
	line += strspn(line, " \t");
	line[strcspn(line, "\r\n")] = '\0';
	for (char *tab = line; (tab = strchr(tab, '\t'));)
		*tab = ' ';
	length = strnlen(line, LINE_MAX_BYTES);
	while (length && (line[length] & 0xc0) == 0x80) /* within a character */
		length--;
	return strndup(line, length);
}
