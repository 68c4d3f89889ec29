#include "modes/calls/value_plan.h"
#include "tests/fuzz/elf_input.h"
#include "tests/fuzz/fuzz.h"

#include <assert.h>

#define MAX_FUNCTIONS 64

static const char *const expressions[] = { "a=str(arg0->uri)", "b=arg0->pairs[2].second",
					   "c=arg0.colour",    "d=str(arg1, arg2)",
					   "e=result->parent", "f=u8(arg0->opaque->8[1])" };

static void check_path(const struct value_path *path)
{
	assert(path->load_count <= VALUE_MAX_LOADS && path->shift + path->bits <= 64);
	assert(path->base < VALUE_REGISTERS && path->index < VALUE_REGISTERS);
}

static void plan_for(const struct capture_options *options, struct plan_subject subject)
{
	CLEANUP(plan_findings_clear) struct plan_findings findings = { 0 };
	CLEANUP(spellings_clear) struct spellings name = { .symbol = "usdt:a:b" };
	struct value_plan *plan;

	subject.name = &name;
	subject.path = "";
	plan = value_plan_make(options, &subject, &findings);
	assert(!plan || plan->kernel.size <= CALL_CELLS_SIZE);
	for (size_t i = 0; plan && i < plan->values.count; i++) {
		check_path(&plan->values.items[i].spec.path);
		check_path(&plan->values.items[i].spec.length);
	}
	value_plan_free(plan);
}

static void exercise_usdt(struct binary *binary, const struct capture_options *options)
{
	CLEANUP(usdt_notes_freep) struct usdt_notes *notes = NULL;

	if (usdt_notes_load(binary, &notes, NULL) < 0)
		return;
	vec_foreach(site, &notes->sites) {
		assert(site == notes->sites.items || site[-1].offset < site->offset);
		plan_for(options, (struct plan_subject){ .kind = TRACED_INSTANT, .usdt = site });
	}
}

static void exercise_parameters(struct binary *binary, const struct capture_options *options)
{
	CLEANUP(code_freep) struct code *code = NULL;
	CLEANUP(lines_freep) struct lines *lines = NULL;
	CLEANUP(type_index_clear) struct type_index types = { 0 };
	const struct symbol *symbols;
	size_t count;

	if (lines_load_with_parameters(binary, &lines, NULL) < 0 ||
	    code_load(binary, &code, NULL) < 0)
		return;
	symbols = symbols_all(code_symbols(code), &count);
	for (size_t i = 0; i < MIN(count, MAX_FUNCTIONS); i++) {
		const struct function_sites *sites = code_sites(code, symbols[i].offset);
		CLEANUP(signature_clear) struct signature signature = { 0 };

		if (!sites->skip &&
		    signature_find(lines, code, &types, symbols[i].offset, &signature))
			plan_for(options,
				 (struct plan_subject){ .sites = sites, .signature = &signature });
	}
}

/* The input is an ELF file, whose USDT notes and parameters are turned into plans. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct capture_options options = { .args = true };
	CLEANUP(binary_freep) struct binary *binary = elf_input_open(data, size);

	while (options.values.count < ARRAY_SIZE(expressions)) {
		struct value_option value;

		if (value_option_parse(expressions[options.values.count], &value, NULL) < 0)
			abort();
		vec_push(&options.values, value);
	}
	if (binary) {
		exercise_usdt(binary, &options);
		exercise_parameters(binary, &options);
	}
	return 0;
}
