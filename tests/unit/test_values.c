#include "unit.h"

#include "base/cleanup.h"
#include "binary/values/usdt.h"
#include "bpf/arch/unwind_rule.h"
#include "seed.h"
#include "trace/values.h"

#define AUTO_VALUE_OPTION CLEANUP(value_option_clear) struct value_option

static struct value_option parsed(const char *text)
{
	struct value_option option;
	struct error error;

	unit_seed("expression", text, strlen(text));
	if (value_option_parse(text, &option, &error) < 0)
		fail_msg("%s: %s", text, error.text);
	return option;
}

static void test_an_expression_may_be_spaced_as_people_type_it(UNUSED void **state)
{
	AUTO_VALUE_OPTION option =
		parsed(" the.uri = str( r -> uri.data [0x10] ->8 , r->len ) @ ngx_* ");
	const struct expression_step *steps = option.value.steps.items;

	assert_string_equal(option.name, "the.uri");
	assert_string_equal(option.glob, "ngx_*");
	assert_string_equal(option.value.root, "r");
	assert_int_equal(option.value.steps.count, 4);
	assert_string_equal(steps[1].field, "data");
	assert_true(steps[2].kind == STEP_INDEX && steps[2].number == 16);
	assert_true(steps[3].kind == STEP_NUMBER && steps[3].number == 8);
	assert_true(option.is_text && option.length.steps.count == 1);
}

static void test_a_parameter_may_be_named_like_a_conversion(UNUSED void **state)
{
	AUTO_VALUE_OPTION plain = parsed("s=str");
	AUTO_VALUE_OPTION converted = parsed("n=i16(arg12)");

	assert_false(plain.is_text);
	assert_int_equal(expression_argument(&plain.value), -1);
	assert_true(converted.bits == 16 && converted.is_signed);
	assert_int_equal(expression_argument(&converted.value), 12);
}

static void test_a_malformed_expression_says_what_was_expected(UNUSED void **state)
{
	static const char *const cases[][2] = {
		{ "arg0", "expected NAME=EXPRESSION" },
		{ "x=", "a parameter's name at its end" },
		{ "x=*arg0", "a parameter's name at '*arg0'" },
		{ "x=a->", "expected a field at its end" },
		{ "x=a[i]", "expected a number at 'i]'" },
		{ "x=a[1", "expected ]" },
		{ "x=a + 1", "expected a field or @GLOB at '+ 1'" },
		{ "x=a@ ", "expected a glob" },
		{ "x=len(a)", "there is no len()" },
		{ "x=str(a, 0)", "from 1 to 1024" },
		{ "x=str(a, 1025)", "from 1 to 1024" },
		{ "x=a->99999999999999999999", "may be up to" },
		{ "x=a.b.b.b.b.b.b.b.b.b.b.b.b.b.b.b.b.b", "the most is 16 fields" },
		{ "a2345678901234567890123456789012345678901=a", "40 bytes" },
	};
	struct value_option option;
	struct error error;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		unit_seed("expression", cases[i][0], strlen(cases[i][0]));
		assert_int_equal(value_option_parse(cases[i][0], &option, &error), -EINVAL);
		if (!strstr(error.text, cases[i][1]))
			fail_msg("%s: %s", cases[i][0], error.text);
	}
}

static void test_a_span_is_split_at_its_first_two_dots(UNUSED void **state)
{
	static const char text[] = "job = main.(*T).Start .. syscall:close";
	CLEANUP(span_option_clear) struct span_option span;

	unit_seed("expression", text, strlen(text));
	assert_int_equal(span_option_parse(text, &span, NULL), 0);
	assert_string_equal(span.start, "main.(*T).Start");
	assert_string_equal(span.end, "syscall:close");
}

static void test_usdt_operands(UNUSED void **state)
{
	static const char *const refused[] = {
		"",	 "%xmm0",	  "%fs:8",	 "8(%rip)", "(%eax)",
		"a-b",	 "(%rax,%rbx,3)", "8(%rax",	 "$",	    "$1(%rax)",
		"%rax,", "12ab(%rax)",	  "a(%rax,%rbx)"
	};
	struct usdt_operand operand;

	assert_true(usdt_operand_parse("-0x10(%rbp,%r9,8)", &operand));
	assert_true(operand.in_memory && operand.path.offset == -16 && operand.path.scale == 3);
	assert_true(operand.path.base == UNWIND_REG_FP && operand.path.index == 9);
	assert_true(usdt_operand_parse("%ch", &operand));
	assert_true(operand.path.base == 2 && operand.path.shift == 8 && operand.path.bits == 8);
	assert_true(usdt_operand_parse("$-42", &operand));
	assert_true(!operand.in_memory && operand.path.offset == -42);
	assert_true(usdt_operand_parse("16+table.0(%rip)", &operand));
	assert_string_equal(operand.symbol, "table.0");
	assert_true(operand.path.base == UNWIND_REG_PC && operand.path.offset == 16);
	for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
		if (usdt_operand_parse(refused[i], &operand))
			fail_msg("'%s' was accepted", refused[i]);
}

static void test_a_list_of_values_that_is_cut_short_gives_its_whole_ones(UNUSED void **state)
{
	AUTO_VEC value_buffer values = { 0 };
	struct trace_value value;
	size_t first;

	trace_values_add_number(&values, TRACE_VALUE_KIND_COUNT, "later", 7);
	first = values.count;
	trace_values_add_text(&values, TRACE_VALUE_TEXT | TRACE_VALUE_UNLISTED, "text", "a\0b", 3);
	for (size_t count = 0; count < values.count; count++) {
		struct trace_numbers part = { values.items, count };

		assert_int_equal(trace_values_find(part, "later", &value), count >= first);
		assert_true(count < first || value.kind == TRACE_VALUE_UNREADABLE);
		assert_false(trace_values_find(part, "text", &value));
	}
	assert_true(trace_values_find(value_buffer_view(&values), "text", &value));
	assert_true(value.kind == TRACE_VALUE_TEXT && value.is_unlisted);
	assert_string_equal(value.text, "a\\x00b");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_an_expression_may_be_spaced_as_people_type_it),
		cmocka_unit_test(test_a_parameter_may_be_named_like_a_conversion),
		cmocka_unit_test(test_a_malformed_expression_says_what_was_expected),
		cmocka_unit_test(test_a_span_is_split_at_its_first_two_dots),
		cmocka_unit_test(test_usdt_operands),
		cmocka_unit_test(test_a_list_of_values_that_is_cut_short_gives_its_whole_ones),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
