#include "base/io.h"
#include "base/text.h"
#include "probes/loader_cache.h"
#include "probes/selection.h"
#include "tests/unit/fixture.h"
#include "tests/unit/seed.h"
#include "tests/unit/unit.h"

#include <fcntl.h>

static void test_object_is_split_off_at_a_colon_that_is_not_part_of_a_name(UNUSED void **state)
{
	static const char *const cases[][3] = {
		{ "libz:inflate*", "libz", "inflate*" },
		{ "libstdc++:std::*", "libstdc++", "std::*" },
		{ "ns::f", "", "ns::f" },
		{ "name[abi:cxx11]()", "", "name[abi:cxx11]()" },
		{ "/opt/app:main", "/opt/app", "main" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(pattern_clear) struct pattern pattern = pattern_parse(cases[i][0]);

		assert_string_equal(pattern.object ?: "", cases[i][1]);
		assert_string_equal(pattern.glob, cases[i][2]);
	}
}

static bool object_matches(const char *text, const char *path)
{
	CLEANUP(pattern_clear) struct pattern pattern = pattern_parse(text);

	return pattern_matches_object(&pattern, path);
}

static void test_object_matches_with_or_without_its_version(UNUSED void **state)
{
	assert_true(object_matches("libsqlite3:*", "/lib/libsqlite3.so.0.8.6"));
	assert_true(object_matches("libsqlite3.so.0:*", "/lib/libsqlite3.so.0.8.6"));
	assert_true(object_matches("libLLVM:*", "/lib/libLLVM-14.so.1"));
	assert_true(object_matches("*sql*:*", "/lib/libsqlite3.so.0"));
	assert_true(object_matches("/lib/libz*:*", "/lib/libz.so.1"));
	assert_false(object_matches("libc:*", "/lib/libcrypto.so.3"));
	assert_false(object_matches("libc:*", "/lib/libc-client.so"));
	assert_false(object_matches("lib:*", "/lib/libz.so.1"));
}

static void test_names_match_mangled_or_demangled(UNUSED void **state)
{
	static const struct {
		const char *glob, *symbol;
		enum match match;
	} cases[] = {
		{ "_ZN2ns1fEPc", "_ZN2ns1fEPc", MATCH_EXACT },
		{ "ns::f", "_ZN2ns1fEPc", MATCH_EXACT },
		{ "ns::f(char*)", "_ZN2ns1fEPc", MATCH_EXACT },
		{ "ns::f(char*)", "_ZN2ns1fEPPc", MATCH_NONE },
		{ "ns::f(*", "_ZN2ns1fEPPc", MATCH_WILDCARD },
		{ "ns::f(*)", "_ZN2ns1fEPPc", MATCH_WILDCARD },
		{ "*::f", "_ZNK2ns1fEv", MATCH_WILDCARD },
		{ "ns::f", "_ZN2ns1fIiEEvT_", MATCH_EXACT },
		{ "ns::f<int>", "_ZN2ns1fIiEEvT_", MATCH_EXACT },
		{ "ns::f", "_ZN2ns1fIiE1gEv", MATCH_NONE },
		{ "ns::f", "_ZN2ns2fgEv", MATCH_NONE },
		{ "ns::f", "_ZN2ns1fB5cxx11Ev", MATCH_EXACT },
		{ "ns::operator[]", "_ZN2nsixEi", MATCH_EXACT },
		{ "ns::operator()", "_ZN2nsclEi", MATCH_EXACT },
		{ "ns::f", "_ZN2ns1fEv.cold", MATCH_NONE },
		{ "f", "f.constprop.0", MATCH_EXACT },
		{ "f", "f.part.0", MATCH_NONE },
		{ "f?", "fg", MATCH_WILDCARD },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(pattern_clear) struct pattern pattern = pattern_parse(cases[i].glob);
		CLEANUP(spellings_clear) struct spellings name = { .symbol = cases[i].symbol };

		if (pattern_match(&pattern, &name) != cases[i].match)
			fail_msg("%s against %s", cases[i].glob, cases[i].symbol);
	}
}

static void test_excludes_win_and_exact_names_are_marked(UNUSED void **state)
{
	CLEANUP(binary_freep) struct binary *binary = fixture_open(FIXTURE("sites.so"));
	CLEANUP(code_freep) struct code *code = NULL;
	string_list patterns = { (char *[]){ "p?ng", "ping", "tick", "t?ck", "other:*" }, 5, 0 };
	string_list excludes = { (char *[]){ "ti*", "other:pong" }, 2, 0 };
	CLEANUP(selection_freep)
	struct selection *selection = selection_new(&patterns, &excludes, false);
	AUTO_VEC chosen_list chosen = { 0 };

	assert_int_equal(code_load(binary, &code, NULL), 0);
	assert_true(selection_concerns(selection, "/lib/libc.so.6", false));
	selection_choose(selection, "/sites.so", true, code, &chosen);
	assert_int_equal(chosen.count, 3);
	assert_string_equal(chosen.items[0].symbol->name, "ping");
	assert_true(chosen.items[0].exact);
	assert_string_equal(chosen.items[1].symbol->name, "pong");
	assert_false(chosen.items[1].exact);
	assert_string_equal(chosen.items[2].symbol->name, "tock");
	/* The executable has both exact names, so no library is searched for them. */
	assert_false(selection_concerns(selection, "/lib/libc.so.6", false));
}

static void note_libc(void *context, const char *name, const char *path)
{
	if (streq(name, "libc.so.6"))
		*(const char **)context = path;
}

static void test_loader_cache_is_read_whole_or_cut_short(UNUSED void **state)
{
	AUTO_FREE char *cache = NULL;
	const char *path = NULL;
	size_t size;

	assert_int_equal(
		read_file_at(AT_FDCWD, "/etc/ld.so.cache", LOADER_CACHE_MAX_SIZE, &cache, &size),
		0);
	unit_seed("loader_cache", cache, size);
	loader_cache_visit(cache, size, note_libc, &path);
	assert_non_null(path);
	assert_true(text_ends_with(path, "x86_64-linux-gnu/libc.so.6"));

	path = NULL;
	cache[100] = '\0';
	loader_cache_visit(cache, 100, note_libc, &path);
	assert_null(path);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_object_is_split_off_at_a_colon_that_is_not_part_of_a_name),
		cmocka_unit_test(test_object_matches_with_or_without_its_version),
		cmocka_unit_test(test_names_match_mangled_or_demangled),
		cmocka_unit_test(test_excludes_win_and_exact_names_are_marked),
		cmocka_unit_test(test_loader_cache_is_read_whole_or_cut_short),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
