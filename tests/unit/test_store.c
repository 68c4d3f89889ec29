/* The object store, through the file caches of several captures. */
#include "tests/unit/unit.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "objects/file_cache.h"
#include "tests/unit/fixture.h"

#include <sys/resource.h>

#define TABLE_BYTES 1000

struct client {
	struct file_cache *cache;
	struct mapped_file *file;
};

static struct object_store *store;
static _Atomic int loads;
static _Atomic bool hold_loads;

static int load_counted(UNUSED struct binary *binary, void **part, UNUSED struct error *error)
{
	loads++;
	while (hold_loads)
		usleep(1000);
	*part = xstrdup("table");
	return 0;
}

static size_t measure(UNUSED const void *part)
{
	return TABLE_BYTES;
}

static const struct file_part counted = { .load = load_counted, .free = free, .memory = measure };

static struct client client_open(const char *path, const struct credentials *rights)
{
	struct client client = {
		file_cache_new(&(struct file_cache_owner){ .store = store, .client = rights }), NULL
	};
	struct root *root = root_of(getpid(), NULL);
	AUTO_FREE char *whole = realpath(path, NULL);

	client.file = file_cache_get_path(client.cache, root, whole);
	root_unref(root);
	assert_non_null(client.file);
	return client;
}

static void client_close(struct client *client)
{
	mapped_file_unref(client->file);
	file_cache_free(client->cache);
}

#define CLIENT CLEANUP(client_close) struct client

static int set_up(void **state)
{
	store = object_store_new(STORE_DEFAULT_BUDGET);
	loads = 0;
	return scratch_enter(state);
}

/* A loader lets go of its table a moment after its caller has heard from it. */
static void trim_until(uint64_t now_ns, size_t bytes)
{
	for (int waited = 0; object_store_trim(store, now_ns), object_store_memory(store) != bytes;
	     waited++) {
		assert_true(waited < 20000);
		usleep(1000);
	}
}

static int tear_down(void **state)
{
	trim_until(0, 0);
	object_store_unref(store);
	return scratch_leave(state);
}

static void captures_that_ask_at_once_share_one_load(UNUSED void **state)
{
	CLIENT first = client_open("/bin/sh", NULL);
	CLIENT second = client_open("/bin/sh", NULL);
	void *part;

	hold_loads = true;
	assert_int_equal(mapped_file_try_part(first.file, &counted, &part), -EINPROGRESS);
	assert_int_equal(mapped_file_try_part(second.file, &counted, &part), -EINPROGRESS);
	assert_non_null(mapped_file_symbols(first.file));
	hold_loads = false;
	assert_string_equal(mapped_file_part(first.file, &counted, NULL), "table");
	assert_ptr_equal(mapped_file_part(first.file, &counted, NULL),
			 mapped_file_part(second.file, &counted, NULL));
	assert_int_equal(loads, 1);
}

static void a_part_that_changes_is_not_shared(UNUSED void **state)
{
	static const struct file_part own = {
		.load = load_counted, .free = free, .memory = measure, .per_capture = true
	};
	CLIENT first = client_open("/bin/sh", NULL);
	CLIENT second = client_open("/bin/sh", NULL);

	assert_ptr_not_equal(mapped_file_part(first.file, &own, NULL),
			     mapped_file_part(second.file, &own, NULL));
}

static void note_whether_lent(void *context, struct lines *lines)
{
	*(bool *)context = lines;
}

static bool has_lines(struct mapped_file *file)
{
	bool lent = false;

	mapped_file_use_lines(file, note_whether_lent, &lent);
	return lent;
}

static void a_user_gets_nothing_from_a_file_that_they_cannot_read(UNUSED void **state)
{
	static const struct credentials nobody = { .uid = 65534, .gid = 65534 };

	require(geteuid() == 0, "acting as another user needs root");
	shell("chmod 755 . && cp " FIXTURE(
		"awkward-ld") " secret && chmod 700 secret && "
			      "objcopy --only-keep-debug secret open.debug && chmod 600 open.debug "
			      "&& "
			      "objcopy --strip-all --add-gnu-debuglink=open.debug secret open && "
			      "chmod 755 open");
	CLIENT root_secret = client_open("secret", NULL);
	CLIENT root_open = client_open("open", NULL);
	CLIENT user_secret = client_open("secret", &nobody);
	CLIENT user_open = client_open("open", &nobody);

	assert_false(symbols_stripped(mapped_file_symbols(root_secret.file)));
	assert_false(symbols_stripped(mapped_file_symbols(root_open.file)));
	assert_true(has_lines(root_secret.file) && has_lines(root_open.file));

	assert_null(mapped_file_symbols(user_secret.file));
	assert_true(symbols_stripped(mapped_file_symbols(user_open.file)));
	assert_false(has_lines(user_secret.file) || has_lines(user_open.file));
}

static void dwarf_goes_when_it_is_not_needed_and_comes_back(UNUSED void **state)
{
	CLIENT client = client_open(FIXTURE("awkward-ld"), NULL);

	mapped_file_part(client.file, &counted, NULL);
	assert_true(has_lines(client.file));
	object_store_trim(store, clock_now());
	assert_true(object_store_memory(store) > TABLE_BYTES);
	trim_until(clock_now() + 2 * STORE_IDLE_NS, TABLE_BYTES);
	assert_true(has_lines(client.file));
}

