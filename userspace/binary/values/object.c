#include "binary/values/object.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

#include <dwarf.h>
#include <fnmatch.h>

#define MAX_ENUMERATORS 1024
#define MAX_WRAPPERS 8
#define LISTED_FIELDS_LENGTH 400

/* The members in which the languages and their libraries keep a text's address and its length. */
static const struct {
	const char *bytes, *length;
} text_layouts[] = {
	{ "_M_dataplus", "_M_string_length" }, /* libstdc++'s string */
	{ "_M_str", "_M_len" },		       /* its string_view */
	{ "data_ptr", "length" },	       /* Rust's &str and slices */
	{ "buf", "len" },		       /* its String and Vec */
	{ "str", "len" },		       /* Go's string */
	{ "array", "len" },		       /* its slices */
	{ "data", "len" },		       /* nginx's ngx_str_t, and many others */
};

/* The members through which those wrap the address. */
static const char *const wrappers[] = { "_M_p", "inner", "ptr", "pointer", "__0" };

/* Types that are texts without being asked for as one. */
#define TEXT_TYPES "@(string|String|&str|&mut str|basic_string?(_view)<char,*)"

static struct value_path read_bits(const struct object *object, bool is_signed)
{
	Dwarf_Die type = object->type;
	uint64_t bits = object->bit_size ?: 8 * type_size(&type), shift = object->bit_offset % 8;
	struct value_path bytes;

	if (bits > 64)
		return (struct value_path){ 0 };
	bytes = location_read(&object->location, object->bit_offset / 8, (shift + bits + 7) / 8);
	return path_part(bytes, shift, MIN(bits, bytes.bits), is_signed);
}

/* False, with the object as it was, for a pointer to void. */
static bool dereference(struct object *object)
{
	Dwarf_Die target;

	if (!type_of(&object->type, &target))
		return false;
	*object = (struct object){ .index = object->index,
				   .type = target,
				   .location = location_at(read_bits(object, false)) };
	type_complete(object->index, &object->type);
	return true;
}

static struct object member_of(struct object object, const struct member *member)
{
	object.type = member->type;
	object.bit_offset += member->bit_offset;
	object.bit_size = member->bit_size;
	return object;
}

static const struct member *find_member(const member_list *members, const char *name)
{
	vec_foreach(member, members)
		if (streq(member->name, name))
			return member;
	return NULL;
}

static void enter_first_member(struct object *object)
{
	AUTO_VEC member_list members = { 0 };

	type_list_members(object->index, &object->type, &members);
	if (members.count)
		*object = member_of(*object, members.items);
}

static const char *type_title(Dwarf_Die *type)
{
	return *die_name(type) ? die_name(type) : type_is_struct(type) ? "the struct" : "it";
}

static int explain_no_field(struct object *object, const member_list *members, const char *name,
			    struct error *error)
{
	struct suggestion suggestion = { .typed = name };
	struct error fields = { "" };

	if (!type_is_struct(&object->type))
		return error_set(error, ENOENT, "%.80s is no struct, and so has no '%s'",
				 type_title(&object->type), name);
	if (dwarf_hasattr(&object->type, DW_AT_declaration))
		return error_set(
			error, ENOENT,
			"the DWARF has no single definition of %.80s; give the offset of '%s' "
			"in bytes, as in ->16",
			type_title(&object->type), name);
	vec_foreach(member, members) {
		suggestion_consider(&suggestion, member->name);
		if (strlen(fields.text) < LISTED_FIELDS_LENGTH)
			error_format(&fields, "%s%s%.60s", fields.text, *fields.text ? ", " : "",
				     member->name);
		else if (!text_ends_with(fields.text, "..."))
			error_format(&fields, "%s, ...", fields.text);
	}
	if (suggestion.best)
		return error_set(error, ENOENT,
				 "%.80s has no field '%s'; did you mean %.60s? It has: %s",
				 type_title(&object->type), name, suggestion.best, fields.text);
	return error_set(error, ENOENT, "%.80s has no field '%s'; it has: %s",
			 type_title(&object->type), name, *fields.text ? fields.text : "none");
}

/* 1 if the step has been taken; 0 if it has to be taken without the types. */
static int take_field(struct object *object, const struct expression_step *step,
		      struct error *error)
{
	AUTO_FREE char *name = step->field ? xstrdup(step->field) : xasprintf("__%u", step->number);
	AUTO_VEC member_list members = { 0 };
	struct object holder = *object;
	const struct member *member;

