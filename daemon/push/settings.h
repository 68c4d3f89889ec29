/* The [push] section of the configuration. */
#pragma once

#include <stdint.h>

/*
 * Texts may be NULL. A file with a relative name is one of systemd's credentials. Files of secrets
 * are read at each request, so they can be replaced while we run.
 */
struct push_settings {
	char *url;			/* of the server; NULL: nothing is pushed */
	char *protocol;			/* "pyroscope", which is the default, or "otlp" */
	char *token_file;		/* for Bearer authentication */
	char *username, *password_file; /* for Basic authentication */
	char *tenant;			/* X-Scope-OrgID */
	char *ca_file;			/* to trust in place of the system's authorities */
	uint64_t spool_size;		/* 0: the default */
};
