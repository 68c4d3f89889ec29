/* The cache alone: this file stands in for the cgroup hierarchy and for the runtime. */
#include "tests/unit/unit.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "target/cgroup.h"
#include "target/container_cache.h"

#include <unistd.h>

#define CGROUP_ID 7

static struct container_info written;
static unsigned int looks, record_checks;
static bool is_rewritten;

char *cgroup_path_of(uint64_t id)
{
	assert_int_equal(id, CGROUP_ID);
	return xstrdup("/container");
}

void container_describe(UNUSED const char *cgroup, struct container_info *info,
			UNUSED struct container_record *record)
{
	looks++;
	*info = written;
}

bool container_record_changed(UNUSED const struct container_record *record)
{
	record_checks++;
	return is_rewritten;
}

static struct container_info describe(struct container_cache *cache)
{
	return *container_cache_get(cache, container_cache_add_process(cache, getpid(), CGROUP_ID));
}

/* Once the cache has looked at the runtime's record again. */
static void expect_name_after_check(struct container_cache *cache, const char *name)
{
	uint64_t deadline = clock_now() + 30 * NS_PER_SEC;
	struct container_info info;

	record_checks = 0;
	do {
		assert_true(clock_now() < deadline);
		usleep(10 * 1000);
		info = describe(cache);
	} while (!record_checks);
	assert_string_equal(info.name, name);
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

	looks = 0;
	expect_name_after_check(&cache, "web");
	assert_int_equal(looks, 0);

	/* It is being removed. */
	is_rewritten = true;
	written = (struct container_info){ .id = "4f1c" };
	expect_name_after_check(&cache, "web");
	assert_int_equal(looks, 1);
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

static void a_removed_container_has_the_name_that_a_parent_in_it_had(UNUSED void **state)
{
	struct container_cache cache = { 0 };

	written = (struct container_info){ .id = "4f1c" };
	describe(&cache);
	container_cache_inherit(&cache, CGROUP_ID,
				&(struct container_info){ .id = "77aa", .name = "other" });
	assert_string_equal(describe(&cache).name, "");
	container_cache_inherit(&cache, CGROUP_ID,
				&(struct container_info){ .id = "4f1c", .name = "web" });
	expect_name_after_check(&cache, "web");
	container_cache_clear(&cache);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_name_that_is_written_late_is_found_and_kept),
		cmocka_unit_test(a_cgroup_without_a_name_is_not_looked_at_for_every_fork),
		cmocka_unit_test(a_removed_container_has_the_name_that_a_parent_in_it_had),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