	for (int i = 0; i < MAX_WRAPPERS && type_is_pointer(&holder.type); i++)
		if (!dereference(&holder))
			return 0;
	if (type_is_struct(&holder.type))
		type_list_members(holder.index, &holder.type, &members);
	member = find_member(&members, name);
	if (!member && !step->field && type_is_pointer(&object->type))
		return 0;
	if (!member)
		return explain_no_field(&holder, &members, step->field ?: name + 2, error);
	*object = member_of(holder, member);
	return 1;
}

static bool has_one_dimension(Dwarf_Die *array)
{
	size_t count = 0;

	die_foreach_child(child, array)
		count += dwarf_tag(&child) == DW_TAG_subrange_type;
	return count <= 1;
}

/* Likewise. */
static int take_index(struct object *object, uint32_t index, struct error *error)
{
	if (type_is_pointer(&object->type)) {
		if (!dereference(object))
			return 0;
	} else if (dwarf_tag(&object->type) != DW_TAG_array_type ||
		   !has_one_dimension(&object->type) || !type_of(&object->type, &object->type)) {
		return error_set(
			error, ENOENT,
			"%.80s takes no index: only a pointer or an array of one dimension does",
			type_title(&object->type));
	}
	if (index && !type_size(&object->type))
		return error_set(error, ENOENT, "the size of %.80s is not known",
				 type_title(&object->type));
	object->bit_offset += 8 * type_size(&object->type) * index;
	return 1;
}

/* With `only_char`, not the unsigned and signed ones, which mostly hold other things. */
static bool has_bytes(Dwarf_Die *pointer_or_array, bool only_char)
{
	Dwarf_Die item;

	if (!type_of(pointer_or_array, &item))
		return !only_char;
	return only_char ? streq(die_name(&item), "char") : type_size(&item) == 1;
}

static bool unwrap_pointer(struct object *object)
{
	for (int depth = 0; depth < MAX_WRAPPERS && type_is_struct(&object->type); depth++) {
		AUTO_VEC member_list members = { 0 };
		const struct member *member = NULL;

		type_list_members(object->index, &object->type, &members);
		for (size_t i = 0; i < ARRAY_SIZE(wrappers) && !member; i++)
			member = find_member(&members, wrappers[i]);
		if (!member)
			return false;
		*object = member_of(*object, member);
	}
	return type_is_pointer(&object->type) && has_bytes(&object->type, false);
}

static bool read_counted_text(struct object object, int depth, struct value_recipe *out)
{
	AUTO_VEC member_list members = { 0 };

	if (!type_is_struct(&object.type) || depth == MAX_WRAPPERS)
		return false;
	type_list_members(object.index, &object.type, &members);
	if (members.count == 1)
		return read_counted_text(member_of(object, members.items), depth + 1, out);
	for (size_t i = 0; i < ARRAY_SIZE(text_layouts); i++) {
		const struct member *bytes = find_member(&members, text_layouts[i].bytes);
		const struct member *length = find_member(&members, text_layouts[i].length);
		struct object pointer, count;

		if (!bytes || !length)
			continue;
		pointer = member_of(object, bytes);
		count = member_of(object, length);
		if (!unwrap_pointer(&pointer) || !type_encoding(&count.type))
			continue;
		out->format = FORMAT_COUNTED;
		out->length = read_bits(&count, type_encoding(&count.type) == DW_ATE_signed);
		out->path = out->length.bits ? read_bits(&pointer, false) : out->length;
		return true;
	}
	return false;
}

/* Unless it `is_asked`, only what is surely a text is taken for one. */
static bool read_text(struct object object, bool is_asked, struct value_recipe *out)
{
	bool is_array = dwarf_tag(&object.type) == DW_TAG_array_type;
	struct object target = object;

	if (type_is_pointer(&target.type))
		dereference(&target);
	if (type_is_struct(&target.type))
		return (is_asked ||
			fnmatch(TEXT_TYPES, die_name(&target.type), FNM_EXTMATCH) == 0) &&
		       read_counted_text(target, 0, out);
	if (is_array || dwarf_tag(&object.type) == DW_TAG_pointer_type) {
		if (!has_bytes(&object.type, !is_asked))
			return false;
	} else if (!is_asked || type_size(&object.type) != sizeof(uint64_t) ||
		   type_encoding(&object.type) == DW_ATE_float) {
		return false;
	}
	out->format = FORMAT_STRING;
	out->capacity = is_array ? type_size(&object.type) : 0;
	/* Old code ends a struct with an array of one byte, and allocates more. */
	out->capacity = out->capacity > 1 ? out->capacity : 0;
	out->path = is_array ? location_address(&object.location, object.bit_offset / 8)
			     : read_bits(&object, false);
	return true;
}

