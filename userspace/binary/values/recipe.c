#include "binary/values/recipe.h"

void recipe_clear(struct value_recipe *recipe)
{
	vec_foreach(enumerator, &recipe->enumerators)
		free(enumerator->name);
	vec_free(&recipe->enumerators);
}

struct value_path path_load(struct value_path address, int64_t offset, unsigned int size)
{
	int32_t distance;

	if (address.bits != 64 || address.load_count == VALUE_MAX_LOADS || !size ||
	    size > sizeof(uint64_t) || __builtin_add_overflow(address.offset, offset, &distance))
		return (struct value_path){ 0 };
	address.loads[address.load_count++] = distance;
	address.offset = 0;
	address.last_size = size;
	address.bits = 8 * size;
	return address;
}

struct value_path path_part(struct value_path path, uint64_t shift, uint64_t bits, bool is_signed)
{
	if (shift > path.bits || bits > path.bits - shift)
		return (struct value_path){ 0 };
	path.shift += shift;
	path.bits = bits;
	path.is_signed = is_signed;
	/* The bytes behind a small field may not be mapped. */
	if (path.load_count && bits)
		path.last_size = MIN(path.last_size, (path.shift + bits + 7) / 8);
	return path;
}

int recipe_follow_untyped(struct value_recipe *recipe, const struct expression_step *steps,
			  size_t count, struct error *error)
{
	for (size_t i = 0; i < count; i++) {
		const struct expression_step *step = &steps[i];
		bool had_way = recipe->path.bits;

		if (step->kind == STEP_FIELD)
			return error_set(
				error, ENOENT,
				"there is no type in which to look up '%s'; give its offset in "
				"bytes, as in ->16",
				step->field);
		if (had_way && recipe->path.bits != 64)
			return error_set(error, ENOENT, "it has %u bits, and so is no pointer",
					 recipe->path.bits);
		recipe->path =
			path_load(recipe->path,
				  step->number * (step->kind == STEP_INDEX ? sizeof(uint64_t) : 1),
				  sizeof(uint64_t));
		recipe->format = FORMAT_WORD;
		if (had_way && !recipe->path.bits)
			return error_set(error, ENOENT, "the most is %d pointers in a row",
					 VALUE_MAX_LOADS);
	}
	return 0;
}
