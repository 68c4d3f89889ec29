#pragma once

#include "analysis/sites.h"
#include "base/json.h"

/* A function's name, without what would make it too long for a sentence. Allocates. */
char *site_short_name(const struct sites *sites, uint32_t name);

/* A site's innermost few names below `ancestor`, joined by " > ". Allocates. */
char *site_text(const struct sites *sites, uint32_t id, uint32_t ancestor);

/* Adds all of its names to a list, the outermost first. */
void site_add_json(struct json_object *list, const struct sites *sites, uint32_t id);
