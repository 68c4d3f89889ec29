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

char *python_text(const struct description_part *part)
{
	char *text, *out;

	if (part->width != 1 && part->width != 2 && part->width != 4)
		return NULL;
	out = text = xmalloc(part->bytes.count / part->width * UTF8_MAX + sizeof(CUT_MARK));
	for (size_t at = 0; at + part->width <= part->bytes.count; at += part->width) {
		uint32_t c = 0;

		memcpy(&c, part->bytes.items + at, part->width);
		out = put_character(out, c);
	}
	stpcpy(out, part->is_cut ? CUT_MARK : "");
	return text;
}

/* Six bits to a byte, the low ones first; the lowest is the sign. False if the table ends in it. */
static bool read_signed(const struct description_part *lines, size_t at, int64_t *value)
{
	uint64_t bits = 0;

	for (int shift = 0; at < lines->bytes.count && shift <= 30; shift += 6, at++) {
		bits |= (uint64_t)(lines->bytes.items[at] & 0x3f) << shift;
		if (!(lines->bytes.items[at] & 0x40)) {
			*value = bits & 1 ? -(int64_t)(bits >> 1) : (int64_t)(bits >> 1);
			return true;
		}
	}
	return false;
}

uint32_t python_code_line(const struct description *code, uint32_t instruction)
{
	const struct description_part *lines = &code->parts[PYTHON_LINES];
	int64_t line = code->first_line;
	uint64_t end = 0;

	for (size_t at = 0; at < lines->bytes.count; at++) {
		uint8_t first = lines->bytes.items[at], form = first >> 3 & 0xf;
		int64_t step = 0;

		if (!(first & ENTRY_START))
			continue;
		if (form > FORM_SAME_LINE && form <= FORM_TWO_LINES_ON)
			step = form - FORM_SAME_LINE;
		else if (form > FORM_TWO_LINES_ON && form != FORM_NO_LINE &&
			 !read_signed(lines, at + 1, &step))
			return 0;
		line += step;
		end += (first & 7) + 1;
		if (instruction < end)
			return form == FORM_NO_LINE || line < 0 || line > UINT32_MAX ? 0 : line;
	}
	return 0;
}
