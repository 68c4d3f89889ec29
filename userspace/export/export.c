#include "export/export.h"

#include <strings.h>

extern const struct exporter folded_exporter;
extern const struct exporter flamegraph_exporter;
extern const struct exporter perfetto_exporter;
extern const struct exporter pprof_exporter;
extern const struct exporter otlp_exporter;
extern const struct exporter lcov_exporter;
extern const struct exporter jsonl_exporter;
extern const struct exporter trace_exporter;

static const struct exporter *const exporters[] = {
	&folded_exporter, &flamegraph_exporter, &perfetto_exporter, &pprof_exporter,
	&otlp_exporter,	  &lcov_exporter,	&jsonl_exporter,    &trace_exporter,
};

const struct exporter *exporter_at(size_t index)
{
	return index < ARRAY_SIZE(exporters) ? exporters[index] : NULL;
}

const struct exporter *exporter_find(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(exporters); i++) {
		if (strcasecmp(exporters[i]->name, name) == 0)
			return exporters[i];
	}
	return NULL;
}
