#include "tests/unit/unit.h"

#include "objects/jit_map.h"
#include "tests/unit/seed.h"

#include <string.h>

static void append(struct jit_map *map, const char *text)
{
	unit_seed("jit_map", text, strlen(text));
	assert_true(jit_map_append(map, text, strlen(text)));
}

static const char *name_at(const struct jit_map *map, uint64_t address)
{
	return jit_map_find(map, address) ?: "(none)";
}

static void the_last_line_holds(UNUSED void **state)
{
	CLEANUP(jit_map_freep) struct jit_map *map = jit_map_new();

	append(map,
	       "7f00 2000 JS:*run /app/main.js:3:1\n0x000000000000a000 0x10 void Main.work()\r\n");
	assert_string_equal(name_at(map, 0x7eff), "(none)");
	assert_string_equal(name_at(map, 0x9eff), "JS:*run /app/main.js:3:1");
	assert_string_equal(name_at(map, 0x9f00), "(none)");
	assert_string_equal(name_at(map, 0xa00f), "void Main.work()");
	append(map, "8ff0 20 newer\n");
	assert_string_equal(name_at(map, 0x9000), "newer");
}

static void a_line_counts_once_it_is_whole(UNUSED void **state)
{
	CLEANUP(jit_map_freep) struct jit_map *map = jit_map_new();

	append(map, "1000 1");
	append(map, "0 fir");
	assert_string_equal(name_at(map, 0x1000), "(none)");
	append(map, "st\n2000");
	assert_string_equal(name_at(map, 0x100f), "first");
}

static void malformed_lines_are_skipped(UNUSED void **state)
{
	CLEANUP(jit_map_freep) struct jit_map *map = jit_map_new();
	static char endless[100000];

	append(map, "\n1000\n1000 10\n1000 10 \n1000 0 empty\n1000 -1 negative\n1000 10x joined\n"
		    "0 ffffffffffff huge\nffffffffffffffff 2000 wraps\nwords only\n2000 10 ");
	append(map, memset(endless, 'x', sizeof(endless) - 1));
	append(map, "\n3000 10 good\n");
	assert_string_equal(name_at(map, 0x1000), "(none)");
	assert_int_equal(strlen(name_at(map, 0x2000)), JIT_MAP_MAX_NAME);
	assert_string_equal(name_at(map, 0x3000), "good");
}

static void memory_is_bounded(UNUSED void **state)
{
	CLEANUP(jit_map_freep) struct jit_map *map = jit_map_new();
	const char *line = "1000000 1000000 large\n";
	int count = 0;

	while (count < 10000 && jit_map_append(map, line, strlen(line)))
		count++;
	assert_in_range(count, 1000, 2000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_last_line_holds),
		cmocka_unit_test(a_line_counts_once_it_is_whole),
		cmocka_unit_test(malformed_lines_are_skipped),
		cmocka_unit_test(memory_is_bounded),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
