#include "tests/unit/unit.h"

#include "base/alloc.h"
#include "objects/file_cache.h"

#include <semaphore.h>
#include <sys/resource.h>

struct opened {
	struct file_cache *cache;
	struct mapped_file *file;
};

/* Lets a load go on. */
static sem_t go;

static int open_shell(void **state)
{
	struct opened *opened = xcalloc(1, sizeof(*opened));
	struct root *root = root_of(getpid(), NULL);

	opened->cache = file_cache_new(NULL, NULL);
	opened->file = file_cache_get_path(opened->cache, root, "/bin/sh");
	root_unref(root);
	*state = opened;
	return !opened->file || sem_init(&go, 0, 0);
}

static int close_shell(void **state)
{
	struct opened *opened = *state;

	mapped_file_unref(opened->file);
	file_cache_free(opened->cache);
	free(opened);
	return 0;
}

static int load_when_told(UNUSED struct binary *binary, void **part, UNUSED struct error *error)
{
	sem_wait(&go);
	*part = xstrdup("slow");
	return 0;
}

static void load_another_and_tell(void *context)
{
	const struct opened *opened = context;

	file_cache_set_meanwhile(opened->cache, (struct meanwhile){ 0 });
	if (mapped_file_unwind_table(opened->file))
		sem_post(&go);
}

static void another_part_can_be_loaded_meanwhile(void **state)
{
	static const struct file_part slow = { .load = load_when_told, .free = free };
	struct opened *opened = *state;

	file_cache_set_meanwhile(opened->cache,
				 (struct meanwhile){ load_another_and_tell, opened });
	assert_string_equal(mapped_file_part(opened->file, &slow, NULL) ?: "", "slow");
	assert_non_null(mapped_file_unwind_table(opened->file));
}

static void a_lack_of_descriptors_passes(void **state)
{
	struct opened *opened = *state;
	struct rlimit limit;

	assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 1, limit.rlim_max }), 0);
	assert_null(mapped_file_symbols(opened->file));
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
	usleep(1100 * 1000);
	assert_non_null(mapped_file_symbols(opened->file));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(another_part_can_be_loaded_meanwhile, open_shell,
						close_shell),
		cmocka_unit_test_setup_teardown(a_lack_of_descriptors_passes, open_shell,
						close_shell),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
