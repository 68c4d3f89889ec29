#include "tests/unit/unit.h"

#include "base/text.h"
#include "tests/unit/fixture.h"

#include <fcntl.h>

#define PROGRAM FIXTURE("awkward-ld")
#define BY_BUILD_ID                                                    \
	"id=$(readelf -n " PROGRAM " | sed -n 's/.*Build ID: ..//p');" \
	"dir=.build-id/$(readelf -n " PROGRAM " | sed -n 's/.*Build ID: \\(..\\).*/\\1/p');"

static void keep_notice(void *context, const char *text)
{
	error_format(context, "%s", text);
}

static const char *locate_given(UNUSED void *context, UNUSED const char *build_id)
{
	return "given/file";
}

/* Leaves root/bin/program, stripped and with a debuglink, and program.debug. */
static int set_up(void **state)
{
	int r = scratch_enter(state);

	shell("mkdir -p root/bin given; objcopy --only-keep-debug " PROGRAM " program.debug;"
	      "objcopy --strip-all --add-gnu-debuglink=program.debug " PROGRAM " root/bin/program");
	return r;
}

/* Whether its static functions have names. The notice, if any, must contain `expected_notice`. */
static bool has_names(const char *expected_notice)
{
	AUTO_CLOSE int root = open("root", O_PATH | O_CLOEXEC);
	AUTO_CLOSE int fd = open("root/bin/program", O_RDONLY | O_CLOEXEC);
	struct debug_search search = { .root = root,
				       .path = "/bin/program",
				       .locate = locate_given };
	CLEANUP(binary_freep) struct binary *binary = NULL;
	CLEANUP(symbols_freep) struct symbols *symbols = NULL;
	struct error notice = { "" };
	struct notifier notifier = { keep_notice, &notice };

	assert_int_equal(binary_open(fd, &search, &notifier, &binary, NULL), 0);
	assert_int_equal(symbols_load(binary, &symbols, NULL), 0);
	if (expected_notice)
		assert_non_null(strstr(notice.text, expected_notice));
	else
		assert_string_equal(notice.text, "");
	return !symbols_stripped(symbols) && symbol_named(symbols, "realigned");
}

static void every_usual_place_is_searched(UNUSED void **state)
{
	static const char *const places[] = {
		"root/bin/program.debug",
		"root/bin/.debug/program.debug",
		"root/usr/lib/debug/bin/program.debug",
		"root/usr/lib/debug/$dir/$id.debug",
		"given/file",
	};

	assert_false(has_names(NULL));
	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		shell(BY_BUILD_ID "install -D program.debug %s", places[i]);
		assert_true(has_names(NULL));
		shell(BY_BUILD_ID "rm %s", places[i]);
	}
}

static void a_wrong_checksum_is_refused(UNUSED void **state)
{
	shell("(cat program.debug; echo) >root/bin/program.debug");
	assert_false(has_names("/bin/program.debug: it does not match /bin/program"));
}

static void a_wrong_build_id_is_refused(UNUSED void **state)
{
	shell(BY_BUILD_ID
	      "install -D " FIXTURE("awkward-lld") " root/usr/lib/debug/$dir/$id.debug");
	assert_false(has_names("does not match"));
}

static void a_shared_build_id_is_not_enough(UNUSED void **state)
{
	shell(BY_BUILD_ID "echo 'int main() {}' |"
			  "gcc -xc - -Wl,--build-id=0x${dir#*/}$id -o given/file");
	assert_false(has_names("does not match"));
}

static void links_stay_inside_the_root(UNUSED void **state)
{
	shell("ln -s $PWD/program.debug root/bin/program.debug;"
	      "ln -s ../.. root/bin/.debug");
	assert_false(has_names(NULL));
	shell("install -D program.debug root$PWD/program.debug");
	assert_true(has_names(NULL));
}

static void a_fifo_is_passed_over(UNUSED void **state)
{
	shell("mkfifo root/bin/program.debug given/file");
	assert_false(has_names(NULL));
}

static void mini_debug_info_is_read(UNUSED void **state)
{
	shell("strip --strip-debug program.debug; xz program.debug;"
	      "objcopy --add-section .gnu_debugdata=program.debug.xz root/bin/program");
	assert_true(has_names(NULL));
	fixture_seed("symbols", "root/bin/program");
	shell("truncate -s -40 program.debug.xz;"
	      "objcopy --update-section .gnu_debugdata=program.debug.xz root/bin/program");
	assert_false(has_names("MiniDebugInfo"));
}

static void mini_debug_info_cannot_inflate_without_end(UNUSED void **state)
{
	shell("(cat program.debug; head -c 257M /dev/zero) | xz -0 >bomb.xz;"
	      "objcopy --add-section .gnu_debugdata=bomb.xz root/bin/program");
	assert_false(has_names("over 256 MiB"));
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, scratch_leave)
	const struct CMUnitTest tests[] = {
		TEST(every_usual_place_is_searched),
		TEST(a_wrong_checksum_is_refused),
		TEST(a_wrong_build_id_is_refused),
		TEST(a_shared_build_id_is_not_enough),
		TEST(links_stay_inside_the_root),
		TEST(a_fifo_is_passed_over),
		TEST(mini_debug_info_is_read),
		TEST(mini_debug_info_cannot_inflate_without_end),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
