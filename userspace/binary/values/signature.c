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

static void add_parameter(struct signature *signature, Dwarf_Die *die)
{
	/* Go lists its results among the parameters. */
	if (signature->entry.is_go && die_has_flag(die, DW_AT_variable_parameter))
		return;
	if (signature->parameters.count < SIGNATURE_MAX_PARAMETERS &&
	    (!die_has_flag(die, DW_AT_artificial) || !signature->parameters.count))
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

	*out = (struct signature){ .entry.types = types };
	if (!dwarf || !dwarf_lines_find_function(dwarf, offset, &entry->die, &entry->address))
		return false;
	types->dwarf = dwarf_lines_handle(dwarf);
	entry->is_go = code_sites(code, offset)->flags & FUNCTION_GO;
	/* Go's abstract entries lack the parameters that have no names. */
	declaration = entry->is_go ? entry->die : origin_of(entry->die);
	visit_parameters(out, &declaration, add_parameter);
	visit_parameters(out, &entry->die, place_parameter);
	results_find(entry, &out->results);
	/* So it is with assembly, and with -g1. */
	if (!out->parameters.count && !out->results.count &&
	    !die_has_flag(&entry->die, DW_AT_prototyped))
		return false;
	entry->code = code;
	entry->offset = offset;
	code_follow_prologue(code, offset, 0, &entry->prologue);
	return true;
}

void signature_clear(struct signature *signature)
{
	vec_free(&signature->parameters);
	vec_free(&signature->results);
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
	return error_set(error, ENOENT, "%s%s%s", error->text,
			 signature->parameters.count ? "" : " none",
			 signature->results.count > 1 ? "; for a result, write result.NAME" : "");
}

static int explain_results(const result_list *results, struct error *error)
{
	error_format(error, "it has %zu results; choose one", results->count);
	vec_foreach(result, results) {
		size_t i = result - results->items;

		error_format(error, "%s%s", error->text, i ? ", " : ": ");
		if (*result->name)
			error_format(error, "%sresult.%.60s", error->text, result->name);
		else
			error_format(error, "%sresult.%zu", error->text, i);
	}
	return -ENOENT;
}

/* Of several, the expression's first step chooses one, and is taken off. */
static const struct result *choose_result(const result_list *results, struct expression *expression)
{
	const struct expression_step *step = expression->steps.items;

	if (results->count == 1)
		return results->items;
	for (size_t i = 0; expression->steps.count && i < results->count; i++) {
		if (step->field ? !streq(step->field, results->items[i].name) : step->number != i)
			continue;
		expression->steps.items++;
		expression->steps.count--;
		return &results->items[i];
	}
	return NULL;
}

static int evaluate_result(struct signature *signature, struct expression expression,
			   enum value_use use, struct value_recipe *out, struct error *error)
{
	const struct result *result = choose_result(&signature->results, &expression);

	if (!signature->results.count)
		return error_set(error, ENOENT, "it returns nothing");
	if (!result)
		return explain_results(&signature->results, error);
	if (!result_is_kept(&signature->entry, result))
		return error_set(error, ENOENT,
				 "no caller is seen to use its result, so the compiler may have "
				 "dropped that; an exported function always keeps it");
	return object_evaluate((struct object){ .index = signature->entry.types,
						.type = result->type,
						.location = result->location },
			       &expression, use, out, error);
}

int signature_evaluate(struct signature *signature, const struct expression *expression,
		       enum value_use use, struct value_recipe *out, struct error *error)
{
	struct parameter *parameter = find_parameter(signature, expression);
	struct object object = { .index = signature->entry.types };

	if (expression_is_of_result(expression))
		return evaluate_result(signature, *expression, use, out, error);
	if (!parameter)
		return explain_no_parameter(signature, expression->root, error);
	if (!type_of(&parameter->placed, &object.type))
		return error_set(error, ENOENT, "'%s' has no type", expression->root);
	/* The `this` of a string's constructor is no text yet. */
	if (use == USE_AS_TYPED && !expression->steps.count &&
	    die_has_flag(&parameter->declared, DW_AT_artificial))
		use = USE_AS_NUMBER;
	type_complete(object.index, &object.type);
	object.location =
		location_of_parameter(&signature->entry, &parameter->placed, &object.type);
	return object_evaluate(object, expression, use, out, error);
}
