#include "ctl/flags.h"

#include "base/units.h"

#include <ctype.h>

const struct flag_table json_flag = {
	.flags = (const struct flag[]){ { .name = "json", .help = "Print the result as JSON" },
					{ 0 } },
};

bool flag_table_get(const struct flag_table *table, size_t index, struct flag *flag)
{
	if (table->get) {
		*flag = (struct flag){ .type = FLAG_CUSTOM };
		return table->get(table, index, flag);
	}
	*flag = table->flags[index];
	return flag->name;
}

static int number_parse(const char *text, uint64_t *number)
{
	char *end;

	errno = 0;
	*number = strtoull(text, &end, 10);
	return !isdigit((unsigned char)*text) || *end || errno ? -EINVAL : 0;
}

int flag_store(const struct flag_table *table, char *settings, const struct flag *flag,
	       const char *value, struct error *error)
{
	void *field = settings + flag->offset;

	switch (flag->type) {
	case FLAG_SWITCH:
		*(bool *)field = true;
		break;
	case FLAG_TEXT:
		*(const char **)field = value;
		break;
	case FLAG_LIST:
		vec_push((flag_list *)field, value);
		break;
	case FLAG_NUMBER:
		if (!value || number_parse(value, field) < 0)
			return error_set(error, EINVAL, "--%s takes a whole number, not '%s'",
					 flag->name, value ?: "");
		break;
	case FLAG_DURATION:
		if (!value || duration_parse(value, field) < 0)
			return error_set(error, EINVAL,
					 "--%s takes a duration such as 500ms or 2s, not '%s'",
					 flag->name, value ?: "");
		break;
	case FLAG_CUSTOM:
		return table->set(settings, flag, value, error);
	}
	return 0;
}

void flag_table_clear(const struct flag_table *table, char *settings)
{
	struct flag flag;

	for (size_t i = 0; flag_table_get(table, i, &flag); i++) {
		if (flag.type == FLAG_LIST)
			vec_free((flag_list *)(settings + flag.offset));
	}
	if (table->clear)
		table->clear(settings);
}
