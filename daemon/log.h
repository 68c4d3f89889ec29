/* The daemon's log: the journal, with fields, when that is where standard error leads. */
#pragma once

#include "base/error.h"
#include "daemon/peer.h"

#include <syslog.h>

/* What a line is about. Each becomes a TRACECTL_ field in the journal. */
struct log_fields {
	const char *event;	 /* "start", "refusal", "state", "warning", "file", "reload" */
	const char *capture;	 /* may be NULL */
	const struct peer *peer; /* may be NULL */
};

/* `fields` may be NULL. The text is escaped. Any thread may call it. */
PRINTF_LIKE(3, 4)
void log_line(int priority, const struct log_fields *fields, const char *format, ...);

#define log_info(...) log_line(LOG_INFO, NULL, __VA_ARGS__)
#define log_warning(...) log_line(LOG_WARNING, NULL, __VA_ARGS__)
#define log_error(...) log_line(LOG_ERR, NULL, __VA_ARGS__)

void log_refusal(const struct peer *peer, const char *capture, const char *why);

/* Passes a library's warnings to log_warning(). */
extern const struct notifier log_notifier;
