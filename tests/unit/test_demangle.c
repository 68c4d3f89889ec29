#include "tests/unit/unit.h"

#include "base/cleanup.h"
#include "binary/symbols/demangle.h"
#include "tests/unit/seed.h"

#include <string.h>

static void check(const char *symbol, const char *expected)
{
	AUTO_FREE char *name = demangle(symbol);

	unit_seed("demangle", symbol, strnlen(symbol, 1024));
	assert_string_equal(name ? name : "(none)", expected);
}

static void cxx_names_keep_their_parameters(UNUSED void **state)
{
	check("_ZN5shape6Circle4areaEi", "shape::Circle::area(int)");
	check("_ZNKSt6vectorIiSaIiEE4sizeEv",
	      "std::vector<int, std::allocator<int> >::size() const");
	check("_Z4worki.cold", "work(int) [clone .cold]");
	check("_Znwm@plt", "operator new(unsigned long)@plt");
}

static void rust_names_lose_their_hashes(UNUSED void **state)
{
	check("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write");
	check("_ZN4core3fmt5write17h0123456789abcdefE.llvm.1234", "core::fmt::write");
	check("_ZN3app13Tree$LT$T$GT$4walk17hfedcba9876543210E", "app::Tree<T>::walk");
	check("_RNvNtCs1234_7mycrate3foo3bar", "mycrate::foo::bar");
}

static void other_names_are_left_alone(UNUSED void **state)
{
	check("main", "(none)");
	check("i", "(none)");
	check("_Z", "(none)");
	check("_Reset", "(none)");
	check("", "(none)");
}

/* Each parameter is a pair of the one before, so the name doubles 34 times. */
static void a_name_cannot_grow_without_end(UNUSED void **state)
{
	static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
	char symbol[1024] = "_Z1f1PIiiE";

	for (int i = 0; i < 34; i++) {
		sprintf(symbol + strlen(symbol), "S_IS%c_S%c_E", digits[i], digits[i]);
		if (i == 0)
			check(symbol, "f(P<int, int>, P<P<int, int>, P<int, int> >)");
	}
	check(symbol, "(none)");
}

static void work_that_prints_nothing_is_bounded_too(UNUSED void **state)
{
	static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
	char symbol[1024] = "_Z1fDp1PIS_IiiE";

	for (int i = 0; i < 35; i++)
		sprintf(symbol + strlen(symbol), "S_IS%c_S%c_S%c_E", digits[i], digits[i],
			digits[i]);
	sprintf(symbol + strlen(symbol), "E");
	check(symbol, "(none)");
	check("_RNvC1a1bINvC1a1cFGzzzzzzzzzz_EuE", "(none)");
	check("_RNvCs1FGzzzzzzzz_7mycrate3foo", "mycrate::foo");
	check("_RNvC0avCvC1a1cFGzz_RNv_RNvva1cFG", "(none)");
	check("_Z1fIJidEEvDpT_", "void f<int, double>(int, double)");
}

static void a_symbol_cannot_nest_without_end(UNUSED void **state)
{
	static char symbol[100000] = "_Z1f";

	memset(symbol + 4, 'P', sizeof(symbol) - 6);
	symbol[sizeof(symbol) - 2] = 'i';
	check(symbol, "(none)");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cxx_names_keep_their_parameters),
		cmocka_unit_test(rust_names_lose_their_hashes),
		cmocka_unit_test(other_names_are_left_alone),
		cmocka_unit_test(a_name_cannot_grow_without_end),
		cmocka_unit_test(work_that_prints_nothing_is_bounded_too),
		cmocka_unit_test(a_symbol_cannot_nest_without_end),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
