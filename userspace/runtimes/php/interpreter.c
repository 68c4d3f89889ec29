#include "runtimes/php/interpreter.h"

#include "arch/abi.h"
#include "binary/elf/file_symbols.h"
#include "runtimes/thread_local.h"

#include <gelf.h>
#include <string.h>

#define CONSTANTS_MAX (256 << 20)
#define CHUNK (64 << 10)
#define BUILD_ID_START "API20"
#define BUILD_ID_SIZE (sizeof("API20220829,") - 1)
/* The evaluator has set up its frame, used its globals and begun to dispatch within this. */
#define PROLOGUE 192

enum wanted {
	EVALUATOR,
	GLOBALS,
	GLOBALS_OFFSET,
	WANTED_COUNT,
};

static const char *const names[WANTED_COUNT] = { "execute_ex", "executor_globals",
						 "executor_globals_offset" };

/* Each version has its number in the id by which it accepts extensions. These are offsetof(). */
static const struct version {
	const char *build_id;
	struct php_layout layout;
} versions[] = {
	{ "API20200930,", { 488, 68, 72, 144, 152 } },	/* 8.0 */
	{ "API20210902,", { 488, 68, 72, 144, 152 } },	/* 8.1 */
	{ "API20220829,", { 488, 80, 88, 152, 160 } },	/* 8.2 */
	{ "API20230831,", { 488, 76, 80, 144, 152 } },	/* 8.3 */
	{ "API20240924,", { 488, 96, 104, 168, 176 } }, /* 8.4 */
	{ "API20250925,", { 512, 96, 104, 168, 176 } }, /* 8.5 */
};

static const struct version *search_section(const struct binary *binary, const GElf_Shdr *header)
{
	char chunk[CHUNK];

	for (uint64_t at = 0; at + BUILD_ID_SIZE <= header->sh_size; at += CHUNK - BUILD_ID_SIZE) {
		size_t size = MIN(CHUNK, header->sh_size - at);

		if (binary_read(binary, header->sh_offset + at, chunk, size) < 0)
			break;
		if (!memmem(chunk, size, BUILD_ID_START, strlen(BUILD_ID_START)))
			continue;
		for (size_t i = 0; i < ARRAY_SIZE(versions); i++)
			if (memmem(chunk, size, versions[i].build_id, BUILD_ID_SIZE))
				return &versions[i];
	}
	return NULL;
}

static const struct version *find_version(const struct binary *binary)
{
	const struct version *version = NULL;
	uint64_t left = CONSTANTS_MAX;
	Elf_Scn *section = NULL;
	GElf_Shdr header;

	while (!version && (section = elf_nextscn(binary_elf(binary), section)))
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_PROGBITS &&
		    header.sh_flags == SHF_ALLOC && header.sh_size <= left) {
			left -= header.sh_size;
			version = search_section(binary, &header);
		}
	return version;
}

/* Built by gcc, the evaluator jumps from handler to handler, and to the JIT's code likewise. */
static void find_dispatch(const struct binary *binary, struct php_interpreter *out)
{
	static const char *const jumps[] = { ARCH_PHP_DISPATCHES };
	char code[PROLOGUE];

	if (binary_read(binary, out->evaluator_offset, code, sizeof(code)) < 0)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(jumps) && !out->evaluator.dispatch; i++) {
		const char *jump = memmem(code, sizeof(code), jumps[i], strlen(jumps[i]));

		if (jump) {
			out->evaluator.dispatch = jump - code;
			out->process.instruction_register = ARCH_PHP_INSTRUCTION_REGISTER;
		}
	}
}

void php_interpreter_read(struct binary *binary, struct php_interpreter *out)
{
	struct file_symbol symbols[WANTED_COUNT];
	const struct version *version;
	uint64_t globals, offset;

	*out = (struct php_interpreter){ 0 };
	file_symbols_find(binary, names, WANTED_COUNT, symbols);
	globals = symbols[GLOBALS].address ?: symbols[GLOBALS_OFFSET].address;
	if (!globals || !symbols[EVALUATOR].address ||
	    !binary_address_to_offset(binary, symbols[EVALUATOR].address, &offset))
		return;
	out->evaluator_offset = offset;
	out->evaluator.start = symbols[EVALUATOR].address;
	out->evaluator.size = symbols[EVALUATOR].size;
	version = find_version(binary);
	if (!version)
		return;
	out->process = (struct php_process){ .globals = globals,
					     .layout = version->layout,
					     .is_thread_safe = !symbols[GLOBALS].address };
	find_dispatch(binary, out);
	out->is_known =
		!out->process.is_thread_safe ||
		thread_local_find(binary, out->evaluator.start, PROLOGUE, &out->process.resources);
}