static void list_enumerators(Dwarf_Die *type, struct value_recipe *out)
{
	die_foreach_child(die, type) {
		Dwarf_Attribute attribute;
		Dwarf_Word value;

		if (out->enumerators.count < MAX_ENUMERATORS &&
		    dwarf_formudata(dwarf_attr(&die, DW_AT_const_value, &attribute), &value) == 0)
			vec_push(&out->enumerators,
				 { value, xstrndup(die_name(&die), EXPRESSION_MAX_NAME) });
	}
}

static bool read_number(struct object *object, struct value_recipe *out)
{
	unsigned int encoding = type_encoding(&object->type);
	uint64_t size = type_size(&object->type);

	if (type_is_pointer(&object->type))
		out->format = FORMAT_POINTER;
	else if (!encoding || size > sizeof(uint64_t) || encoding == DW_ATE_complex_float ||
		 (encoding == DW_ATE_float && size < sizeof(float)))
		return false;
	else if (encoding == DW_ATE_signed || encoding == DW_ATE_signed_char)
		out->format = FORMAT_SIGNED;
	else if (encoding == DW_ATE_boolean || encoding == DW_ATE_float)
		out->format = encoding == DW_ATE_float ? FORMAT_REAL : FORMAT_BOOL;
	else
		out->format = FORMAT_UNSIGNED;
	out->path = read_bits(object, out->format == FORMAT_SIGNED);
	if (dwarf_tag(&object->type) == DW_TAG_enumeration_type)
		list_enumerators(&object->type, out);
	return true;
}

static int explain_no_number(struct object *object, struct error *error)
{
	AUTO_VEC member_list members = { 0 };

	if (dwarf_tag(&object->type) == DW_TAG_array_type)
		return error_set(error, ENOENT, "it is an array; add an index, such as [0]");
	if (type_is_struct(&object->type))
		type_list_members(object->index, &object->type, &members);
	if (!members.count)
		return error_set(error, ENOENT, "%.80s is a type that cannot be shown",
				 type_title(&object->type));
	error_format(error, "%.80s is a struct; add one of its fields", type_title(&object->type));
	for (size_t i = 0; i < members.count && strlen(error->text) < LISTED_FIELDS_LENGTH; i++)
		error_format(error, "%s%s%.60s", error->text, i ? ", " : ": ",
			     members.items[i].name);
	return -ENOENT;
}

int object_evaluate(struct object object, const struct expression *expression, enum value_use use,
		    struct value_recipe *out, struct error *error)
{
	Dwarf_Die target;

	for (size_t i = 0; i < expression->steps.count; i++) {
		const struct expression_step *step = &expression->steps.items[i];
		int r = step->kind == STEP_INDEX ? take_index(&object, step->number, error)
						 : take_field(&object, step, error);

		if (r < 0)
			return r;
		if (r > 0)
			continue;
		out->path = read_bits(&object, false);
		return recipe_follow_untyped(out, step, expression->steps.count - i, error);
	}
	/* A reference of C++ stands for what it refers to. */
	if (type_is_pointer(&object.type) && dwarf_tag(&object.type) != DW_TAG_pointer_type &&
	    type_of(&object.type, &target) && (type_encoding(&target) || type_is_pointer(&target)))
		dereference(&object);
	type_complete(object.index, &object.type);
	/* An interface of Go stands for the word that tells its type, which is 0 for nil. */
	if (fnmatch("runtime.[ei]face", die_name(&object.type), 0) == 0)
		enter_first_member(&object);
	if (use != USE_AS_NUMBER && read_text(object, use == USE_AS_TEXT, out))
		return 0;
	if (use != USE_AS_TEXT || type_is_struct(&object.type))
		return read_number(&object, out) ? 0 : explain_no_number(&object, error);
	if (type_is_pointer(&object.type) && type_of(&object.type, &target))
		return error_set(error, ENOENT, "str() takes a text, and this points to %.80s",
				 *die_name(&target) ? die_name(&target) : "something else");
	return error_set(error, ENOENT, "str() takes a text, and this is %.80s",
			 *die_name(&object.type) ? die_name(&object.type) : "none");
}
