#include "daemon/config/ini_file.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

#include <ctype.h>
#include <iconv.h>
#include <ini.h>

#define SECTION_MAX_LENGTH 48 /* inih silently cuts a longer one to 49 */
#define NO_BREAK_SPACE "\xc2\xa0"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct parser {
	const char *at, *end;
	unsigned line;
	bool after_header; /* the line just given to inih began a section */
	bool announcing;   /* the line just given to inih is our own */
	ini_entry_handler *handler;
	void *context;
	int result;
	struct error *error;
};

static size_t space_at(const char *text)
{
	if (*text == ' ' || *text == '\t')
		return 1;
	return text_after(text, NO_BREAK_SPACE) ? strlen(NO_BREAK_SPACE) : 0;
}

static char *trim(char *text)
{
	char *end;

	while (space_at(text))
		text += space_at(text);
	end = text;
	for (char *at = text; *at; at += space_at(at) ?: 1)
		if (!space_at(at))
			end = at + 1;
	*end = '\0';
	return text;
}

static bool is_comment_or_end(const char *text)
{
	text += strspn(text, " \t");
	return !*text || *text == '#' || *text == ';';
}

static int take_line(struct parser *parser, char *line, size_t size)
{
	const char *start = parser->at, *text;
	size_t length;

	while (parser->at < parser->end && *parser->at != '\n' && *parser->at != '\r')
		parser->at++;
	length = parser->at - start;
	if (parser->end - parser->at > 1 && memcmp(parser->at, "\r\n", 2) == 0)
		parser->at++;
	parser->at += parser->at < parser->end;
	parser->line++;
	if (memchr(start, '\0', length))
		return error_set(parser->error, EINVAL, "this is not text; save it as UTF-8");
	if (length > INI_FILE_MAX_LINE || length >= size)
		return error_set(parser->error, EINVAL, "a line may have %d bytes at most",
				 INI_FILE_MAX_LINE);
	memcpy(line, start, length);
	line[length] = '\0';
	/* Without its indent, which inih would take for a continuation. */
	text = trim(line + (text_after(line, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0));
	memmove(line, text, strlen(text) + 1);
	parser->after_header = line[0] == '[';
	if (parser->after_header &&
	    !(strchr(line, ']') && is_comment_or_end(strchr(line, ']') + 1)))
		return error_set(parser->error, EINVAL, "expected [SECTION] alone on its line");
	return 0;
}

/* inih tells only of keys, so each header is followed by a key of ours that announces it. */
static char *next_line(char *line, int size, void *stream)
{
	struct parser *parser = stream;

	parser->announcing = parser->after_header;
	parser->after_header = false;
	if (parser->result < 0 || (!parser->announcing && parser->at == parser->end))
		return NULL;
	if (parser->announcing)
		snprintf(line, size, "section=");
	else
		parser->result = take_line(parser, line, size);
	return parser->result < 0 ? NULL : line;
}

static char *canonical(char *name)
{
	for (char *at = name; *at; at++)
		*at = *at == '_' || *at == ' ' ? '-' : tolower((uint8_t)*at);
	return name;
}

/* Takes off quotes, or else a comment that follows a space. NULL if a quote is not closed. */
static char *unquote(char *text)
{
	static const char *const quotes[][2] = {
		{ "\"", "\"" },
		{ "'", "'" },
		{ "\u201c", "\u201d" },
		{ "\u2018", "\u2019" },
	};

	text = trim(text);
	for (size_t i = 0; i < ARRAY_SIZE(quotes); i++) {
		char *inside = text + strlen(quotes[i][0]), *close;

		if (!text_after(text, quotes[i][0]))
			continue;
		close = strstr(inside, quotes[i][1]);
		if (!close || !is_comment_or_end(close + strlen(quotes[i][1])))
			return NULL;
		*close = '\0';
		return inside;
	}
	for (char *at = text; *at; at++)
		if ((at == text || isblank((uint8_t)at[-1])) && (*at == '#' || *at == ';')) {
			*at = '\0';
			break;
		}
	return trim(text);
}

static int handle_pair(struct parser *parser, char *section, char *key, char *value)
{
	struct ini_entry entry = { .line = parser->line };
	char *subject;

	if (strlen(section) > SECTION_MAX_LENGTH)
		return error_set(parser->error, EINVAL,
				 "a section's name may have %d bytes at most", SECTION_MAX_LENGTH);
	section = trim(section);
	for (subject = section; *subject && !space_at(subject); subject++)
		continue;
	if (*subject) {
		size_t gap = space_at(subject);

		*subject = '\0';
		subject += gap;
	}
	entry.section = canonical(section);
	entry.subject = unquote(subject);
	if (!parser->announcing) {
		key = unquote(key);
		entry.key = key ? canonical(key) : NULL;
		entry.value = value ? unquote(value) : NULL;
	}
	if (!entry.subject || (!parser->announcing && (!key || (value && !entry.value))))
		return error_set(parser->error, EINVAL,
				 "a quote is not closed, or text follows the closing one");
	return parser->handler(parser->context, &entry, parser->error);
}

static int on_pair(void *user, const char *section, const char *key, const char *value)
{
	AUTO_FREE char *section_copy = xstrdup(section);
	AUTO_FREE char *key_copy = xstrdup(key);
	AUTO_FREE char *value_copy = value ? xstrdup(value) : NULL;
	struct parser *parser = user;

	parser->result = handle_pair(parser, section_copy, key_copy, value_copy);
	return 1;
}

/* What Windows calls "Unicode". Returns NULL if it is not well formed. */
static char *from_utf16(const char *data, size_t *size)
{
	size_t capacity = *size * 2, room = capacity;
	AUTO_FREE char *text = xmalloc(capacity);
	char *in = (char *)data, *out = text;
	iconv_t converter = iconv_open("UTF-8", "UTF-16");
	size_t result;

	if (converter == (iconv_t)-1)
		return NULL;
	result = iconv(converter, &in, size, &out, &room);
	iconv_close(converter);
	*size = capacity - room;
	return result == (size_t)-1 ? NULL : TAKE(text);
}

int ini_file_parse(const char *name, const char *data, size_t size, ini_entry_handler *handler,
		   void *context, struct error *error)
{
	struct error why;
	struct parser parser = { .handler = handler, .context = context, .error = &why };
	AUTO_FREE char *converted = NULL;

	if (size >= 2 && (memcmp(data, "\xff\xfe", 2) == 0 || memcmp(data, "\xfe\xff", 2) == 0)) {
		converted = from_utf16(data, &size);
		data = converted;
		if (!data)
			return error_set(error, EINVAL, "%s:1: this is not text; save it as UTF-8",
					 name);
	}
	parser.at = data;
	parser.end = data + size;
	ini_max_line = INI_FILE_MAX_LINE + 2;
	ini_allow_no_value = true;
	ini_allow_multiline = false;
	ini_allow_inline_comments = false;
	if (ini_parse_stream(next_line, &parser, on_pair, &parser) != 0 && parser.result == 0)
		parser.result = error_set(&why, EINVAL, "expected [SECTION] or KEY = VALUE");
	if (parser.result < 0)
		return error_set(error, parser.result, "%s:%u: %s", name, parser.line, why.text);
	return 0;
}
