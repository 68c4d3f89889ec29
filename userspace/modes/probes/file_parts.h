/* What probing works out of a mapped file. Each is loaded once, and lives as long as the file. */
#pragma once

#include "binary/code.h"
#include "binary/dynamic.h"
#include "binary/hazards.h"
#include "target/mapped_file.h"

/* NULL if the file cannot be read. */
struct code *file_code(struct mapped_file *file, struct error *error);
const struct dynamic *file_dynamic(struct mapped_file *file);

/* Never NULL. */
const struct hazards *file_hazards(struct mapped_file *file);
