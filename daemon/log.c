#include "daemon/log.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

#include <stdarg.h>
#include <sys/stat.h>
#include <sys/uio.h>

#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>

#define LINE_MAX_BYTES 2048

/* systemd says which stream is the journal's; one that was redirected since is not. */
static bool logs_to_journal(void)
{
	const char *stream = getenv("JOURNAL_STREAM");
	struct stat file;
	char ours[48];

	if (!stream || fstat(STDERR_FILENO, &file) < 0)
		return false;
	snprintf(ours, sizeof(ours), "%lu:%lu", file.st_dev, file.st_ino);
	return streq(stream, ours);
}

static struct iovec field(char *text)
{
	return (struct iovec){ text, strlen(text) };
}

static int send_to_journal(int priority, const struct log_fields *fields, const char *text)
{
	struct iovec parts[7];
	int count = 0, r;

	parts[count++] = field(xasprintf("MESSAGE=%s", text));
	parts[count++] = field(xasprintf("PRIORITY=%d", priority));
	parts[count++] = field(xstrdup("SYSLOG_IDENTIFIER=tracectld"));
	if (fields)
		parts[count++] = field(xasprintf("TRACECTL_EVENT=%s", fields->event));
	if (fields && fields->capture)
		parts[count++] = field(xasprintf("TRACECTL_CAPTURE=%s", fields->capture));
	if (fields && fields->peer) {
		parts[count++] =
			field(xasprintf("TRACECTL_CLIENT_UID=%u", fields->peer->credentials.uid));
		parts[count++] = field(xasprintf("TRACECTL_CLIENT_PID=%d", fields->peer->pid));
	}
	r = sd_journal_sendv(parts, count);
	while (count--)
		free(parts[count].iov_base);
	return r;
}

void log_line(int priority, const struct log_fields *fields, const char *format, ...)
{
	char raw[LINE_MAX_BYTES], text[LINE_MAX_BYTES];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(raw, sizeof(raw), format, arguments);
	va_end(arguments);
	text_escape_into(text, sizeof(text), raw);
	if (!logs_to_journal() || send_to_journal(priority, fields, text) < 0)
		fprintf(stderr, "tracectld: %s%s\n", priority == LOG_WARNING ? "warning: " : "",
			text);
}

void log_refusal(const struct peer *peer, const char *capture, const char *why)
{
	log_line(LOG_NOTICE, &(struct log_fields){ "refusal", capture, peer },
		 "refused uid %u (pid %d): %s", peer->credentials.uid, peer->pid, why);
}

static void warn(UNUSED void *context, const char *text)
{
	log_warning("%s", text);
}

const struct notifier log_notifier = { .warn = warn };
