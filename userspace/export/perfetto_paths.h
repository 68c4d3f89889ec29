#pragma once

#include "export/perfetto.h"

/* The critical paths of the slowest calls, or of the command. Makes its own passes. */
int perfetto_write_paths(struct perfetto *perfetto, struct source *source, struct error *error);
