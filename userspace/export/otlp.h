/*
 * OpenTelemetry's profiles, as of opentelemetry-proto 1.11.0: an ExportProfilesServiceRequest,
 * which also reads as ProfilesData. The model is pprof's with one dictionary for many profiles, so
 * they are put together from pprof.
 */
#pragma once

#include "export/pprof_reader.h"
#include "export/series.h"

struct otlp_request;

struct otlp_request *otlp_request_new(void);
void otlp_request_free(struct otlp_request *request);
DEFINE_CLEANUP(struct otlp_request *, otlp_request_free)

/* A resource, with a profile for the sample type of that name, or for each if it is NULL. */
void otlp_request_add(struct otlp_request *request, const struct series *series,
		      const struct pprof_parts *pprof, const char *sample_type);

/* Once, at the end. The result lasts as long as the request. */
struct protobuf_view otlp_request_finish(struct otlp_request *request);
