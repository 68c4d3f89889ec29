/* Short names for the objects of one report, which tell files and builds of one name apart. */
#pragma once

#include "base/idmap.h"
#include "base/intern.h"

#include <stdbool.h>

/* A zeroed one is empty. */
struct object_labels {
	struct intern builds, names;
	struct idmap by_base, by_path; /* by the name's id, how many builds have it */
	bool has_namesakes;
};

void object_labels_add(struct object_labels *labels, const char *path, const char *build_id);
void object_labels_clear(struct object_labels *labels);

/* Once all have been added. For the caller to free. */
char *object_label(struct object_labels *labels, const char *path, const char *build_id);
