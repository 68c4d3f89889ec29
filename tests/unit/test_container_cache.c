/* The cache alone: this file stands in for the cgroup hierarchy and for the runtime. */
#include "tests/unit/unit.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "target/cgroup.h"
#include "target/container_cache.h"

#include <unistd.h>

#define CGROUP_ID 7

static struct container_info written;
static unsigned int looks;

char *cgroup_path_of(uint64_t id)
{
	assert_int_equal(id, CGROUP_ID);
	return xstrdup("/container");
}

void container_describe(UNUSED const char *cgroup, struct container_info *info)
{
	looks++;
	*info = written;
}

static struct container_info describe(struct container_cache *cache)
{
	struct container_info info = { 0 };

	container_cache_describe(cache, getpid(), CGROUP_ID, &info);
	return info;
}

static void a_name_that_is_written_late_is_found_and_kept(UNUSED void **state)
{
	uint64_t deadline = clock_now() + 30 * NS_PER_SEC;
	struct container_cache cache = { 0 };
	struct container_info info;

	written = (struct container_info){ .id = "4f1c" };
	info = describe(&cache);
	assert_string_equal(info.id, "4f1c");
	assert_string_equal(info.name, "");

	written = (struct container_info){ .id = "4f1c", .name = "web" };
	while (!info.name[0]) {
		assert_true(clock_now() < deadline);
		usleep(1000);
		info = describe(&cache);
	}

	/* By then one without a name would be looked at again. */
	usleep(200 * 1000);
	looks = 0;
	info = describe(&cache);
	assert_string_equal(info.name, "web");
	assert_int_equal(looks, 0);
	container_cache_clear(&cache);
}

static void a_cgroup_without_a_name_is_not_looked_at_for_every_fork(UNUSED void **state)
{
	struct container_cache cache = { 0 };

	written = (struct container_info){ .unit = "a.service" };
	looks = 0;
	for (int i = 0; i < 1000; i++)
		describe(&cache);
	/* The waits double, so 20 looks would take hours. */
	assert_in_range(looks, 1, 20);
	container_cache_clear(&cache);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_name_that_is_written_late_is_found_and_kept),
		cmocka_unit_test(a_cgroup_without_a_name_is_not_looked_at_for_every_fork),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
