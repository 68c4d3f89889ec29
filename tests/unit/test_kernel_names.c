#include "tests/unit/unit.h"

#include "stacks/kernel_names.h"

static void a_function_of_the_kernel(UNUSED void **state)
{
	char text[] = "do_syscall_64.cold+0x3a/0xb0";
	struct kernel_symbol symbol;

	assert_true(kernel_symbol_parse(text, &symbol));
	assert_string_equal(symbol.name, "do_syscall_64.cold");
	assert_null(symbol.module);
	assert_int_equal(symbol.within, 0x3a);
}

static void a_function_of_a_module(UNUSED void **state)
{
	char text[] = "amdgpu_cs_ioctl+0x0/0x1f40 [amdgpu]";
	struct kernel_symbol symbol;

	assert_true(kernel_symbol_parse(text, &symbol));
	assert_string_equal(symbol.name, "amdgpu_cs_ioctl");
	assert_string_equal(symbol.module, "amdgpu");
	assert_int_equal(symbol.within, 0);
}

static void an_address_is_no_name(UNUSED void **state)
{
	char text[] = "0xffffffffc0a01234";
	struct kernel_symbol symbol;

	assert_false(kernel_symbol_parse(text, &symbol));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_function_of_the_kernel),
		cmocka_unit_test(a_function_of_a_module),
		cmocka_unit_test(an_address_is_no_name),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
