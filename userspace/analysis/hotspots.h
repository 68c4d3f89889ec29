/* A profile as a flat list: by function, or by source line. */
#pragma once

#include "analysis/profile.h"

/* Texts live as long as the profile. */
struct hotspot {
	const char *name;
	const char *object; /* its base name */
	const char *file;   /* "" if unknown */
	uint32_t line;
	struct weight self;
	struct weight total; /* with callees; a recursive stack counts once */
};

typedef VEC(struct hotspot) hotspot_list;

enum hotspot_key {
	HOTSPOT_FUNCTION,
	HOTSPOT_LINE,
	HOTSPOT_NAME, /* functions of one name are one, whatever their objects */
};

enum hotspot_order {
	HOTSPOTS_BY_SELF,
	HOTSPOTS_BY_TOTAL,
	HOTSPOTS_BY_NAME,
};

/* Sorted by self. The caller frees the list. */
hotspot_list hotspots_find(const struct profile *profile, enum hotspot_key key);

/* The same for some of its entries. */
hotspot_list hotspots_find_among(const struct profile *profile, const struct profile_entry *entries,
				 size_t count, enum hotspot_key key);

void hotspots_sort(hotspot_list *list, enum hotspot_order order, enum state_choice state);

/* "self", "total" or "name", in either case; else -1. */
int hotspot_order_named(const char *name);

/* The part of a weight that is in that state. */
uint64_t weight_in(struct weight weight, enum state_choice state);
