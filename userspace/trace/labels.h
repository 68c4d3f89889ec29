/* A process's labels, as one text: "KEY=VALUE\n" for each, escaped as by text_escape(). */
#pragma once

#include "trace/model.h"

/* The caller frees these. */
char *labels_text(const struct trace_header *header);

/*
 * The value of a label, or NULL. The label "host" is the name of the machine, unless the capture
 * gave it another value.
 */
char *process_label(const struct trace_process *process, const char *key);

/* The same for a file, borrowed from its header and not escaped. */
const char *header_label(const struct trace_header *header, const char *key);
