#include "tests/unit/fixture.h"

#include "base/alloc.h"
#include "base/io.h"
#include "base/text.h"
#include "tests/unit/seed.h"
#include "tests/unit/unit.h"

#include <fcntl.h>

struct scratch {
	char *home;
	char folder[32];
};

int scratch_enter(void **state)
{
	struct scratch *scratch = xcalloc(1, sizeof(*scratch));

	*scratch = (struct scratch){ get_current_dir_name(), "/tmp/tracectl-unit-XXXXXX" };
	*state = scratch;
	if (!mkdtemp(scratch->folder) || chdir(scratch->folder) < 0)
		return -1;
	shell("ln -s '%s/build' build", scratch->home);
	return 0;
}

int scratch_leave(void **state)
{
	AUTO_FREE struct scratch *scratch = *state;
	AUTO_FREE char *home = scratch->home;

	shell("rm -r %s", scratch->folder);
	return chdir(home);
}

void require(bool condition, const char *reason)
{
	const char *ci = getenv("CI");

	if (condition)
		return;
	if (ci && *ci)
		fail_msg("%s", reason);
	print_message("%s\n", reason);
	skip();
}

PRINTF_LIKE(1, 0) static FILE *run_shell(const char *format, va_list arguments)
{
	AUTO_FREE char *command = NULL, *whole = NULL;
	FILE *output = tmpfile();

	assert_true(vasprintf(&command, format, arguments) > 0);
	whole = xasprintf("set -e; exec >/dev/fd/%d; %s", fileno(output), command);
	if (system(whole) != 0)
		fail_msg("failed: %s", command);
	return output;
}

void shell(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	fclose(run_shell(format, arguments));
	va_end(arguments);
}

FILE *shell_output(const char *format, ...)
{
	va_list arguments;
	FILE *output;

	va_start(arguments, format);
	output = run_shell(format, arguments);
	va_end(arguments);
	return output;
}

struct binary *fixture_open(const char *path)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct debug_search search = { .root = -1, .path = path };
	struct binary *binary = NULL;
	struct error error;

	if (binary_open(fd, &search, NULL, &binary, &error) < 0)
		fail_msg("%s: %s", path, error.text);
	return binary;
}

struct symbols *fixture_symbols(const char *path)
{
	CLEANUP(binary_freep) struct binary *binary = fixture_open(path);
	struct symbols *symbols = NULL;

	assert_int_equal(symbols_load(binary, &symbols, NULL), 0);
	return symbols;
}

const struct symbol *symbol_named(const struct symbols *symbols, const char *name)
{
	size_t count;
	const struct symbol *all = symbols_all(symbols, &count);

	for (size_t i = 0; i < count; i++)
		if (all[i].name && streq(all[i].name, name))
			return &all[i];
	fail_msg("no symbol is named %s", name);
	abort();
}

void fixture_seed(const char *target, const char *path)
{
	AUTO_FREE char *data = NULL;
	size_t size;

	assert_int_equal(read_file_at(AT_FDCWD, path, SIZE_MAX, &data, &size), 0);
	unit_seed(target, data, size);
}