static void dwarf_comes_back_after_an_upgrade_has_removed_its_files(UNUSED void **state)
{
	shell("objcopy --only-keep-debug " FIXTURE("awkward-ld") " app.debug");
	shell("objcopy --strip-all --add-gnu-debuglink=app.debug " FIXTURE("awkward-ld") " app");
	CLIENT client = client_open("app", NULL);

	assert_true(has_lines(client.file));
	trim_until(clock_now() + 2 * STORE_IDLE_NS, 0);
	shell("touch -d yesterday app && rm app app.debug");
	assert_true(has_lines(client.file));
}

static void dwarf_that_exceeds_the_budget_is_not_read_over_and_over(UNUSED void **state)
{
	CLIENT client = client_open(FIXTURE("awkward-ld"), NULL);
	uint64_t start_ns = clock_now();

	object_store_set_budget(store, 1);
	assert_true(has_lines(client.file));
	trim_until(start_ns, 0);
	assert_true(has_lines(client.file));
	for (int i = 0; i < 100; i++, usleep(1000))
		object_store_trim(store, start_ns);
	assert_true(object_store_memory(store) > 0);
	trim_until(clock_now() + 2 * STORE_IDLE_NS, 0);
}

static void captures_that_wait_for_one_table_hold_up_no_other(UNUSED void **state)
{
	struct client waiting[32];
	CLIENT other = client_open("/bin/ls", NULL);
	void *part;

	hold_loads = true;
	for (size_t i = 0; i < ARRAY_SIZE(waiting); i++) {
		waiting[i] = client_open("/bin/sh", NULL);
		mapped_file_try_part(waiting[i].file, &counted, &part);
	}
	mapped_file_try_part(other.file, &counted, &part);
	for (int waited = 0; loads < 2 && waited < 20000; waited++)
		usleep(1000);
	hold_loads = false;
	for (size_t i = 0; i < ARRAY_SIZE(waiting); i++)
		client_close(&waiting[i]);
	assert_int_equal(loads, 2);
}

static void past_the_budget_the_least_recently_used_goes(UNUSED void **state)
{
	static const char *const paths[] = { "/bin/sh", "/bin/ls", "/bin/sh", "/bin/cat" };
	CLIENT standing = client_open("/bin/true", NULL);

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		CLIENT client = client_open(paths[i], NULL);

		mapped_file_part(client.file, &counted, NULL);
		/* It is the last to hold the cache, so that the table is released in this order. */
		usleep(100 * 1000);
	}
	assert_int_equal(loads, 3);
	object_store_set_budget(store, (size_t)2 * TABLE_BYTES);
	trim_until(clock_now(), (size_t)2 * TABLE_BYTES);

	CLIENT kept = client_open("/bin/sh", NULL);
	CLIENT dropped = client_open("/bin/ls", NULL);

	mapped_file_part(kept.file, &counted, NULL);
	assert_int_equal(loads, 3);
	mapped_file_part(dropped.file, &counted, NULL);
	assert_int_equal(loads, 4);
}

static void closing_ends_the_wait_for_a_load(UNUSED void **state)
{
	CLIENT client = client_open("/bin/sh", NULL);
	void *part;

	hold_loads = true;
	mapped_file_try_part(client.file, &counted, &part);
	while (!loads)
		usleep(1000);
	file_cache_close(client.cache);
	assert_null(mapped_file_part(client.file, &counted, NULL));
	hold_loads = false;
}

static void a_lack_of_descriptors_passes(UNUSED void **state)
{
	CLIENT client = client_open("/bin/sh", NULL);
	struct rlimit limit;

	assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 1, limit.rlim_max }), 0);
	assert_null(mapped_file_symbols(client.file));
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
	usleep(1100 * 1000);
	assert_non_null(mapped_file_symbols(client.file));
}

static void keep_program(void *context, const struct map_report *map)
{
	struct map_report *program = context;

	if (!program->path) {
		*program = *map;
		program->path = xstrdup(map->path);
	}
}

static void the_file_of_an_ended_process_is_known_if_another_maps_it(UNUSED void **state)
{
	struct file_cache *cache = file_cache_new(&(struct file_cache_owner){ .store = store });
	struct root *root = root_of(getpid(), NULL);
	struct map_report map = { 0 };
	struct mapped_file *of_living, *of_ended;

	proc_visit_maps(getpid(), keep_program, &map);
	of_living = file_cache_get_mapped(cache, getpid(), root, &map);
	of_ended = file_cache_get_mapped(cache, INT32_MAX, NULL, &map);
	assert_ptr_equal(of_ended, of_living);
	mapped_file_unref(of_ended);
	mapped_file_unref(of_living);
	free((char *)map.path);
	root_unref(root);
	file_cache_free(cache);
}

#define STORE_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		STORE_TEST(captures_that_ask_at_once_share_one_load),
		STORE_TEST(a_part_that_changes_is_not_shared),
		STORE_TEST(a_user_gets_nothing_from_a_file_that_they_cannot_read),
		STORE_TEST(dwarf_goes_when_it_is_not_needed_and_comes_back),
		STORE_TEST(dwarf_comes_back_after_an_upgrade_has_removed_its_files),
		STORE_TEST(dwarf_that_exceeds_the_budget_is_not_read_over_and_over),
		STORE_TEST(captures_that_wait_for_one_table_hold_up_no_other),
		STORE_TEST(past_the_budget_the_least_recently_used_goes),
		STORE_TEST(closing_ends_the_wait_for_a_load),
		STORE_TEST(a_lack_of_descriptors_passes),
		STORE_TEST(the_file_of_an_ended_process_is_known_if_another_maps_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
