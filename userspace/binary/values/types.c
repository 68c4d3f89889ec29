#include "binary/values/types.h"

#include <dwarf.h>

#define MAX_DEPTH 16	  /* of namespaces, base classes and anonymous members */
#define MAX_VISITS 100000 /* of members, for one struct */
#define MAX_INDEXED (4 << 20)

void type_index_clear(struct type_index *index)
{
	intern_clear(&index->names);
	vec_free(&index->types);
}

static bool follow(Dwarf_Die *die, unsigned int name, Dwarf_Die *out)
{
	Dwarf_Attribute attribute;

	return dwarf_formref_die(dwarf_attr_integrate(die, name, &attribute), out);
}

static bool number_of(Dwarf_Die *die, unsigned int name, Dwarf_Word *out)
{
	Dwarf_Attribute attribute;

	return dwarf_formudata(dwarf_attr(die, name, &attribute), out) == 0;
}

bool type_of(Dwarf_Die *die, Dwarf_Die *out)
{
	if (!follow(die, DW_AT_type, out) || dwarf_peel_type(out, out) != 0)
		return false;
	follow(out, DW_AT_signature, out);
	return dwarf_tag(out) != DW_TAG_unspecified_type;
}

bool type_is_pointer(Dwarf_Die *type)
{
	int tag = dwarf_tag(type);

	return tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ||
	       tag == DW_TAG_rvalue_reference_type;
}

bool type_is_struct(Dwarf_Die *type)
{
	int tag = dwarf_tag(type);

	return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

uint64_t type_size(Dwarf_Die *type)
{
	Dwarf_Word size;

	if (type_is_pointer(type))
		return sizeof(uint64_t);
	return dwarf_aggregate_size(type, &size) == 0 ? size : 0;
}

unsigned int type_encoding(Dwarf_Die *type)
{
	Dwarf_Word encoding;
	Dwarf_Die base;

	if (number_of(type, DW_AT_encoding, &encoding))
		return encoding;
	if (dwarf_tag(type) != DW_TAG_enumeration_type)
		return 0;
	return type_of(type, &base) && number_of(&base, DW_AT_encoding, &encoding) ? encoding
										   : DW_ATE_signed;
}

const char *die_name(Dwarf_Die *die)
{
	return dwarf_diename(die) ?: "";
}

bool die_has_flag(Dwarf_Die *die, unsigned int name)
{
	Dwarf_Attribute attribute;
	bool flag = false;

	dwarf_formflag(dwarf_attr_integrate(die, name, &attribute), &flag);
	return flag;
}

bool die_next_child(Dwarf_Die *parent, Dwarf_Die *child)
{
	const void *previous = child->addr;

	if (!previous)
		return dwarf_child(parent, child) == 0;
	return dwarf_siblingof(child, child) == 0 && child->addr > previous;
}

static bool is_same_definition(Dwarf_Die *a, Dwarf_Die *b)
{
	int first = 0, second = 0;

	dwarf_decl_line(a, &first);
	dwarf_decl_line(b, &second);
	return first == second && dwarf_bytesize(a) == dwarf_bytesize(b);
}

/* `last` is the latest entry that has been seen, so that none is seen twice. */
static void index_scope(struct type_index *index, Dwarf_Die *scope, int depth, const void **last)
{
	die_foreach_child(die, scope) {
		uint32_t id;

		if (die.addr <= *last || index->types.count == MAX_INDEXED)
			return;
		*last = die.addr;
		if (dwarf_tag(&die) == DW_TAG_namespace && depth < MAX_DEPTH)
			index_scope(index, &die, depth + 1, last);
		if (!type_is_struct(&die) || dwarf_hasattr(&die, DW_AT_declaration) ||
		    !*die_name(&die))
			continue;
		id = intern_string(&index->names, die_name(&die));
		if (id > index->types.count)
			vec_push(&index->types, { .die = die });
		else if (!is_same_definition(&index->types.items[id - 1].die, &die))
			index->types.items[id - 1].is_ambiguous = true;
	}
}

static void index_file(struct type_index *index, Dwarf *dwarf)
{
	Dwarf_Die die;

	for (Dwarf_CU *unit = NULL;
	     dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0;)
		index_scope(index, &die, 0, &(const void *){ NULL });
}

void type_complete(struct type_index *index, Dwarf_Die *type)
{
	const char *name = die_name(type);
	uint32_t id;

	if (!type_is_struct(type) || !dwarf_hasattr(type, DW_AT_declaration))
		return;
	if (!index->is_built)
		index_file(index, index->dwarf);
	index->is_built = true;
	id = intern_find(&index->names, name, strlen(name));
	if (id && !index->types.items[id - 1].is_ambiguous)
		*type = index->types.items[id - 1].die;
}

/* False for a static member or a virtual base, which has no fixed place in the object. */
static bool place_member(Dwarf_Die *die, struct member *member)
{
	Dwarf_Word bytes = 0, from_top, size;

	if (dwarf_hasattr(die, DW_AT_declaration) || !type_of(die, &member->type) ||
	    (dwarf_hasattr(die, DW_AT_data_member_location) &&
	     !number_of(die, DW_AT_data_member_location, &bytes)))
		return false;
	number_of(die, DW_AT_bit_size, &member->bit_size);
	if (number_of(die, DW_AT_data_bit_offset, &member->bit_offset))
		return true;
	member->bit_offset = 8 * bytes;
	/* Before DWARF 4, bits count from the most significant of a whole word. */
	if (number_of(die, DW_AT_bit_offset, &from_top)) {
		if (!number_of(die, DW_AT_byte_size, &size))
			size = type_size(&member->type);
		member->bit_offset += 8 * size - from_top - member->bit_size;
	}
	return true;
}

struct member_walk {
	struct type_index *index;
	member_list *out;
	size_t visits;
};

static void list_members(struct member_walk *walk, Dwarf_Die *type, uint64_t bit_offset, int depth)
{
	static const int tags[] = { DW_TAG_member, DW_TAG_inheritance };

	type_complete(walk->index, type);
	for (size_t pass = 0; pass < ARRAY_SIZE(tags) && depth < MAX_DEPTH; pass++) {
		die_foreach_child(die, type) {
			struct member member = { .name = die_name(&die) };

			if (walk->visits++ >= MAX_VISITS)
				return;
			if (dwarf_tag(&die) != tags[pass] || !place_member(&die, &member))
				continue;
			member.bit_offset += bit_offset;
			if (*member.name)
				vec_push(walk->out, member);
			else if (type_is_struct(&member.type))
				list_members(walk, &member.type, member.bit_offset, depth + 1);
		}
	}
}

void type_list_members(struct type_index *index, Dwarf_Die *type, member_list *out)
{
	list_members(&(struct member_walk){ index, out, 0 }, type, 0, 0);
}
