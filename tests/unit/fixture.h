/* The programs of mk/fixtures.mk, and the tools that give a second opinion on them. */
#pragma once

#include "binary/symbols/lines.h"
#include "binary/symbols/symbols.h"

#define FIXTURE(name) "build/fixtures/" name
#define SYSTEM_LIBRARY(name) "/usr/lib/x86_64-linux-gnu/" name

/* A cmocka setup and teardown: the test runs in an empty folder, where FIXTURE() still works. */
int scratch_enter(void **state);
int scratch_leave(void **state);
#define SCRATCH_TEST(test) cmocka_unit_test_setup_teardown(test, scratch_enter, scratch_leave)

/* Skips the test with the reason, or with CI set fails it, unless the condition holds. */
void require(bool condition, const char *reason);

/* Both fail the test if the command fails. The output is for the caller to close. */
PRINTF_LIKE(1, 2) void shell(const char *format, ...);
PRINTF_LIKE(1, 2) FILE *shell_output(const char *format, ...);

/* Debug files are sought beside it. */
struct binary *fixture_open(const char *path);
struct symbols *fixture_symbols(const char *path);

/* Fails the test if there is none. */
const struct symbol *symbol_named(const struct symbols *symbols, const char *name);

/* Offers the file to a fuzzer. */
void fixture_seed(const char *target, const char *path);
