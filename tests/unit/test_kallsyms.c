#include "tests/unit/unit.h"

#include "base/alloc.h"
#include "base/io.h"
#include "binary/kallsyms.h"
#include "tests/unit/synthetic_trace.h"

#include <string.h>

static int load(const char *text, struct kallsyms **kallsyms)
{
	struct memory_file file = memory_file_new();
	AUTO_CLOSE int fd = file.fd;

	assert_int_equal(write_all(fd, text, strlen(text)), 0);
	return kallsyms_load(file.path, kallsyms, NULL);
}

static void check(struct kallsyms *kallsyms, uint64_t address, const char *expected)
{
	struct kernel_symbol symbol;
	char found[128] = "(none)";

	if (kallsyms_find(kallsyms, address, &symbol))
		snprintf(found, sizeof(found), "%s %s+%lx", symbol.name, symbol.module ?: "kernel",
			 symbol.offset);
	assert_string_equal(found, expected);
}

static void only_code_that_is_listed_has_a_name(UNUSED void **state)
{
	CLEANUP(kallsyms_freep) struct kallsyms *k = NULL;

	assert_int_equal(load("0000000000000000 A fixed_percpu_data\n"
			      "ffffffff81000000 T startup_64\n"
			      "ffffffff81000000 T _stext\n"
			      "ffffffff810000f0 T __pfx_vfs_read\n"
			      "ffffffff81000100 T vfs_read\n"
			      "ffffffff81000200 t vfs_readv\n"
			      "ffffffff81000300 T _etext\n"
			      "ffffffff81000400 D jiffies\n"
			      "ffffffffc0002100 t ext4_write\t[ext4]\n"
			      "ffffffffc0002000 t ext4_read\t[ext4]\n"
			      "ffffffffc0100000 t bpf_prog_0123_old\t[bpf]\n",
			      &k),
			 0);
	check(k, 0xffffffff81000010, "startup_64 kernel+10");
	check(k, 0xffffffff810001ff, "vfs_read kernel+1ff");
	check(k, 0xffffffff81000200, "vfs_readv kernel+200");
	check(k, 0xffffffff81000410, "(none)");
	check(k, 0xffffffffc0002010, "ext4_read ext4+10");
	check(k, 0xffffffffc0002110, "ext4_write ext4+110");
	check(k, 0xffffffffc0003000, "(none)");
	check(k, 0xffffffffc0100010, "(none)");
	check(k, 0xffffffff80000000, "(none)");
	check(k, 0x0000000081000010, "(none)");
}

static void names_that_share_prefixes_come_back_whole(UNUSED void **state)
{
	CLEANUP(kallsyms_freep) struct kallsyms *k = NULL;
	AUTO_FREE char *text = xcalloc(1000, 64);
	char expected[64];

	for (int i = 0; i < 1000; i++)
		sprintf(text + strlen(text), "ffffffff8100%03x0 t call_%d\n", i, i * 7 % 1000);
	assert_int_equal(load(text, &k), 0);
	for (int i = 0; i < 1000; i++) {
		snprintf(expected, sizeof(expected), "call_%d kernel+%x", i * 7 % 1000, 16 * i);
		check(k, 0xffffffff81000000 + 16 * i, expected);
	}
}

static void hidden_addresses_are_told_apart(UNUSED void **state)
{
	struct kallsyms *k;

	assert_int_equal(load("0000000000000000 T _stext\n0000000000000000 T vfs_read\n", &k),
			 -EACCES);
	assert_int_equal(kallsyms_load("/proc/self/none", &k, NULL), -ENOENT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_code_that_is_listed_has_a_name),
		cmocka_unit_test(names_that_share_prefixes_come_back_whole),
		cmocka_unit_test(hidden_addresses_are_told_apart),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
