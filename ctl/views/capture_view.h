/* Showing the daemon's captures. */
#pragma once

#include "base/json.h"
#include "ctl/client.h"

struct json_object *capture_json(const struct capture_info *info);

/* These write to standard output. */
void capture_print_json(const struct capture_info *info);
void capture_print_details(const struct capture_info *info);
void capture_print_table(const capture_list *captures);
