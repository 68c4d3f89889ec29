#include "tests/unit/unit.h"

#include "base/alloc.h"
#include "base/cache.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/idmap.h"
#include "base/intern.h"
#include "base/text.h"
#include "base/units.h"
#include "base/work_queue.h"

static void idmap_agrees_with_an_array(UNUSED void **state)
{
	uint64_t expected[512] = { 0 };
	struct idmap map = { 0 };
	unsigned int seed = 1;
	size_t count = 0;

	for (int i = 0; i < 100000; i++) {
		uint64_t key = rand_r(&seed) % ARRAY_SIZE(expected);

		assert_int_equal(idmap_get(&map, key), expected[key]);
		expected[key] = rand_r(&seed) % 3;
		idmap_set(&map, key, expected[key]);
	}
	idmap_foreach(entry, &map) {
		assert_int_equal(entry->value, expected[entry->key]);
		count++;
	}
	assert_int_equal(count, map.count);
	idmap_clear(&map);
}

static void interned_bytes_keep_their_id_and_place(UNUSED void **state)
{
	struct intern table = { 0 };
	uint32_t id = intern_string(&table, "first");
	const void *first = intern_data(&table, id);

	for (uint32_t i = 0; i < 20000; i++)
		assert_int_equal(intern_add(&table, &i, sizeof(i)), i + 2);
	assert_int_equal(intern_string(&table, "first"), 1);
	assert_ptr_equal(intern_data(&table, 1), first);
	assert_int_equal(intern_find(&table, "firs?", 5), 0);
	intern_clear(&table);
}

static void durations_and_sizes_parse(UNUSED void **state)
{
	uint64_t value;
	const struct {
		int (*parse)(const char *text, uint64_t *value);
		const char *text;
		uint64_t value;
	} spelled[] = {
		{ duration_parse, "1w", 604800 * NS_PER_SEC },
		{ duration_parse, "7 days", 604800 * NS_PER_SEC },
		{ duration_parse, "1 min", 60 * NS_PER_SEC },
		{ duration_parse, "1M", 60 * NS_PER_SEC },
		{ duration_parse, "1 Hour 30 Seconds", 3630 * NS_PER_SEC },
		{ duration_parse, "1y", 31536000 * NS_PER_SEC },
		{ duration_parse, "5\u00b5s", 5000 },
		{ size_parse, "2Gi", UINT64_C(2) << 30 },
		{ size_parse, "1T", UINT64_C(1) << 40 },
		{ size_parse, "64 KB ", 64 << 10 },
		{ size_parse, "512", 512 },
		{ size_parse, "512b", 512 },
	};

	assert_int_equal(duration_parse("1m 1.5s", &value), 0);
	assert_int_equal(value, 61500 * NS_PER_MS);
	assert_int_equal(duration_parse("5", &value), -EINVAL);
	assert_int_equal(duration_parse("-1s", &value), -EINVAL);
	assert_int_equal(duration_parse("999999999d", &value), -ERANGE);
	assert_int_equal(size_parse("1.5 kib", &value), 0);
	assert_int_equal(value, 1536);
	assert_int_equal(size_parse("2MB", &value), 0);
	assert_int_equal(value, 2 << 20);
	assert_int_equal(size_parse("2X", &value), -EINVAL);
	assert_int_equal(size_parse("", &value), -EINVAL);
	assert_int_equal(duration_parse("1 month", &value), -EINVAL);
	assert_int_equal(size_parse("1 Bi", &value), -EINVAL);

	for (size_t i = 0; i < ARRAY_SIZE(spelled); i++) {
		assert_int_equal(spelled[i].parse(spelled[i].text, &value), 0);
		assert_int_equal(value, spelled[i].value);
	}
}

static void quantities_read_well(UNUSED void **state)
{
	assert_string_equal(duration_text(1234567).text, "1.23ms");
	assert_string_equal(size_text(1536).text, "1.50 KiB");
	assert_string_equal(count_text(1234567).text, "1,234,567");
}

static void untrusted_text_stays_text(UNUSED void **state)
{
	AUTO_FREE char *escaped = text_escape("a\033[2J\n\xc3\xa9\xc3");
	struct error error;

	assert_string_equal(escaped, "a\\x1b[2J\\x0a\xc3\xa9\\xc3");
	assert_int_equal(error_set(&error, ENOENT, "%s: %m", "a\nb"), -ENOENT);
	assert_string_equal(error.text, "a\\x0ab: No such file or directory");
	assert_int_equal(text_distance("duratoin", "duration"), 1);
}

static void a_cache_keeps_what_is_used_within_its_limit(UNUSED void **state)
{
	struct cache cache = { .limit = 100, .release = free };

	cache_add(&cache, 0, (uintptr_t)xstrdup("hot"));
	for (uint64_t key = 1; key <= 1000; key++) {
		cache_add(&cache, key, (uintptr_t)xstrdup("cold"));
		assert_string_equal(cache_get_pointer(&cache, 0) ?: "", "hot");
		assert_true(cache.young.count + cache.old.count <= cache.limit);
	}
	assert_null(cache_get_pointer(&cache, 1));
	assert_non_null(cache_get_pointer(&cache, 1000));
	cache_set_generation(&cache, 1);
	assert_null(cache_get_pointer(&cache, 0));
}

struct meeting {
	_Atomic int arrived, present, too_many;
};

/* The first three can only return by running at the same time. */
static void meet(void *context)
{
	struct meeting *meeting = context;

	meeting->too_many += ++meeting->present > 3;
	meeting->arrived++;
	for (int waited = 0; meeting->arrived < 3; waited++, usleep(1000))
		if (waited > 20000)
			abort();
	usleep(1000);
	meeting->present--;
}

static void a_work_queue_runs_all_on_as_many_threads_as_allowed(UNUSED void **state)
{
	struct work_queue *queue = work_queue_new("test", 3, 0);
	struct meeting meeting = { 0 };

	for (int i = 0; i < 50; i++)
		assert_int_equal(work_queue_add(queue, meet, &meeting), 0);
	work_queue_wait(queue);
	assert_int_equal(meeting.arrived, 50);
	assert_int_equal(meeting.present + meeting.too_many, 0);
	work_queue_free(queue);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(idmap_agrees_with_an_array),
		cmocka_unit_test(interned_bytes_keep_their_id_and_place),
		cmocka_unit_test(a_cache_keeps_what_is_used_within_its_limit),
		cmocka_unit_test(a_work_queue_runs_all_on_as_many_threads_as_allowed),
		cmocka_unit_test(durations_and_sizes_parse),
		cmocka_unit_test(quantities_read_well),
		cmocka_unit_test(untrusted_text_stays_text),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
