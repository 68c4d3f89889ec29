#include "base/clock.h"
#include "base/io.h"
#include "daemon/captures/retention.h"
#include "tests/unit/fixture.h"
#include "tests/unit/synthetic_trace.h"
#include "tests/unit/unit.h"
#include "trace/format.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#define HOUR (3600 * NS_PER_SEC)
#define STAMPED(stem, second) stem ".20250101T00000" #second ".000Z.trace"

static void set_age(const char *name, uint64_t hours)
{
	struct timespec time = clock_timespec(clock_read(CLOCK_REALTIME) - hours * HOUR);

	assert_int_equal(
		utimensat(AT_FDCWD, name, (struct timespec[]){ time, time }, AT_SYMLINK_NOFOLLOW),
		0);
}

static void make_file(const char *name, const void *bytes, size_t size, uint64_t hours)
{
	AUTO_CLOSE int fd = openat(AT_FDCWD, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	assert_int_equal(write_all(fd, bytes, size), 0);
	set_age(name, hours);
}

/* Returns its size. */
static size_t make_trace(const char *name, uint64_t hours, bool complete)
{
	struct synthetic_trace trace = synthetic_begin(MODE_BIT(MODE_SAMPLING));
	AUTO_FREE char *bytes = NULL;
	size_t size;

	synthetic_finish(&trace, 2 * SYNTHETIC_START_NS);
	assert_int_equal(read_file_at(-1, trace.file.path, SIZE_MAX, &bytes, &size), 0);
	make_file(name, bytes, size - !complete, hours);
	synthetic_free(&trace);
	return size;
}

static bool exists(const char *name)
{
	return faccessat(AT_FDCWD, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static void old_files_of_the_output_go(UNUSED void **state)
{
	const struct retention_settings day = { .max_age_ns = 24 * HOUR };

	make_trace(STAMPED("web", 1), 30, false);
	make_trace(STAMPED("web", 2), 25, true);
	make_trace(STAMPED("web", 3), 23, true);
	make_trace(STAMPED("web.two", 1), 30, true);
	assert_int_equal(retention_apply(&(struct retention_settings){ 0 }, AT_FDCWD, NULL, NULL),
			 0);
	assert_int_equal(retention_apply(&day, AT_FDCWD, "web.trace", NULL), 2);
	assert_true(exists(STAMPED("web", 3)) && exists(STAMPED("web.two", 1)));
	assert_int_equal(retention_apply(&day, AT_FDCWD, NULL, NULL), 1);
	assert_true(exists(STAMPED("web", 3)));
}

static void the_oldest_go_until_the_rest_fit(UNUSED void **state)
{
	size_t size = make_trace(STAMPED("b", 1), 4, true);
	const struct retention_settings two_files = { .max_size = 2 * size };

	make_trace(STAMPED("a", 2), 3, true);
	make_trace(STAMPED("b", 3), 2, true);
	make_trace(STAMPED("a", 4), 1, true);
	make_file(STAMPED("a", 0), (char[4096]){ 0 }, 4096, 9);
	assert_int_equal(retention_apply(&two_files, AT_FDCWD, NULL, NULL), 2);
	assert_true(exists(STAMPED("b", 3)) && exists(STAMPED("a", 4)));
}

static void the_open_file_and_those_of_others_stay(UNUSED void **state)
{
	const struct retention_settings nothing = { .max_age_ns = 1, .max_size = 1 };
	int writer;

	make_trace("web.trace", 9, true);
	make_trace("web.trace.1", 9, true);
	make_trace(STAMPED("web", 1) ".keep", 9, true);
	make_file(STAMPED("web", 2), "notes, under one of our names", 29, 9);
	assert_int_equal(symlinkat("web.trace", AT_FDCWD, STAMPED("web", 3)), 0);
	assert_int_equal(mkfifoat(AT_FDCWD, STAMPED("web", 4), 0600), 0);
	assert_int_equal(mkdirat(AT_FDCWD, STAMPED("web", 5), 0700), 0);
	if (geteuid() == 0) {
		make_trace(STAMPED("web", 6), 9, true);
		assert_int_equal(fchownat(AT_FDCWD, STAMPED("web", 6), 65534, 65534, 0), 0);
	}
	make_trace(STAMPED("web", 7), 8, false);
	writer = open(STAMPED("web", 7), O_WRONLY | O_CLOEXEC);
	assert_int_equal(flock(writer, LOCK_EX), 0);
	assert_int_equal(retention_apply(&nothing, AT_FDCWD, NULL, NULL), 0);

	/* As when its capture is killed. */
	close(writer);
	assert_int_equal(retention_apply(&nothing, AT_FDCWD, NULL, NULL), 1);
	assert_false(exists(STAMPED("web", 7)));
}

static void what_a_full_disk_left_goes_too(UNUSED void **state)
{
	const struct retention_settings day = { .max_age_ns = 24 * HOUR };

	make_file(STAMPED("web", 1), "", 0, 30);
	make_file(STAMPED("web", 2), TRACE_MAGIC, 3, 29);
	make_trace(STAMPED("web", 3), 28, false);
	assert_int_equal(retention_apply(&day, AT_FDCWD, NULL, NULL), 3);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCRATCH_TEST(old_files_of_the_output_go),
		SCRATCH_TEST(the_oldest_go_until_the_rest_fit),
		SCRATCH_TEST(the_open_file_and_those_of_others_stay),
		SCRATCH_TEST(what_a_full_disk_left_goes_too),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
