#include "runtimes/python/interpreter.h"

#include "binary/elf/file_symbols.h"
#include "runtimes/python/layouts.h"

#define VERSION_3_10 0x030a00f0 /* the last that has no Py_Version */

enum wanted {
	EVALUATOR,
	RUNTIME,
	VERSION,
	CODE_TYPE,
	NEW_IN_3_10,
	WANTED_COUNT,
};

static const char *const names[WANTED_COUNT] = { PYTHON_EVALUATOR, "_PyRuntime", "Py_Version",
						 "PyCode_Type", "Py_NewRef" };

void python_interpreter_read(struct binary *binary, struct python_interpreter *out)
{
	struct file_symbol symbols[WANTED_COUNT];
	uint64_t offset;

	*out = (struct python_interpreter){ 0 };
	file_symbols_find(binary, names, WANTED_COUNT, symbols);
	if (!symbols[EVALUATOR].address ||
	    !binary_address_to_offset(binary, symbols[EVALUATOR].address, &offset))
		return;
	out->evaluator_offset = offset;
	out->runtime_distance = (int64_t)(symbols[RUNTIME].address - symbols[EVALUATOR].address);
	out->version = file_word_at(binary, symbols[VERSION].address);
	if (!symbols[VERSION].address && symbols[NEW_IN_3_10].address)
		out->version = VERSION_3_10;
	/* The builds differ in the size of objects. One that traces references fits neither. */
	for (int is_free_threaded = 0; symbols[RUNTIME].address && is_free_threaded < 2;
	     is_free_threaded++) {
		const struct python_layout *layout =
			python_layout_of(out->version, is_free_threaded);

		if (layout &&
		    file_word_at(binary, symbols[CODE_TYPE].address + layout->object_extra +
						 PYTHON_TYPE_SIZES) == layout->code_size)
			out->layout = layout;
	}
}
