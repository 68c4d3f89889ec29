#include "runtimes/python/code.h"

#define PAIR_NO_LINE 0x80

/* An entry of a line table starts with a byte 1FFFFLLL: its form, and its length less one. */
#define ENTRY_START 0x80
enum entry_form {
	FORM_SAME_LINE = 10, /* and the forms below it */
	FORM_TWO_LINES_ON = 12,
	FORM_NO_LINE = 15,
};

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

/* Each pair is a number of bytes of code, and the signed step to their line. */
static uint32_t line_from_pairs(const struct description_part *lines, int64_t line,
				uint32_t instruction)
{
	uint64_t end = 0;

	for (size_t at = 0; at + 1 < lines->bytes.count; at += 2) {
		bool has_line = lines->bytes.items[at + 1] != PAIR_NO_LINE;

		line += has_line ? (int8_t)lines->bytes.items[at + 1] : 0;
		end += lines->bytes.items[at];
		if ((uint64_t)instruction * PYTHON_INSTRUCTION_SIZE < end)
			return !has_line || line < 0 || line > UINT32_MAX ? 0 : line;
	}
	return 0;
}

uint32_t python_code_line(const struct description *code, uint32_t instruction)
{
	const struct description_part *lines = &code->parts[PYTHON_LINES];
	int64_t line = code->first_line;
	uint64_t end = 0;

	if (lines->width == PYTHON_LINE_PAIRS)
		return line_from_pairs(lines, line, instruction);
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
