#include "binary/values/result.h"

#include "arch/abi.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "binary/values/types.h"

#include <dwarf.h>
#include <fnmatch.h>

#define MAX_RESULTS 64
#define MAX_PARTS 256
#define GO_FLOAT_REGISTERS 15

struct go_registers {
	struct type_index *index;
	size_t integers, floats; /* that are taken */
	size_t parts;
};

static void add_register(struct location *location, uint64_t start, uint64_t size, uint8_t number)
{
	location->pieces[location->count++] =
		(struct piece){ start, size, path_from(VALUE_RESULT + number, 0), false };
}

/* By Go's internal ABI. False if it does not fit, and so goes on the stack. */
static bool assign_go(struct go_registers *taken, Dwarf_Die type, uint64_t start,
		      struct location *out)
{
	static const uint8_t integers[] = { ARCH_GO_ARGUMENTS };
	AUTO_VEC member_list members = { 0 };
	unsigned int encoding = type_encoding(&type);
	uint64_t size = type_is_pointer(&type) ? sizeof(uint64_t) : type_size(&type);

	if (!size || ++taken->parts > MAX_PARTS)
		return !size;
	if (dwarf_tag(&type) == DW_TAG_array_type)
		return type_of(&type, &type) && type_size(&type) == size &&
		       assign_go(taken, type, start, out);
	if (encoding == DW_ATE_float || encoding == DW_ATE_complex_float) {
		taken->floats += 1 + (encoding == DW_ATE_complex_float);
		return taken->floats <= GO_FLOAT_REGISTERS;
	}
	if (!type_is_struct(&type)) {
		if (taken->integers == ARRAY_SIZE(integers))
			return false;
		add_register(out, start, size, integers[taken->integers++]);
		return true;
	}
	type_list_members(taken->index, &type, &members);
	vec_foreach(member, &members)
		if (!assign_go(taken, member->type, start + member->bit_offset / 8, out))
			return false;
	return true;
}

static bool has_name(const result_list *results, const char *name)
{
	vec_foreach(result, results)
		if (streq(result->name, name))
			return true;
	return false;
}

/* Go lists them among the parameters, some twice. A third with no name is ~r2 or ~b2. */
static void list_go_results(struct function_entry *function, result_list *out)
{
	die_foreach_child(die, &function->die) {
		struct result result = { .name = die_name(&die) };

		if (die_has_flag(&die, DW_AT_variable_parameter) && out->count < MAX_RESULTS &&
		    !has_name(out, result.name) && type_of(&die, &result.type))
			vec_push(out, result);
	}
}

static void find_go_results(struct function_entry *function, result_list *out)
{
	struct go_registers taken = { .index = function->types };
	bool is_in_order = true;

	list_go_results(function, out);
	vec_foreach(result, out) {
		const char *number =
			text_after(result->name, "~r") ?: text_after(result->name, "~b");

		is_in_order &= !number || strtol(number, NULL, 10) == result - out->items;
		result->name = number ? "" : result->name;
	}
	for (size_t i = 0; is_in_order && i < out->count; i++) {
		struct go_registers trial = taken;

		if (assign_go(&trial, out->items[i].type, 0, &out->items[i].location))
			taken = trial;
		else
			out->items[i].location.count = 0;
	}
}

void results_find(struct function_entry *function, result_list *out)
{
	static const uint8_t registers[] = { ARCH_C_RESULTS };
	struct result result = { .name = "" };
	Dwarf_Die *type = &result.type;
	size_t words = 0;

	if (function->is_go)
		find_go_results(function, out);
	if (function->is_go || !type_of(&function->die, type))
		return;
	/* Any other comes in memory, or in registers that differ from language to language. */
	if (type_is_pointer(type) || (type_encoding(type) && type_encoding(type) != DW_ATE_float))
		words = 1;
	else if (streq(die_name(type), "&str"))
		words = 2;
	for (size_t i = 0; i < words; i++)
		add_register(&result.location, i * sizeof(uint64_t), sizeof(uint64_t),
			     registers[i]);
	vec_push(out, result);
}

/* gcc gives a new name to a function whose interface it changes. LLVM leaves no sign. */
static bool has_its_interface(struct function_entry *function)
{
	const struct symbol *symbol = symbols_find(code_symbols(function->code), function->offset);
	Dwarf_Attribute attribute;
	const char *producer;
	Dwarf_Die unit;

	if (function->is_go || (symbol && symbol->flags & SYMBOL_GLOBAL))
		return true;
	producer = dwarf_formstring(dwarf_attr(dwarf_diecu(&function->die, &unit, NULL, NULL),
					       DW_AT_producer, &attribute));
	return producer && text_after(producer, "GNU ") && symbol && symbol->name &&
	       fnmatch("*.@(isra|constprop|part).*", symbol->name, FNM_EXTMATCH) != 0;
}

bool result_is_kept(struct function_entry *function, const struct result *result)
{
	uint32_t registers = 0;

	for (size_t i = 0; i < result->location.count; i++)
		registers |= 1u << (result->location.pieces[i].path.base - VALUE_RESULT);
	return !registers || has_its_interface(function) ||
	       code_delivers_result(function->code, function->offset, registers);
}
