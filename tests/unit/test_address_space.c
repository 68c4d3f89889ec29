#include "tests/unit/unit.h"

#include "objects/file_cache.h"
#include "target/address_space.h"

#define PAGE 4096
#define PAGES 64

static void lay(struct address_space **space, struct mapped_file *file, uint64_t first,
		uint64_t end, uint64_t offset)
{
	struct mapping mapping = { .start = first * PAGE,
				   .end = end * PAGE,
				   .offset = offset * PAGE,
				   .file = file,
				   .kind = file ? MAPPING_FILE : MAPPING_ANONYMOUS };
	struct address_space *next =
		address_space_with(*space, &mapping, (*space)->version + 1, 77);

	if (next) {
		address_space_unref(*space);
		*space = next;
	}
}

static void agrees_with_a_table_of_pages(UNUSED void **state)
{
	struct file_cache *cache = file_cache_new(&(struct file_cache_owner){ 0 });
	struct root *root = root_of(getpid(), NULL);
	struct mapped_file *files[] = { file_cache_get_path(cache, root, "/bin/sh"),
					file_cache_get_path(cache, root, "/bin/ls"), NULL };
	struct {
		bool mapped;
		struct mapped_file *file;
		uint64_t offset;
	} pages[PAGES] = { 0 };
	struct address_space *space = address_space_new(1);
	unsigned int seed = 1;

	for (int round = 0; round < 2000; round++) {
		uint64_t first = rand_r(&seed) % (PAGES - 8), end = first + 1 + rand_r(&seed) % 8;
		struct mapped_file *file = files[rand_r(&seed) % ARRAY_SIZE(files)];
		uint64_t offset = first + rand_r(&seed) % 2;

		lay(&space, file, first, end, offset);
		for (uint64_t page = first; page < end; page++)
			pages[page] = (__typeof__(*pages)){ true, file, offset + page - first };
		for (uint64_t page = 0; page < PAGES; page++) {
			const struct mapping *found = address_space_find(space, page * PAGE);

			assert_int_equal(found != NULL, pages[page].mapped);
			assert_ptr_equal(found ? found->file : NULL, pages[page].file);
			if (found && found->file)
				assert_int_equal(page * PAGE - found->start + found->offset,
						 pages[page].offset * PAGE);
		}
	}
	address_space_unref(space);
	mapped_file_unref(files[0]);
	mapped_file_unref(files[1]);
	root_unref(root);
	file_cache_free(cache);
}

static void only_other_code_counts_as_a_replacement(UNUSED void **state)
{
	struct file_cache *cache = file_cache_new(&(struct file_cache_owner){ 0 });
	struct mapped_file *file = file_cache_get_vdso(cache);
	struct address_space *space = address_space_new(1);

	for (uint64_t page = 1; page < 20; page++)
		lay(&space, NULL, page, page + 1, 0);
	assert_int_equal(space->count, 1);
	assert_int_equal(space->mappings[0].since, 2);
	assert_int_equal(space->mappings[0].replaced_ns, 0);

	lay(&space, file, 5, 6, 0);
	assert_int_equal(space->count, 3);
	assert_int_equal(space->mappings[1].since, space->version);
	assert_int_equal(space->mappings[1].replaced_ns, 77);
	address_space_unref(space);
	mapped_file_unref(file);
	file_cache_free(cache);
}

static void widening_takes_in_only_what_is_overlapped(UNUSED void **state)
{
	struct mapping across = { .start = 3 * PAGE, .end = 7 * PAGE };
	struct mapping between = { .start = 4 * PAGE, .end = 6 * PAGE };
	struct address_space *space = address_space_new(1);

	lay(&space, NULL, 2, 4, 0);
	lay(&space, NULL, 6, 8, 0);
	lay(&space, NULL, 9, 10, 0);
	assert_false(address_space_widen(space, &between));
	assert_true(address_space_widen(space, &across));
	assert_int_equal(across.start, 2 * PAGE);
	assert_int_equal(across.end, 8 * PAGE);
	address_space_unref(space);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(agrees_with_a_table_of_pages),
		cmocka_unit_test(only_other_code_counts_as_a_replacement),
		cmocka_unit_test(widening_takes_in_only_what_is_overlapped),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
