#include "tests/unit/unit.h"

#include "base/io.h"
#include "base/text.h"
#include "tests/unit/fixture.h"

#include <fcntl.h>
#include <sys/mman.h>

static const char *name_at(const struct symbols *symbols, uint64_t offset)
{
	const struct symbol *symbol = symbols_find(symbols, offset);

	return !symbol ? "(nothing)" : symbol->name ?: "(unnamed)";
}

static const char *best_name(const struct symbols *symbols, const char *alias)
{
	return name_at(symbols, symbol_named(symbols, alias)->offset);
}

/* objdump -F prints "ADDRESS <NAME> (File Offset: 0xOFFSET):" before each function. */
static void offsets_agree_with_objdump(UNUSED void **state)
{
	const char *paths[] = { FIXTURE("awkward-ld"), FIXTURE("awkward-lld"),
				FIXTURE("awkward-fixed") };

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		CLEANUP(fclosep)
		FILE *text = shell_output("objdump -dF %s | grep '):$' | grep -v '<[.]\\|-0x'",
					  paths[i]);
		CLEANUP(symbols_freep) struct symbols *symbols = fixture_symbols(paths[i]);
		size_t count = 0, stubs = 0;
		char name[128];
		uint64_t offset;

		for (; fscanf(text, "%*x <%127[^>]> (File Offset: %lx):", name, &offset) == 2;
		     count++) {
			assert_string_equal(name_at(symbols, offset), name);
			stubs += symbols_find(symbols, offset)->flags == SYMBOL_PLT;
		}
		assert_true(count > 20 && stubs > 8);
		assert_false(symbols_stripped(symbols));
		fixture_seed("symbols", paths[i]);
	}
}

static void stubs_are_named_in_every_layout(UNUSED void **state)
{
	CLEANUP(symbols_freep) struct symbols *ibt = fixture_symbols(FIXTURE("awkward-ibt"));
	CLEANUP(symbols_freep) struct symbols *alone = fixture_symbols(FIXTURE("awkward-static"));

	assert_int_equal(symbol_named(ibt, "pthread_create@plt")->size, 16);
	assert_int_equal(symbol_named(alone, "memset@plt")->size, 8);
}

static void no_byte_takes_a_neighbours_name(UNUSED void **state)
{
	CLEANUP(symbols_freep) struct symbols *symbols = fixture_symbols(FIXTURE("awkward-ld"));
	const struct symbol *no_size = symbol_named(symbols, "no_size");
	uint64_t outer = symbol_named(symbols, "outer")->offset;

	assert_int_equal(no_size->size, 3);
	assert_int_equal(no_size->flags, SYMBOL_NO_SIZE);
	assert_string_equal(name_at(symbols, no_size->offset + 3), "no_bounds");
	assert_string_equal(name_at(symbols, no_size->offset + 4), "(nothing)");
	assert_string_equal(name_at(symbols, outer + 1), "inner");
	assert_string_equal(name_at(symbols, outer + 2), "outer");
	assert_string_equal(name_at(symbols, UINT64_C(1) << 32 | outer), "(nothing)");
}

static void stripped_functions_keep_their_bounds(UNUSED void **state)
{
	CLEANUP(symbols_freep) struct symbols *whole = fixture_symbols(FIXTURE("awkward-lld"));
	CLEANUP(symbols_freep) struct symbols *stripped = NULL;
	const struct symbol *expected = symbol_named(whole, "realigned"), *found;

	shell("strip -o stripped " FIXTURE("awkward-lld"));
	stripped = fixture_symbols("stripped");
	found = symbols_find(stripped, expected->offset + 20);
	assert_true(symbols_stripped(stripped));
	assert_null(found->name);
	assert_int_equal(found->offset, expected->offset);
	assert_int_equal(found->size, expected->size);
}

static void the_public_alias_comes_first(UNUSED void **state)
{
	CLEANUP(symbols_freep) struct symbols *libc = fixture_symbols(SYSTEM_LIBRARY("libc.so.6"));
	CLEANUP(symbols_freep) struct symbols *alone = fixture_symbols(FIXTURE("awkward-static"));

	assert_string_equal(best_name(libc, "__libc_malloc"), "malloc");
	assert_string_equal(best_name(libc, "cfree"), "free");
	assert_string_equal(best_name(libc, "_IO_puts"), "puts");
	assert_string_equal(best_name(alone, "__libc_malloc"), "malloc");
	assert_int_equal(symbol_named(libc, "cfree")->flags,
			 SYMBOL_GLOBAL | SYMBOL_ALIAS | SYMBOL_OLD_VERSION);
	assert_true(symbol_named(libc, "strlen")->flags & SYMBOL_IFUNC);
}

static void section_headers_are_not_needed(UNUSED void **state)
{
	static const struct {
		const char *path, *name;
	} cases[] = { { SYSTEM_LIBRARY("libc.so.6"), "qsort" },
		      { SYSTEM_LIBRARY("libstdc++.so.6"), "__cxa_throw" },
		      { FIXTURE("go"), "main.leaf" } };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(symbols_freep) struct symbols *whole = fixture_symbols(cases[i].path);
		CLEANUP(symbols_freep) struct symbols *bare = NULL;

		shell("llvm-objcopy --strip-sections %s bare", cases[i].path);
		bare = fixture_symbols("bare");
		assert_string_equal(name_at(bare, symbol_named(whole, cases[i].name)->offset + 5),
				    cases[i].name);
	}
}

