#include "daemon/push/query.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/macros.h"
#include "base/text.h"

#include <ctype.h>
#include <inttypes.h>

/* The server takes 30 labels, and adds several itself. */
#define LABELS_MAX 20
#define KEY_SIZE 64
#define VALUE_SIZE 256 /* the whole query has to pass the proxies on its way */

struct series {
	struct {
		char key[KEY_SIZE], value[VALUE_SIZE];
	} labels[LABELS_MAX];
	size_t count;
};

/* The server's syntax has no escapes, so what it would misread becomes an underscore. */
static void keep_only(char *out, size_t size, const char *text, const char *punctuation)
{
	snprintf(out, size, "%s", text);
	for (; *out; out++)
		if (!isalnum((unsigned char)*out) && !strchr(punctuation, *out))
			*out = '_';
}

/* The first value of a key stands. Keys that start with two underscores are the server's. */
static void add_label(struct series *series, const char *name, const char *text)
{
	char key[KEY_SIZE], *value;

	key[0] = '_';
	keep_only(key + !!isdigit((unsigned char)*name), sizeof(key) - 1, name, "_");
	if (!*key || !*text || text_after(key, "__") || series->count == LABELS_MAX)
		return;
	for (size_t i = 0; i < series->count; i++)
		if (streq(series->labels[i].key, key))
			return;
	memcpy(series->labels[series->count].key, key, sizeof(key));
	value = series->labels[series->count++].value;
	text_escape_into(value, VALUE_SIZE, text);
	while ((value = strpbrk(value, ",{}")))
		*value = '_';
}

static void put_encoded(FILE *out, const char *text)
{
	for (const unsigned char *c = (const unsigned char *)text; *c; c++)
		fprintf(out, isalnum(*c) || strchr("-._~", *c) ? "%c" : "%%%02X", *c);
}

static void put_name(FILE *out, const char *service, const struct series *series)
{
	char name[VALUE_SIZE];

	keep_only(name, sizeof(name), service, "-./_");
	put_encoded(out, name);
	put_encoded(out, "{");
	for (size_t i = 0; i < series->count; i++) {
		put_encoded(out, i ? "," : "");
		put_encoded(out, series->labels[i].key);
		put_encoded(out, "=");
		put_encoded(out, series->labels[i].value);
	}
	put_encoded(out, "}");
}

static const char *service_of(const struct trace_header *header,
			      const struct trace_process *process)
{
	const char *const choices[] = { process->container_name, process->unit, header->name };

	for (size_t i = 0; i < ARRAY_SIZE(choices); i++)
		if (*choices[i])
			return choices[i];
	return "tracectl";
}

char *push_query(const struct trace_header *header, const struct trace_process *process,
		 uint64_t duration_ns, unsigned int part)
{
	AUTO_FREE char *part_text = part ? xasprintf("%u", part) : xstrdup("");
	struct series series = { 0 };
	char *query = NULL;
	size_t size;
	FILE *out = xchecked(open_memstream(&query, &size));

	/* Profiles of one series and one time would be taken for copies of each other. */
	add_label(&series, "part", part_text);
	add_label(&series, "capture", header->name);
	add_label(&series, "host", header->host);
	add_label(&series, "unit", process->unit);
	add_label(&series, "container",
		  *process->container_name ? process->container_name : process->container_id);
	add_label(&series, "container_id", process->container_id);
	add_label(&series, "pod_uid", process->pod_uid);
	for (size_t i = 0; i < header->label_count; i++)
		add_label(&series, header->labels[i].key, header->labels[i].value);

	fprintf(out, "format=pprof&spyName=tracectl&from=%" PRIu64 "&until=%" PRIu64 "&name=",
		header->wall_ns / NS_PER_SEC, howmany(header->wall_ns + duration_ns, NS_PER_SEC));
	put_name(out, service_of(header, process), &series);
	fclose(out);
	return query;
}
