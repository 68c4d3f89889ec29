/* The encoders that the exports are made with, and shortening text for a terminal. */
#include "base/json.h"
#include "ctl/terminal/columns.h"
#include "export/protobuf.h"
#include "tests/unit/unit.h"

#include <locale.h>
#include <pb_decode.h>

static void test_nested_messages_of_any_length_decode(void **state UNUSED)
{
	static const size_t counts[] = { 0, 1, 63, 64, 8191, 8192 };

	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		CLEANUP(protobuf_clear) struct protobuf buffer = { 0 };
		size_t start = protobuf_begin(&buffer, 300);
		pb_istream_t stream, inner;
		pb_wire_type_t type;
		uint64_t value;
		uint32_t field;
		bool ended;

		for (size_t item = 0; item < counts[i]; item++)
			protobuf_packed(&buffer, 128 + item);
		protobuf_end(&buffer, start);
		stream = pb_istream_from_buffer(buffer.bytes.items, buffer.bytes.count);
		assert_true(pb_decode_tag(&stream, &type, &field, &ended));
		assert_int_equal(field, 300);
		assert_true(pb_make_string_substream(&stream, &inner));
		for (size_t item = 0; item < counts[i]; item++) {
			assert_true(pb_decode_varint(&inner, &value));
			assert_int_equal(value, 128 + item);
		}
		assert_int_equal(inner.bytes_left + stream.bytes_left, 0);
	}
}

static void test_json_is_valid_and_inert(void **state UNUSED)
{
	AUTO_JSON struct json_object *json = json_object_new_object();
	AUTO_FREE char *line = NULL;

	json_add_text(json, "\xff", "</b>\n\x7f\xc2\x9b\xe2\x82\xac\xe2\x82");
	json_add_number(json, "n", UINT64_MAX);
	line = json_line(json);
	assert_string_equal(line, "{\"\\\\xff\":\"\\u003c/b>\\n\\u007f\\u009b€\\\\xe2\\\\x82\","
				  "\"n\":18446744073709551615}\n");
}

static void test_shortening(void **state UNUSED)
{
	static const struct {
		const char *text;
		enum column_kind kind;
		int width;
		const char *expected;
	} cases[] = {
		{ "fits", COLUMN_TEXT, 4, "fits" },
		{ "abcdefgh", COLUMN_TEXT, 5, "abcd…" },
		{ "漢字漢字", COLUMN_TEXT, 6, "漢字…" },
		{ "/usr/lib/libc.so", COLUMN_PATH, 8, "…libc.so" },
		{ "/漢字漢字", COLUMN_PATH, 6, "…漢字" },
		{ "a::v<b<long, long>>::f(int)", COLUMN_SYMBOL, 20, "a::v<b<…>>::f(int)" },
		{ "a::v<b<long, long>>::f(int)", COLUMN_SYMBOL, 14, "a::v<…>::f(…)" },
		{ "operator<< <char>(stream&, int)", COLUMN_SYMBOL, 20, "operator<< <char>(…)" },
		{ "p<long long>::operator->() const", COLUMN_SYMBOL, 24,
		  "p<…>::operator->() const" },
		{ "(anonymous namespace)::f(long, long)", COLUMN_SYMBOL, 30,
		  "(anonymous namespace)::f(…)" },
		{ "  - some::deep::space::work(int)", COLUMN_SYMBOL, 14, "  - …::work(…)" },
		{ "plain_c_function_name", COLUMN_SYMBOL, 8, "plain_c…" },
	};

	assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_FREE char *text = text_shorten(cases[i].text, cases[i].kind, cases[i].width);

		assert_string_equal(text, cases[i].expected);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_nested_messages_of_any_length_decode),
		cmocka_unit_test(test_json_is_valid_and_inert),
		cmocka_unit_test(test_shortening),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
