#include "trace/labels.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

char *labels_text(const struct trace_header *header)
{
	char *text = NULL;
	size_t size;
	FILE *stream = xchecked(open_memstream(&text, &size));

	for (size_t i = 0; i < header->label_count; i++) {
		AUTO_FREE char *key = text_escape(header->labels[i].key);
		AUTO_FREE char *value = text_escape(header->labels[i].value);

		fprintf(stream, "%s=%s\n", key, value);
	}
	fclose(stream);
	return xchecked(text);
}

char *process_label(const struct trace_process *process, const char *key)
{
	const char *found = NULL;

	for (const char *line = process->labels, *end; (end = strchr(line, '\n')); line = end + 1) {
		const char *rest = text_after(line, key);

		if (rest && *rest == '=')
			found = rest + 1;
	}
	if (found)
		return xstrndup(found, strcspn(found, "\n"));
	return streq(key, "host") && *process->host ? text_escape(process->host) : NULL;
}

const char *header_label(const struct trace_header *header, const char *key)
{
	for (size_t i = header->label_count; i--;)
		if (streq(header->labels[i].key, key))
			return header->labels[i].value;
	return streq(key, "host") && *header->host ? header->host : NULL;
}
