/* Looking into the types of DWARF, which is untrusted. Private to binary/. */
#pragma once

#include "base/error.h"
#include "base/intern.h"

#include <elfutils/libdw.h>

/* The structs that a file defines, for a unit that only declares one. Set `dwarf`; zero the rest.
 */
struct type_index {
	Dwarf *dwarf;
	bool is_built;
	struct intern names;
	VEC(struct indexed_type) types; /* by the name's id - 1 */
};

struct indexed_type {
	Dwarf_Die die;
	bool is_ambiguous;
};

void type_index_clear(struct type_index *index);

/* The type of a variable, member, pointer or array, less typedefs and qualifiers. False for void.
 */
bool type_of(Dwarf_Die *die, Dwarf_Die *out);

/* Replaces a declaration by its definition, if there is just one. */
void type_complete(struct type_index *index, Dwarf_Die *type);

bool type_is_pointer(Dwarf_Die *type); /* or a reference */
bool type_is_struct(Dwarf_Die *type);  /* or a class or a union */

/* 0 if it is not known. */
uint64_t type_size(Dwarf_Die *type);

/* Of a base type or an enumeration: one of DW_ATE_*. Otherwise 0. */
unsigned int type_encoding(Dwarf_Die *type);

/* "" if it has none. */
const char *die_name(Dwarf_Die *die);

bool die_has_flag(Dwarf_Die *die, unsigned int name);

/* Visits the children in order, and stays within the file's bounds whatever its links say. */
bool die_next_child(Dwarf_Die *parent, Dwarf_Die *child);

#define die_foreach_child(child, parent) \
	for (Dwarf_Die child = { 0 }; die_next_child(parent, &(child));)

struct member {
	const char *name;
	Dwarf_Die type;
	uint64_t bit_offset;
	uint64_t bit_size; /* 0 unless it is a bit field */
};

typedef VEC(struct member) member_list;

/* Those of a struct, then those that it inherits, with those of anonymous members in their place.
 */
void type_list_members(struct type_index *index, Dwarf_Die *type, member_list *out);
