#include "base/alloc.h"
#include "base/cleanup.h"
#include "runtimes/python/code.h"
#include "runtimes/python/layouts.h"
#include "tests/unit/seed.h"
#include "tests/unit/unit.h"

#define AUTO_CODE CLEANUP(description_clear)

static void add(struct description *code, struct event_runtime_piece head, const void *bytes,
		size_t size)
{
	AUTO_FREE struct event_runtime_piece *piece = xmalloc(sizeof(head) + size);

	*piece = head;
	piece->size = size;
	memcpy(piece + 1, bytes, size);
	unit_seed("python_code", piece, sizeof(head) + size);
	description_add(code, piece, sizeof(head) + size);
}

static void assert_name(const void *bytes, size_t size, uint8_t width, bool cut, const char *name)
{
	AUTO_FREE char *text = NULL;
	AUTO_CODE struct description code = { 0 };

	add(&code, (struct event_runtime_piece){ .part = PYTHON_NAME, .width = width, .cut = cut },
	    bytes, size);
	text = description_text(&code.parts[PYTHON_NAME]);
	assert_string_equal(text ?: "(none)", name);
}

static void names_become_utf8(UNUSED void **state)
{
	assert_name("Gr\xf6\xdf", 4, 1, false, "Größ");
	assert_name((uint16_t[]){ 0x5927, 0xdcff, 0xd800 }, 6, 2, false, "大\xff\xef\xbf\xbd");
	assert_name((uint32_t[]){ 0x1f40d, 0, 0x110000 }, 12, 4, false,
		    "\xf0\x9f\x90\x8d\xef\xbf\xbd\xef\xbf\xbd");
	assert_name("long", 4, 1, true, "long...");
	assert_name("odd", 3, 3, false, "(none)");
}

static void every_form_of_line_entry(UNUSED void **state)
{
	/* clang-format off */
	static const uint8_t table[] = {
		0x81, 0x00,			/* 2 instructions on the same line */
		0xe0, 0x04, 0x05,		/* 1, two lines on */
		0xf9,				/* 2 with no line */
		0xe8, 0x48, 0x03,		/* 1, a hundred lines on */
		0xf7, 0x07, 0x00, 0x01, 0x01,	/* 8, three lines back */
	};
	/* clang-format on */
	static const uint32_t lines[] = { 10, 10, 12, 0, 0, 112, 109 };
	struct event_runtime_piece head = { .part = PYTHON_LINES, .first_line = 10 };
	AUTO_CODE struct description code = { 0 };

	/* In two pieces, with a gap and a repeat that must both be ignored. */
	add(&code, head, table, 8);
	assert_int_equal(python_code_line(&code, 5), 0);
	add(&code, head, table, 8);
	head.offset = 9;
	add(&code, head, table + 9, sizeof(table) - 9);
	head.offset = 8;
	add(&code, head, table + 8, sizeof(table) - 8);
	for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
		assert_int_equal(python_code_line(&code, i), lines[i]);
	assert_int_equal(python_code_line(&code, 13), 109);
	assert_int_equal(python_code_line(&code, 14), 0);
}

static void line_tables_of_pairs(UNUSED void **state)
{
	/* A long step, of 130 lines, takes a pair that covers no code. */
	static const uint8_t table[] = { 4, 1, 2, 0x80, 0, 127, 2, 3, 2, 0xfe };
	static const uint32_t lines[] = { 11, 11, 0, 141, 139, 0 };
	AUTO_CODE struct description code = { 0 };

	add(&code,
	    (struct event_runtime_piece){
		    .part = PYTHON_LINES, .first_line = 10, .width = PYTHON_LINE_PAIRS },
	    table, sizeof(table));
	for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
		assert_int_equal(python_code_line(&code, i), lines[i]);
}

static void only_released_known_versions_have_a_layout(UNUSED void **state)
{
	assert_non_null(python_layout_of(0x030b02f0, false));
	assert_non_null(python_layout_of(0x030d00c1, true));
	assert_null(python_layout_of(0x030c00f0, true));
	assert_null(python_layout_of(0x030d00b1, false));
	assert_null(python_layout_of(0x030900f0, false));
	assert_null(python_layout_of(0x036300f0, false));
	assert_null(python_layout_of(0x040b00f0, false));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_become_utf8),
		cmocka_unit_test(every_form_of_line_entry),
		cmocka_unit_test(line_tables_of_pairs),
		cmocka_unit_test(only_released_known_versions_have_a_layout),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
