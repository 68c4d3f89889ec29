#include "ctl/views/site_text.h"

#include "base/alloc.h"
#include "base/text.h"
#include "ctl/terminal/columns.h"

#define NAMES_SHOWN 4
#define NAME_COLUMNS 48

char *site_short_name(const struct sites *sites, uint32_t name)
{
	AUTO_FREE char *escaped = text_escape(site_name(sites, name));

	return text_shorten(escaped, COLUMN_SYMBOL, NAME_COLUMNS);
}

char *site_text(const struct sites *sites, uint32_t id, uint32_t ancestor)
{
	char *text = xstrdup("");

	for (int shown = 0; id && id != ancestor && shown < NAMES_SHOWN; shown++) {
		const struct site *site = site_get(sites, id);
		AUTO_FREE char *inner = text, *name = site_short_name(sites, site->name);

		text = xasprintf("%s%s%s", name, shown ? " > " : "", inner);
		id = site->parent;
	}
	return text;
}

void site_add_json(struct json_object *list, const struct sites *sites, uint32_t id)
{
	AUTO_VEC id_list names = { 0 };

	for (; id; id = site_get(sites, id)->parent)
		vec_push(&names, site_get(sites, id)->name);
	while (names.count)
		json_add_text(list, NULL, site_name(sites, names.items[--names.count]));
}
