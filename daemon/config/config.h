/* The configuration: one INI file, then the *.conf files of the folder FILE.d in order of name. */
#pragma once

#include "daemon/captures/retention.h"
#include "daemon/push/push.h"
#include "options/settings.h"

#include <stdio.h>

#define DEFAULT_CONFIG "/etc/tracectl/tracectld.conf"
#define CONFIG_MAX_CAPTURES 256

/* For each user but root. */
struct user_limits {
	uint32_t captures;
	uint32_t frequency; /* the sampling timers interrupt every CPU, whoever runs there */
	uint64_t memory;    /* of the rings and queues of their captures together */
	uint64_t disk;	    /* that their folder may hold, and that they may write elsewhere */
};

struct configured_capture {
	char *name;
	setting_list settings; /* valid together */
	char *origin;	       /* "FILE:LINE" */
	string_list warnings;
};

/* About one of the daemon's own keys. */
struct key_warning {
	size_t key;
	char *text;
};

/* Owns all that it points to. */
struct config {
	struct user_limits users;
	uint64_t symbols_memory; /* the budget of the object store */
	struct retention_settings retention;
	struct push_settings push;
	char *push_origin;		      /* "FILE:LINE" of the last [push] */
	char *metrics_address, *metrics_file; /* may be NULL */
	uint64_t metrics_interval_ns;
	VEC(struct configured_capture) captures;
	VEC(struct key_warning) key_warnings;
};

/* `config` is written only on success. An error begins "FILE:LINE: ". */
int config_load(const char *path, bool may_be_absent, struct config *config, struct error *error);

/* The steps of that. A later file overrides keys, and replaces whole captures. */
void config_init(struct config *config);
int config_parse(struct config *config, const char *name, const char *data, size_t size,
		 struct error *error);

/* The last step, which warns of what several files make up together. */
void config_finish(struct config *config);

/* Tells of all that is valid but may not be what was meant. Each text begins "FILE:LINE: ". */
void config_warn(const struct config *config, const struct notifier *notifier);

/* As it was understood, with the defaults of the daemon's own sections. */
void config_print(const struct config *config, FILE *stream);

const struct configured_capture *config_find_capture(const struct config *config, const char *name);

bool config_section_equal(const struct config *a, const struct config *b, const char *section);

void config_clear(struct config *config);
