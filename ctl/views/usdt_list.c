#include "ctl/views/usdt_list.h"

#include "base/alloc.h"

#include <inttypes.h>

/* As in "i32". The caller frees it. */
static char *type_text(const struct usdt_argument *argument)
{
	int letter = argument->format == FORMAT_REAL	 ? 'f'
		     : argument->format == FORMAT_SIGNED ? 'i'
							 : 'u';

	return argument->path.bits ? xasprintf("%c%d", letter, 8 * argument->size)
				   : xstrdup("unreadable");
}

static void add_json(struct json_object *item, const char *object, const struct usdt_site *site)
{
	struct json_object *arguments;

	json_add_text(item, "name", site->symbol.name);
	json_add_text(item, "object", object);
	json_add_number(item, "offset", site->offset);
	json_add_bool(item, "semaphore", site->semaphore);
	json_add_text(item, "skipped", site->skip);
	arguments = json_add_array(item, "arguments");
	vec_foreach(argument, &site->arguments) {
		AUTO_FREE char *type = type_text(argument);

		json_add_text(arguments, NULL, type);
	}
}

void usdt_list_add(struct usdt_list *list, const char *object, const struct usdt_site *site)
{
	struct table *table = &list->table;
	struct error arguments = { "" };

	list->count++;
	if (list->json) {
		add_json(json_add_object(list->json, NULL), object, site);
		return;
	}
	if (!table->columns.count) {
		table_column(table, "Offset", COLUMN_NUMBER);
		table_column(table, "Object", COLUMN_TEXT);
		table_column(table, "Probe", COLUMN_SYMBOL);
		table_column(table, "Arguments", COLUMN_TEXT);
	}
	vec_foreach(argument, &site->arguments) {
		AUTO_FREE char *type = type_text(argument);

		error_format(&arguments, "%s%s%s", arguments.text, *arguments.text ? ", " : "",
			     type);
	}
	table_cell(table, "0x%" PRIx64, site->offset);
	table_cell(table, "%s", object);
	table_cell(table, "%s", site->symbol.name);
	table_cell(table, "%s%s", site->skip ? "skipped: " : "", site->skip ?: arguments.text);
}
