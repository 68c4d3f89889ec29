#include "binary/values/signature.h"

#include "base/text.h"
#include "binary/symbols/dwarf_lines.h"

#include <dwarf.h>

#define MAX_ORIGINS 8

/* An inlined or optimised function has its names and types in an abstract entry. */
static Dwarf_Die origin_of(Dwarf_Die die)
{
	Dwarf_Attribute attribute;

	for (int i = 0; i < MAX_ORIGINS; i++)
		if (!dwarf_formref_die(dwarf_attr(&die, DW_AT_abstract_origin, &attribute), &die))
			break;
	return die;
}

static bool has_flag(Dwarf_Die *die, unsigned int name)
{
	Dwarf_Attribute attribute;
	bool flag = false;

	dwarf_formflag(dwarf_attr_integrate(die, name, &attribute), &flag);
	return flag;
}

static void add_parameter(struct signature *signature, Dwarf_Die *die)
{
	/* Go lists its results among the parameters. */
	if (signature->entry.is_go && has_flag(die, DW_AT_variable_parameter))
		signature->has_result = signature->has_result || type_of(die, &signature->result);
	else if (signature->parameters.count < SIGNATURE_MAX_PARAMETERS &&
		 (!has_flag(die, DW_AT_artificial) || !signature->parameters.count))
		vec_push(&signature->parameters, { die_name(die), origin_of(*die), *die });
}

static void place_parameter(struct signature *signature, Dwarf_Die *die)
{
	vec_foreach(parameter, &signature->parameters)
		if (parameter->declared.addr == origin_of(*die).addr)
			parameter->placed = *die;
}

static void visit_parameters(struct signature *signature, Dwarf_Die *function,
			     void (*visit)(struct signature *signature, Dwarf_Die *die))
{
	die_foreach_child(die, function) {
		int tag = dwarf_tag(&die);

		signature->is_variadic |= tag == DW_TAG_unspecified_parameters;
		if (tag == DW_TAG_formal_parameter)
			visit(signature, &die);
		if (tag != DW_TAG_GNU_formal_parameter_pack)
			continue;
		die_foreach_child(packed, &die)
			visit(signature, &packed);
	}
}

bool signature_find(struct lines *lines, struct code *code, struct type_index *types,
		    uint64_t offset, struct signature *out)
{
	struct dwarf_lines *dwarf = lines_dwarf(lines);
	struct function_entry *entry = &out->entry;
	Dwarf_Die declaration;

	*out = (struct signature){ .types = types };
	if (!dwarf || !dwarf_lines_find_function(dwarf, offset, &entry->die, &entry->address))
		return false;
	types->dwarf = dwarf_lines_handle(dwarf);
	entry->is_go = code_sites(code, offset)->flags & FUNCTION_GO;
	/* Go's abstract entries lack the parameters that have no names. */
	declaration = entry->is_go ? entry->die : origin_of(entry->die);
	visit_parameters(out, &declaration, add_parameter);
	visit_parameters(out, &entry->die, place_parameter);
	out->has_result = out->has_result || type_of(&entry->die, &out->result);
	/* So it is with assembly, and with -g1. */
	if (!out->parameters.count && !out->has_result && !has_flag(&entry->die, DW_AT_prototyped))
		return false;
	entry->code = code;
	entry->offset = offset;
	code_follow_prologue(code, offset, 0, &entry->prologue);
	return true;
}

void signature_clear(struct signature *signature)
{
	vec_free(&signature->parameters);
	vec_free(&signature->entry.prologue.stores);
}

static struct parameter *find_parameter(struct signature *signature,
					const struct expression *expression)
{
	int number = expression_argument(expression);

	if (number >= 0 && (size_t)number < signature->parameters.count)
		return &signature->parameters.items[number];
	vec_foreach(parameter, &signature->parameters)
		if (streq(parameter->name, expression->root))
			return parameter;
	return NULL;
}

static int explain_no_parameter(const struct signature *signature, const char *name,
				struct error *error)
{
	error_format(error, "it has no parameter '%s'; it has", name);
	for (size_t i = 0; i < signature->parameters.count; i++) {
		const char *own = signature->parameters.items[i].name;

		if (*own)
			error_format(error, "%s%s%.60s", error->text, i ? ", " : ": ", own);
		else
			error_format(error, "%s%sarg%zu", error->text, i ? ", " : ": ", i);
	}
	return error_set(error, ENOENT, "%s%s", error->text,
			 signature->parameters.count ? "" : " none");
}

static int find_result(struct signature *signature, struct object *out, struct error *error)
{
	if (!signature->has_result)
		return error_set(error, ENOENT, "it returns nothing");
	out->type = signature->result;
	/* Any other comes in memory, or in registers that differ from language to language. */
	if (type_is_pointer(&out->type) ||
	    (type_encoding(&out->type) && type_encoding(&out->type) != DW_ATE_float))
		out->location = location_in(path_from(VALUE_RESULT, 0));
	return 0;
}

int signature_evaluate(struct signature *signature, const struct expression *expression,
		       enum value_use use, struct value_recipe *out, struct error *error)
{
	struct parameter *parameter = find_parameter(signature, expression);
	struct object object = { .index = signature->types };

	if (expression_is_of_result(expression))
		return find_result(signature, &object, error)
			       ?: object_evaluate(object, expression, use, out, error);
	if (!parameter)
		return explain_no_parameter(signature, expression->root, error);
	if (!type_of(&parameter->placed, &object.type))
		return error_set(error, ENOENT, "'%s' has no type", expression->root);
	type_complete(object.index, &object.type);
	object.location =
		location_of_parameter(&signature->entry, &parameter->placed, &object.type);
	return object_evaluate(object, expression, use, out, error);
}
