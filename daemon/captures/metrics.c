#include "daemon/captures/metrics.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

/* A figure of each capture. Rows of one metric follow each other, and the first has the help. */
struct capture_metric {
	const char *name, *label;
	size_t offset;
	const char *help;
};

#define STATUS_FIELD(member) offsetof(struct capture_status, member)

/* What is recorded can later be overwritten, and a counter may not fall: so that is a gauge. */
static const struct capture_metric capture_metrics[] = {
	{ "events_recorded", NULL, STATUS_FIELD(counts.recorded),
	  "Events that are in a file or in the buffer queue." },
	{ "events_lost_total", NULL, STATUS_FIELD(counts.lost),
	  "Events lost to a full ring, or to a slow or failed disk." },
	{ "events_filtered_total", NULL, STATUS_FIELD(counts.filtered),
	  "Events left out on purpose, such as calls under the threshold." },
	{ "events_overwritten_total", NULL, STATUS_FIELD(counts.overwritten),
	  "Events that newer ones replaced in the buffer queue." },
	{ "stacks_recorded", "kind=\"whole\"", STATUS_FIELD(counts.whole_stacks),
	  "Stacks of the recorded events, by whether they reach the thread's first frame." },
	{ "stacks_recorded", "kind=\"partial\"", STATUS_FIELD(counts.partial_stacks), NULL },
	{ "written_bytes_total", NULL, STATUS_FIELD(bytes), "Bytes written to trace files." },
};

static void describe(FILE *out, const char *name, const char *help)
{
	fprintf(out, "# HELP tracectl_%s %s\n# TYPE tracectl_%s %s\n", name, help, name,
		text_ends_with(name, "_total") ? "counter" : "gauge");
}

static void put_count(FILE *out, const char *name, const char *help, uint64_t value)
{
	describe(out, name, help);
	fprintf(out, "tracectl_%s %" PRIu64 "\n", name, value);
}

static void put_seconds(FILE *out, const char *name, const char *help, uint64_t ns)
{
	describe(out, name, help);
	fprintf(out, "tracectl_%s %" PRIu64 ".%03" PRIu64 "\n", name, ns / NS_PER_SEC,
		ns % NS_PER_SEC / NS_PER_MS);
}

/* `label` may be NULL. */
static void put_of_capture(FILE *out, const char *name, const struct metrics_capture *capture,
			   const char *label, uint64_t value)
{
	AUTO_FREE char *escaped = text_escape(capture->name);

	fprintf(out, "tracectl_%s{capture=\"", name);
	for (const char *c = escaped; *c; c++)
		fprintf(out, *c == '"' || *c == '\\' ? "\\%c" : "%c", *c);
	fprintf(out, "\"%s%s} %" PRIu64 "\n", label ? "," : "", label ?: "", value);
}

static void put_captures(FILE *out, const struct metrics_capture *captures, size_t count)
{
	describe(out, "capture_state", "1 for the state that a capture is in.");
	for (size_t i = 0; i < count; i++) {
		AUTO_FREE char *label =
			xasprintf("state=\"%s\"", capture_state_name(captures[i].status.state));

		put_of_capture(out, "capture_state", &captures[i], label, 1);
	}
	describe(out, "capture_processes", "Live processes that a capture follows.");
	for (size_t i = 0; i < count; i++)
		put_of_capture(out, "capture_processes", &captures[i], NULL,
			       capture_state_ended(captures[i].status.state)
				       ? 0
				       : captures[i].status.processes);

	describe(out, "events_total",
		 "Samples, calls, first hits and GPU events, recorded or not.");
	for (size_t i = 0; i < count; i++) {
		const struct trace_counts *counts = &captures[i].status.counts;

		put_of_capture(out, "events_total", &captures[i], NULL,
			       counts->recorded + counts->lost + counts->filtered +
				       counts->overwritten);
	}

	for (size_t row = 0; row < ARRAY_SIZE(capture_metrics); row++) {
		const struct capture_metric *metric = &capture_metrics[row];

		if (metric->help)
			describe(out, metric->name, metric->help);
		for (size_t i = 0; i < count; i++)
			put_of_capture(out, metric->name, &captures[i], metric->label,
				       *(const uint64_t *)((const char *)&captures[i].status +
							   metric->offset));
	}
}

static void put_pushes(FILE *out, const struct push_stats *push)
{
	describe(out, "pushes_total", "Profiles, or parts of one, by how their push ended.");
	fprintf(out, "tracectl_pushes_total{result=\"sent\"} %" PRIu64 "\n", push->sent);
	fprintf(out, "tracectl_pushes_total{result=\"rejected\"} %" PRIu64 "\n", push->rejected);
	fprintf(out, "tracectl_pushes_total{result=\"dropped\"} %" PRIu64 "\n", push->dropped);
	put_count(out, "push_retries_total", "Attempts that failed and were to be made again.",
		  push->retried);
	put_count(out, "push_sent_bytes_total", "Bytes of profiles that the server took.",
		  push->sent_bytes);
	put_count(out, "push_spool_profiles", "Profiles that wait to be sent.", push->spooled);
	put_count(out, "push_spool_bytes", "Size of the profiles that wait.", push->spooled_bytes);
	put_seconds(out, "push_last_success_timestamp_seconds",
		    "When the server last took a profile, or 0.", push->last_success_wall_ns);
}

/* Not under the usual name process_*, which would clash with the collector's own. */
static void put_process(FILE *out)
{
	AUTO_FREE char *statm = NULL;
	const char *resident;

	put_seconds(out, "cpu_seconds_total", "CPU time of the daemon, without its BPF programs.",
		    clock_read(CLOCK_PROCESS_CPUTIME_ID));
	if (read_file_at(AT_FDCWD, "/proc/self/statm", 4096, &statm, NULL) == 0 &&
	    (resident = strchr(statm, ' ')))
		put_count(out, "resident_memory_bytes", "Resident memory of the daemon.",
			  strtoull(resident, NULL, 10) * sysconf(_SC_PAGESIZE));
}

char *metrics_text(const struct metrics_daemon *daemon, const struct metrics_capture *captures,
		   size_t count, const struct push_stats *push)
{
	char *text = NULL;
	size_t size;
	FILE *out = xchecked(open_memstream(&text, &size));

	describe(out, "build_info", "The daemon's version.");
	fputs("tracectl_build_info{version=\"" TRACECTL_VERSION "\"} 1\n", out);
	put_count(out, "running", "0 in the last figures of a daemon that has stopped.",
		  !daemon->stopped);
	put_count(out, "config_last_reload_successful",
		  "0 if the last reload was refused, and an older configuration is in force.",
		  !daemon->reload_failed);
	if (count)
		put_captures(out, captures, count);
	if (push)
		put_pushes(out, push);
	put_process(out);
	fclose(out);
	return text;
}

int metrics_write_file(const char *path, const char *text, struct error *error)
{
	/* The collector reads only names that end in .prom. */
	AUTO_FREE char *partial = xasprintf("%s.XXXXXX", path);
	AUTO_CLOSE int fd = mkostemp(partial, O_CLOEXEC);
	int r = fd < 0 ? negative_errno(errno) : write_all(fd, text, strlen(text));

	if (r == 0 && (fchmod(fd, 0644) < 0 || rename(partial, path) < 0))
		r = negative_errno(errno);
	if (r == 0)
		return 0;
	if (fd >= 0)
		unlink(partial);
	return error_set(error, r,
			 "cannot write the metrics to %s: %m; name a file in a folder that the "
			 "daemon may write to",
			 path);
}
