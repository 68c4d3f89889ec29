/* The two forms of `tracectl explain`, each for one call or command. */
#pragma once

#include "analysis/explain/explanation.h"
#include "base/json.h"

void explain_print(struct graph *graph, const struct slow_subject *slow);
void explain_add_json(struct graph *graph, const struct slow_subject *slow,
		      struct json_object *json);
