/* The address that a walker would compute for a thread-local variable is the real one. */
#include "runtimes/thread_local.h"
#include "tests/unit/unit.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <string.h>

struct task_struct;
#define barrier_var(variable) ((void)0)
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#define __noinline inline
#define __weak static
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static long bpf_probe_read_user(void *to, __u32 size, const void *from)
{
	memcpy(to, from, size);
	return 0;
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
#include "bpf/runtimes/thread_local.bpf.h"

#define CODE_SIZE 64

static void assert_found(const char *path, const void *function, const void *variable)
{
	CLEANUP(binary_freep) struct binary *binary = NULL;
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct thread_local_place place;
	struct link_map *loaded;
	Dl_info info;
	__u64 word;

	assert_true(dladdr1(function, &info, (void **)&loaded, RTLD_DL_LINKMAP));
	assert_int_equal(binary_open(fd, NULL, NULL, &binary, NULL), 0);
	assert_true(
		thread_local_find(binary, (uintptr_t)function - loaded->l_addr, CODE_SIZE, &place));
	place.slot += loaded->l_addr;
	assert_int_equal(
		thread_local_address(NULL, &place, (uintptr_t)__builtin_thread_pointer(), &word),
		(uintptr_t)variable);
}

static void in_libraries(UNUSED void **state)
{
	static const char *const paths[] = { "build/fixtures/tls-exported.so",
					     "build/fixtures/tls-hidden.so",
					     "build/fixtures/tls-initial.so",
					     "build/fixtures/tls-descriptor.so" };

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		void *library = dlopen(paths[i], RTLD_NOW);
		long *(*locate)(void);

		assert_non_null(library);
		locate = (long *(*)(void))dlsym(library, "locate");
		assert_found(paths[i], dlsym(library, "use"), locate());
	}
}

static __thread volatile long own;

__attribute__((no_sanitize("address", "thread", "undefined"))) static long use_own(void)
{
	return own;
}

/* What the linker makes of code that was compiled for a library. */
__attribute__((naked, no_sanitize("address", "thread", "undefined"))) static void
use_in_two_steps(void)
{
	__asm__("movq own@gottpoff(%rip), %rax; movq %fs:(%rax), %rax; ret");
}

static void in_a_program(UNUSED void **state)
{
	assert_found("/proc/self/exe", (const void *)use_own, (const void *)&own);
	assert_found("/proc/self/exe", (const void *)use_in_two_steps, (const void *)&own);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(in_libraries),
		cmocka_unit_test(in_a_program),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
