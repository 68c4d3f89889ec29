#include "probes/gap_log.h"

#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"

struct posted_gap {
	const struct mode_host *host;
	struct trace_event event;
	char *text;
};

static void write_gap(void *context)
{
	AUTO_FREE struct posted_gap *gap = context;

	trace_write(gap->host->writer, &gap->event, TRACE_QUEUED);
	free(gap->text);
}

void gap_log_write(const struct mode_host *host, enum mode mode, pid_t pid, const char *path,
		   struct gap gap, uint64_t end_ns)
{
	struct posted_gap *posted = xcalloc(1, sizeof(*posted));
	uint64_t gap_ns = end_ns - MIN(gap.start_ns, end_ns);

	posted->host = host;
	posted->event.time_ns = end_ns;
	if (mode == MODE_CALLS) {
		posted->text = xasprintf("%s in pid %d", path_base(path), pid);
		posted->event.kind = TRACE_PROBE_NOTE;
		posted->event.probe_note = (struct trace_probe_note){ .what = TRACE_PROBE_LATE,
								      .gap_ns = gap_ns,
								      .reason = posted->text };
	} else {
		posted->text = xasprintf("coverage of %s in pid %d began %s late", path, pid,
					 duration_text(gap_ns).text);
		posted->event.kind = TRACE_NOTICE;
		posted->event.notice.text = posted->text;
	}
	mode_post(host, write_gap, posted);
}
