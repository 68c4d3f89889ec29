/* The events of coverage mode. A part of model.h. */
#pragma once

/* A place that was probed. */
struct trace_coverage_site {
	uint32_t function;
	uint64_t offset;
};

/* The first time that it ran. */
struct trace_coverage_hit {
	uint32_t function;
	uint64_t offset;
};