static void stripped_go_agrees_with_its_symbol_table(UNUSED void **state)
{
	CLEANUP(fclosep)
	FILE *text = shell_output("nm -S " FIXTURE("go") " | grep -i ' t \\(main\\|os\\)[.]'");
	CLEANUP(binary_freep) struct binary *binary = fixture_open(FIXTURE("go"));
	CLEANUP(symbols_freep) struct symbols *symbols = NULL;
	uint64_t address, size, offset;
	size_t count = 0;
	char name[256];

	shell("strip -o stripped " FIXTURE("go"));
	symbols = fixture_symbols("stripped");
	for (; fscanf(text, "%lx %lx %*c %255[^\n]", &address, &size, name) == 3; count++) {
		assert_true(binary_address_to_offset(binary, address, &offset));
		assert_string_equal(name_at(symbols, offset), name);
		assert_int_equal(symbols_find(symbols, offset)->size, size);
	}
	assert_true(count > 10);
	assert_false(symbols_stripped(symbols));
}

/* A walk looks a return address up by the byte before it. */
static void a_signal_trampoline_is_found_from_its_return_address(UNUSED void **state)
{
	CLEANUP(symbols_freep) struct symbols *c = fixture_symbols(FIXTURE("awkward-static"));
	CLEANUP(symbols_freep) struct symbols *go = fixture_symbols(FIXTURE("go-pie"));

	assert_string_equal(name_at(c, symbol_named(c, "__restore_rt")->offset - 1),
			    "__restore_rt");
	assert_string_equal(name_at(go, symbol_named(go, "runtime.systemstack_switch")->offset - 1),
			    "runtime.systemstack_switch");
}

static void the_vdso_has_names(UNUSED void **state)
{
	CLEANUP(binary_freep) struct binary *binary = NULL;
	CLEANUP(symbols_freep) struct symbols *symbols = NULL;

	assert_int_equal(binary_open_vdso(&binary, NULL), 0);
	assert_int_equal(symbols_load(binary, &symbols, NULL), 0);
	assert_string_equal(best_name(symbols, "clock_gettime"), "__vdso_clock_gettime");
}

static void count_notice(void *context, const char *text)
{
	*(int *)context += strstr(text, "truncated") != NULL;
}

static void a_truncated_file_is_refused_or_warned_of(UNUSED void **state)
{
	AUTO_CLOSE int fd = memfd_create("cut", MFD_CLOEXEC);
	AUTO_FREE char *data = NULL;
	size_t size, opened = 0;

	assert_int_equal(read_file_at(AT_FDCWD, FIXTURE("awkward-ld"), SIZE_MAX, &data, &size), 0);
	assert_int_equal(write_all(fd, data, size), 0);
	for (off_t length = size - 1; length >= 0; length -= 97) {
		CLEANUP(binary_freep) struct binary *binary = NULL;
		CLEANUP(symbols_freep) struct symbols *symbols = NULL;
		int notices = 0, r;

		assert_int_equal(ftruncate(fd, length), 0);
		r = binary_open(fd, NULL, &(struct notifier){ count_notice, &notices }, &binary,
				NULL);
		assert_int_equal(r, notices ? 0 : -ENOEXEC);
		if (r < 0)
			continue;
		/* It may shrink again while it is open. */
		assert_int_equal(ftruncate(fd, MAX(length - 50, 0)), 0);
		assert_int_equal(symbols_load(binary, &symbols, NULL), 0);
		assert_true(symbols_stripped(symbols));
		opened++;
	}
	assert_true(opened > 0);
}

static void other_kinds_of_file_are_refused(UNUSED void **state)
{
	static const struct {
		const char *recipe, *cause;
	} cases[] = { { "cp build/../Makefile file", "not an ELF file" },
		      { "echo ret | as -o file", "neither a program nor" },
		      { "echo ret | as --x32 -o file", "not built for x86-64" } };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_CLOSE int fd = -1;
		struct binary *binary;
		struct error error;

		shell("%s", cases[i].recipe);
		fd = open("file", O_RDONLY | O_CLOEXEC);
		assert_int_equal(binary_open(fd, NULL, NULL, &binary, &error), -ENOEXEC);
		assert_non_null(strstr(error.text, cases[i].cause));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(offsets_agree_with_objdump),
		cmocka_unit_test(stubs_are_named_in_every_layout),
		cmocka_unit_test(no_byte_takes_a_neighbours_name),
		SCRATCH_TEST(stripped_functions_keep_their_bounds),
		cmocka_unit_test(the_public_alias_comes_first),
		SCRATCH_TEST(section_headers_are_not_needed),
		SCRATCH_TEST(stripped_go_agrees_with_its_symbol_table),
		cmocka_unit_test(a_signal_trampoline_is_found_from_its_return_address),
		cmocka_unit_test(the_vdso_has_names),
		cmocka_unit_test(a_truncated_file_is_refused_or_warned_of),
		SCRATCH_TEST(other_kinds_of_file_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
