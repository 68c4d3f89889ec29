#include "export/series.h"

#include "base/text.h"
#include "trace/service.h"

void series_clear(struct series *series)
{
	vec_foreach(label, &series->labels) {
		free(label->key);
		free(label->value);
	}
	vec_free(&series->labels);
	free(TAKE(series->service));
}

const char *series_find(const struct series *series, const char *key)
{
	vec_foreach(label, &series->labels)
		if (streq(label->key, key))
			return label->value;
	return NULL;
}

void series_add(struct series *series, const char *key, const char *value)
{
	AUTO_FREE char *escaped = text_escape(key);

	if (*key && *value && !series_find(series, escaped))
		vec_push(&series->labels, { TAKE(escaped), text_escape(value) });
}

const struct trace_process *series_process(const struct profile *profile,
					   const struct profile_entry *entry)
{
	return trace_process(profile->reader,
			     trace_thread(profile->reader, entry->thread)->process);
}

static void describe_file(struct series *series, const struct trace_header *header)
{
	series_add(series, "capture", header->name);
	for (size_t i = 0; i < header->label_count; i++)
		series_add(series, header->labels[i].key, header->labels[i].value);
	series_add(series, "host", header->host);
}

static bool all_files_have(const struct trace_reader *reader, const struct series_label *label)
{
	for (size_t i = 1; i < trace_reader_file_count(reader); i++) {
		CLEANUP(series_clear) struct series other = { 0 };

		describe_file(&other, trace_reader_header(reader, i));
		if (!streq(series_find(&other, label->key) ?: "", label->value))
			return false;
	}
	return true;
}

void series_describe_capture(struct series *capture, const struct source *source)
{
	CLEANUP(series_clear) struct series first = { 0 };

	describe_file(&first, trace_reader_header(source->reader, 0));
	vec_foreach(label, &first.labels) {
		if (all_files_have(source->reader, label))
			series_add(capture, label->key, label->value);
		else
			notify(source->notifier,
			       "the files differ in their %s, so that label is left out; export "
			       "them apart to keep it",
			       label->key);
	}
}

/* The capture's own label of that name comes before what is known of the process. */
static void add_default(struct series *series, const struct series *capture, const char *key,
			const char *value)
{
	series_add(series, key, series_find(capture, key) ?: value);
}

void series_describe(struct series *series, const struct series *capture,
		     const struct trace_process *process)
{
	AUTO_FREE char *service = service_name(process);

	series->service = text_escape(service ?: series_find(capture, "capture") ?: "tracectl");
	add_default(series, capture, "capture", "");
	add_default(series, capture, "host", "");
	series_add(series, "unit", process->unit);
	series_add(series, "container", process->container_name);
	series_add(series, "container", process->container_id);
	series_add(series, "container_id", process->container_id);
	series_add(series, "pod_uid", process->pod_uid);
	add_default(series, capture, "pod", process->pod);
	add_default(series, capture, "namespace", process->namespace);
	add_default(series, capture, "image", process->image);
	vec_foreach(label, &capture->labels)
		series_add(series, label->key, label->value);
}

bool series_keeps_label(const char *key)
{
	static const char *const kept[] = { "part",	 "capture",	 "unit",
					    "container", "container_id", "pod_uid" };

	for (size_t i = 0; i < ARRAY_SIZE(kept); i++)
		if (streq(key, kept[i]))
			return true;
	return false;
}

/* By all that series_describe() uses. */
static int compare_series(const struct trace_process *a, const struct trace_process *b)
{
	const char *const pairs[][2] = {
		{ a->container_id, b->container_id },
		{ a->container_name, b->container_name },
		{ a->pod_uid, b->pod_uid },
		{ a->unit, b->unit },
		{ a->pod, b->pod },
		{ a->namespace, b->namespace },
		{ a->image, b->image },
		{ a->replica_of, b->replica_of },
	};
	int order = 0;

	for (size_t i = 0; a != b && !order && i < ARRAY_SIZE(pairs); i++)
		order = strcmp(pairs[i][0], pairs[i][1]);
	return order;
}

static int compare_entries(const void *a, const void *b, void *profile)
{
	const struct profile_entry *first = a, *second = b;
	const struct trace_process *of_first = series_process(profile, first);
	const struct trace_process *of_second = series_process(profile, second);

	return compare_series(of_first, of_second) ?: COMPARE(first->node, second->node) ?:
	       strcmp(of_first->name, of_second->name);
}

void series_sort(struct profile *profile)
{
	if (profile->entries.count)
		qsort_r(profile->entries.items, profile->entries.count,
			sizeof(*profile->entries.items), compare_entries, profile);
}

size_t series_length(const struct profile *profile, size_t first)
{
	const struct profile_entry *entries = profile->entries.items;
	const struct trace_process *process = series_process(profile, &entries[first]);
	size_t end = first + 1;

	while (end < profile->entries.count &&
	       compare_series(process, series_process(profile, &entries[end])) == 0)
		end++;
	return end - first;
}
