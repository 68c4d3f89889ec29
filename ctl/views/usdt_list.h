/* The USDT probes that `tracectl functions` lists. */
#pragma once

#include "base/json.h"
#include "binary/values/usdt.h"
#include "ctl/terminal/table.h"

/* A zeroed one is an empty table. */
struct usdt_list {
	struct json_object *json; /* an array; NULL for the table */
	struct table table;
	size_t count;
};

void usdt_list_add(struct usdt_list *list, const char *object, const struct usdt_site *site);
