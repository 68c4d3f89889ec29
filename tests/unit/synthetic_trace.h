/* Traces made to order, in memory, for the tests of anything that reads them. */
#pragma once

#include "trace/reader.h"
#include "trace/writer.h"

#define SYNTHETIC_START_NS UINT64_C(1000000000)
#define SYNTHETIC_WALL_NS UINT64_C(1700000000000000000)
#define SYNTHETIC_PERIOD_NS UINT64_C(1000000)
#define SYNTHETIC_OBJECT "/usr/bin/synthetic"

/* A file with no name but `path`, which lasts until it is closed. */
struct memory_file {
	int fd;
	char path[32];
};

struct memory_file memory_file_new(void);

struct synthetic_trace {
	struct memory_file file;
	struct trace_writer *writer;
	struct trace_reader *reader;
};

struct trace_header synthetic_header(uint32_t modes);

/* With synthetic_header(), and a queue that loses nothing; or with those given, if not NULL. */
struct synthetic_trace synthetic_begin(uint32_t modes);
struct synthetic_trace synthetic_begin_with(const struct trace_header *header,
					    const struct flush_options *flush);

/* A thread of that process, named like it. */
uint32_t synthetic_thread(struct synthetic_trace *trace, const char *name, uint32_t pid,
			  uint32_t tid);

/* A function of SYNTHETIC_OBJECT. */
uint32_t synthetic_function(struct synthetic_trace *trace, const char *name);

/* `functions` is "outermost;...;innermost". */
uint32_t synthetic_stack(struct synthetic_trace *trace, const char *functions,
			 enum trace_partial partial);

/* With a whole stack. */
void synthetic_sample(struct synthetic_trace *trace, uint32_t thread, uint64_t time_ns,
		      const char *functions);

/* Completes the file, and returns `trace->reader`, open on it. */
struct trace_reader *synthetic_finish(struct synthetic_trace *trace, uint64_t end_ns);

/* Offers the finished file to the fuzzers that read traces. */
void synthetic_seed(const struct synthetic_trace *trace);

void synthetic_free(struct synthetic_trace *trace);

/* Waiting for a request: pass request_done() to the writer, then call request_wait(). */
struct request {
	int wakeup;
	int result;
	struct error error;
};

struct trace_done request_done(struct request *request);
int request_wait(struct request *request);
