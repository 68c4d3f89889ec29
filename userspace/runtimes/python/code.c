#include "runtimes/python/code.h"

#include "base/alloc.h"

#define CUT_MARK "..."
#define UTF8_MAX 4
#define REPLACEMENT 0xfffd

/* An entry of a line table starts with a byte 1FFFFLLL: its form, and its length less one. */
#define ENTRY_START 0x80
enum entry_form {
	FORM_SAME_LINE = 10, /* and the forms below it */
	FORM_TWO_LINES_ON = 12,
	FORM_NO_LINE = 15,
};

static char *put_character(char *out, uint32_t c)
{
	int more;

	/* Python keeps the bytes of a file name that are not UTF-8 as these surrogates. */
	if (c >= 0xdc80 && c <= 0xdcff) {
		*out++ = (char)c;
		return out;
	}
	if (!c || c > 0x10ffff || (c >= 0xd800 && c <= 0xdfff))
		c = REPLACEMENT;
	more = (c >= 0x80) + (c >= 0x800) + (c >= 0x10000);
	*out++ = (char)(more ? 0xff80 >> more | c >> 6 * more : c);
	while (more--)
		*out++ = (char)(0x80 | (c >> 6 * more & 0x3f));
	return out;
}

static char *text_of(const struct event_python_code *piece)
{
	const uint8_t *bytes = (const uint8_t *)(piece + 1);
	char *text, *out;

	if (piece->width != 1 && piece->width != 2 && piece->width != 4)
		return NULL;
	out = text = xmalloc((size_t)piece->size / piece->width * UTF8_MAX + sizeof(CUT_MARK));
	for (size_t at = 0; at + piece->width <= piece->size; at += piece->width) {
		uint32_t c = 0;

		memcpy(&c, bytes + at, piece->width);
		out = put_character(out, c);
	}
	out = stpcpy(out, piece->cut ? CUT_MARK : "");
	return xreallocarray(text, out - text + 1, 1);
}

void python_code_add(struct python_code *code, const struct event_python_code *piece, size_t size)
{
	if (size < sizeof(*piece) || piece->size > size - sizeof(*piece))
		return;
	code->first_line = piece->first_line;
	if (piece->part == PYTHON_NAME && !code->name) {
		code->name = text_of(piece);
	} else if (piece->part == PYTHON_FILE && !code->file) {
		code->file = text_of(piece);
	} else if (piece->part == PYTHON_LINES && piece->size &&
		   piece->offset == code->lines.count) {
		vec_extend(&code->lines, (size_t)piece->offset + piece->size);
		memcpy(code->lines.items + piece->offset, piece + 1, piece->size);
	}
}

/* Six bits to a byte, the low ones first; the lowest is the sign. False if the table ends in it. */
static bool read_signed(const struct python_code *code, size_t at, int64_t *value)
{
	uint64_t bits = 0;

	for (int shift = 0; at < code->lines.count && shift <= 30; shift += 6, at++) {
		bits |= (uint64_t)(code->lines.items[at] & 0x3f) << shift;
		if (!(code->lines.items[at] & 0x40)) {
			*value = bits & 1 ? -(int64_t)(bits >> 1) : (int64_t)(bits >> 1);
			return true;
		}
	}
	return false;
}

uint32_t python_code_line(const struct python_code *code, uint32_t instruction)
{
	int64_t line = code->first_line;
	uint64_t end = 0;

	for (size_t at = 0; at < code->lines.count; at++) {
		uint8_t first = code->lines.items[at], form = first >> 3 & 0xf;
		int64_t step = 0;

		if (!(first & ENTRY_START))
			continue;
		if (form > FORM_SAME_LINE && form <= FORM_TWO_LINES_ON)
			step = form - FORM_SAME_LINE;
		else if (form > FORM_TWO_LINES_ON && form != FORM_NO_LINE &&
			 !read_signed(code, at + 1, &step))
			return 0;
		line += step;
		end += (first & 7) + 1;
		if (instruction < end)
			return form == FORM_NO_LINE || line < 0 || line > UINT32_MAX ? 0 : line;
	}
	return 0;
}

size_t python_code_memory(const struct python_code *code)
{
	return strlen(code->name ?: "") + strlen(code->file ?: "") + code->lines.capacity;
}

void python_code_clear(struct python_code *code)
{
	free(code->name);
	free(code->file);
	vec_free(&code->lines);
	*code = (struct python_code){ 0 };
}
