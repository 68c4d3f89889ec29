/*
 * With -gsplit-dwarf a binary has only a skeleton of each unit: its ranges and its line table. The
 * functions are in a .dwo file for each unit, or in one .dwp file for all. Private to binary/.
 */
#pragma once

#include "base/idmap.h"
#include "binary/elf/binary.h"
#include "binary/symbols/dwarf_file.h"

/* Fill in the first three, and zero the rest. */
struct split_search {
	struct binary *binary;
	struct dwarf_file *file; /* has the skeletons, and adopts all that is read */
	struct dwarf_reading *reading;

	const struct dwarf_file *package;
	struct idmap package_rows; /* by a unit's id */
	size_t sought, missing;
	char *first_missing;
};

bool split_is_skeleton(Dwarf_Die *unit);

/* Sets `out` to the unit that has the skeleton's functions, if there is one with the same id. */
void split_search_find(struct split_search *search, Dwarf_Die *skeleton, Dwarf_Die *out);

/* Tells the user of those that were not found. */
void split_search_end(struct split_search *search);
