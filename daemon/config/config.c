#include "daemon/config/config.h"

#include "base/alloc.h"
#include "base/io.h"
#include "base/text.h"
#include "base/units.h"
#include "capture/protocol.h"
#include "daemon/config/ini_file.h"
#include "daemon/config/listen_address.h"
#include "daemon/config/misreadings.h"
#include "options/values.h"

#include <fcntl.h>

#define COUNT_LIMIT 100000
#define SIZE_LIMIT (UINT64_C(1) << 50)
#define SIZE_LEAST 1024

enum key_kind {
	KEY_COUNT,    /* uint32_t */
	KEY_SIZE,     /* uint64_t */
	KEY_DURATION, /* uint64_t */
	KEY_TEXT,     /* char * */
	KEY_PATH,     /* char *, absolute */
	KEY_ADDRESS,  /* char *, HOST:PORT */
};

#define KEY(section, name, kind, member, initial)                             \
	{                                                                     \
		section, name, kind, offsetof(struct config, member), initial \
	}

/* The daemon's own sections. Those of [capture NAME] are in the options table. */
static const struct key {
	const char *section, *name;
	enum key_kind kind;
	size_t offset;
	const char *initial;
} keys[] = {
	KEY("daemon", "metrics-listen", KEY_ADDRESS, metrics_address, NULL),
	KEY("users", "max-captures", KEY_COUNT, users.captures, "4"),
	KEY("users", "max-frequency", KEY_COUNT, users.frequency, "1000"),
	KEY("users", "max-memory", KEY_SIZE, users.memory, "256M"),
	KEY("users", "max-disk", KEY_SIZE, users.disk, "1G"),
	KEY("symbols", "max-memory", KEY_SIZE, symbols_memory, "1G"),
	KEY("retention", "max-age", KEY_DURATION, retention.max_age_ns, NULL),
	KEY("retention", "max-size", KEY_SIZE, retention.max_size, NULL),
	KEY("retention", "min-free", KEY_SIZE, retention.min_free, NULL),
	KEY("push", "url", KEY_TEXT, push.url, NULL),
	KEY("push", "protocol", KEY_TEXT, push.protocol, NULL),
	KEY("push", "token-file", KEY_TEXT, push.token_file, NULL),
	KEY("push", "username", KEY_TEXT, push.username, NULL),
	KEY("push", "password-file", KEY_TEXT, push.password_file, NULL),
	KEY("push", "tenant", KEY_TEXT, push.tenant, NULL),
	KEY("push", "ca-file", KEY_TEXT, push.ca_file, NULL),
	KEY("push", "spool-size", KEY_SIZE, push.spool_size, NULL),
	KEY("metrics", "textfile", KEY_PATH, metrics_file, NULL),
	KEY("metrics", "interval", KEY_DURATION, metrics_interval_ns, "15s"),
	{ 0 },
};

struct capture_section {
	const char *name;
	unsigned line;
};

struct file_reader {
	struct config *config;
	const char *name;
	const struct ini_entry *entry; /* that is being read */
	const struct key *key;	       /* its key, outside a capture */
	bool given[ARRAY_SIZE(keys)];
	VEC(struct capture_section) captures;
	struct configured_capture *capture; /* whose section this is */
	VEC(const struct option_spec *) given_options;
	bool has_push;
};

static bool is_text(const struct key *key)
{
	return key->kind == KEY_TEXT || key->kind == KEY_PATH || key->kind == KEY_ADDRESS;
}

static void *field_of(const struct config *config, const struct key *key)
{
	return (char *)config + key->offset;
}

static int set_key(struct config *config, const struct key *key, const char *value,
		   struct error *error)
{
	void *field = field_of(config, key);

	if (key->kind == KEY_COUNT)
		return value_number(value, 0, COUNT_LIMIT, field, error);
	if (key->kind == KEY_SIZE)
		return value_size(value, SIZE_LEAST, SIZE_LIMIT, field, error);
	if (key->kind == KEY_DURATION)
		return value_duration(value, 100 * NS_PER_MS, field, error);
	if (key->kind == KEY_PATH && *value && *value != '/')
		return error_set(error, EINVAL, "expected an absolute path");
	if (key->kind == KEY_ADDRESS && *value &&
	    listen_address_parse(value, &(union listen_address){ 0 }, error) < 0)
		return -EINVAL;
	/* An empty one lets a later file take back what an earlier one set. */
	free(*(char **)field);
	*(char **)field = *value ? xstrdup(value) : NULL;
	return 0;
}

static int unknown(const char *what, const char *name, const char *nearest, struct error *error)
{
	if (nearest)
		return error_set(error, EINVAL, "unknown %s '%.80s'; did you mean '%s'?", what,
				 name, nearest);
	return error_set(error, EINVAL, "unknown %s '%.80s'; see tracectld.conf(5)", what, name);
}

static int given_twice(const char *key, struct error *error)
{
	return error_set(error, EINVAL, "%s is given twice; keep one", key);
}

static void keep_warning(void *context, const char *text)
{
	struct file_reader *reader = context;
	char *line = xasprintf("%s:%u: %s: %s", reader->name, reader->entry->line,
			       reader->entry->key, text);

	if (reader->capture)
		vec_push(&reader->capture->warnings, line);
	else
		vec_push(&reader->config->key_warnings,
			 (struct key_warning){ reader->key - keys, line });
}

/* What was said of an earlier file's value goes with that value. */
static void check_key(struct file_reader *reader, const struct key *key)
{
	struct config *config = reader->config;
	size_t kept = 0;

	vec_foreach(warning, &config->key_warnings)
		if (&keys[warning->key] == key)
			free(warning->text);
		else
			config->key_warnings.items[kept++] = *warning;
	config->key_warnings.count = kept;
	reader->key = key;
	misreadings_check(key->name, reader->entry->value, key->kind == KEY_DURATION,
			  &(struct notifier){ keep_warning, reader });
}

/* In `rotate` an M is megabytes, as it is in the size that `flush` may have. */
static void check_option(struct file_reader *reader, const struct option_spec *spec)
{
	const char *value = reader->entry->value;
	bool has_times = streq(spec->value, "TIME") || streq(spec->name, "trigger") ||
			 (streq(spec->name, "flush") && !strcasestr(value, "size"));

	misreadings_check(spec->name, value, has_times, &(struct notifier){ keep_warning, reader });
}

static void clear_section(struct configured_capture *capture)
{
	settings_clear(&capture->settings);
	free(TAKE(capture->origin));
	vec_foreach(warning, &capture->warnings)
		free(*warning);
	vec_free(&capture->warnings);
}

static int read_key(struct file_reader *reader, const struct ini_entry *entry, struct error *error)
{
	struct suggestion suggestion = { .typed = entry->key };
	struct error why;

	for (const struct key *key = keys; key->name; key++) {
		if (!streq(key->section, entry->section))
			continue;
		suggestion_consider(&suggestion, key->name);
		if (!streq(key->name, entry->key))
			continue;
		if (reader->given[key - keys])
			return given_twice(key->name, error);
		reader->given[key - keys] = true;
		if (!entry->value)
			return error_set(error, EINVAL, "expected %s = VALUE", key->name);
		if (set_key(reader->config, key, entry->value, &why) < 0)
			return error_set(error, EINVAL, "%s = %.80s: %s", key->name, entry->value,
					 why.text);
		check_key(reader, key);
		return 0;
	}
	return unknown("key", entry->key, suggestion.best, error);
}

static int read_option(struct file_reader *reader, const struct ini_entry *entry,
		       struct error *error)
{
	const char *name = text_after(entry->key, "--") ?: entry->key;
	const struct option_spec *spec = option_find(name);
	struct error why;

	if (!spec)
		return unknown("option", name, option_nearest(name), error);
	vec_foreach(given, &reader->given_options)
		if (*given == spec)
			return given_twice(name, error);
	if (!spec->repeatable)
		vec_push(&reader->given_options, spec);
	if (settings_add(&reader->capture->settings, spec, entry->value, &why) < 0)
		return error_set(error, EINVAL, "%s = %.80s: %s", name, entry->value ?: "",
				 why.text);
	if (spec->value)
		check_option(reader, spec);
	return 0;
}

static int begin_capture(struct file_reader *reader, const struct ini_entry *entry,
			 struct error *error)
{
	struct config *config = reader->config;
	const char *name = entry->subject;

	if (!*name)
		return error_set(error, EINVAL, "a capture needs a name, as in [capture web]");
	if (capture_name_check(name, error) < 0)
		return -EINVAL;
	vec_foreach(earlier, &reader->captures)
		if (streq(earlier->name, name))
			return error_set(error, EINVAL,
					 "[capture %s] is on line %u already; rename one", name,
					 earlier->line);
	reader->capture = (struct configured_capture *)config_find_capture(config, name);
	if (!reader->capture) {
		if (config->captures.count == CONFIG_MAX_CAPTURES)
			return error_set(error, EINVAL, "the most is %d captures",
					 CONFIG_MAX_CAPTURES);
		vec_push(&config->captures, (struct configured_capture){ .name = xstrdup(name) });
		reader->capture = &config->captures.items[config->captures.count - 1];
	}
	clear_section(reader->capture);
	reader->capture->origin = xasprintf("%s:%u", reader->name, entry->line);
	reader->given_options.count = 0;
	vec_push(&reader->captures, (struct capture_section){ reader->capture->name, entry->line });
	return 0;
}

static int begin_section(struct file_reader *reader, const struct ini_entry *entry,
			 struct error *error)
{
	struct suggestion suggestion = { .typed = entry->section };

	reader->capture = NULL;
	if (streq(entry->section, "capture"))
		return begin_capture(reader, entry, error);
	if (streq(entry->section, "push")) {
		reader->has_push = true;
		free(reader->config->push_origin);
		reader->config->push_origin = xasprintf("%s:%u", reader->name, entry->line);
	}
	suggestion_consider(&suggestion, "capture");
	for (const struct key *key = keys; key->name; key++) {
		if (streq(key->section, entry->section))
			return *entry->subject ? error_set(error, EINVAL, "[%s] takes no name",
							   key->section)
					       : 0;
		suggestion_consider(&suggestion, key->section);
	}
	return unknown("section", entry->section, suggestion.best, error);
}

static int on_entry(void *context, const struct ini_entry *entry, struct error *error)
{
	struct file_reader *reader = context;

	reader->entry = entry;
	if (!entry->key)
		return begin_section(reader, entry, error);
	if (!*entry->section)
		return error_set(
			error, EINVAL,
			"'%.80s' is in no section; put one such as [capture NAME] above it",
			entry->key);
	return reader->capture ? read_option(reader, entry, error) : read_key(reader, entry, error);
}

/* What spans several lines is blamed on the section's first. */
static int check_sections(const struct file_reader *reader, const char *name, struct error *error)
{
	const struct config *config = reader->config;
	struct error why;

	vec_foreach(section, &reader->captures) {
		CLEANUP(capture_options_clear) struct capture_options options = { 0 };
		const setting_list *settings =
			&config_find_capture(config, section->name)->settings;

		if (settings_resolve(settings, false, &options, &why) < 0)
			return error_set(error, EINVAL, "%s:%u: [capture %s]: %s", name,
					 section->line, section->name, why.text);
	}
	if (reader->has_push && config->push.url && push_settings_check(&config->push, &why) < 0)
		return error_set(error, EINVAL, "%s: [push]: %s", config->push_origin, why.text);
	return 0;
}

int config_parse(struct config *config, const char *name, const char *data, size_t size,
		 struct error *error)
{
	struct file_reader reader = { .config = config, .name = name };
	int r = ini_file_parse(name, data, size, on_entry, &reader, error);

	if (r == 0)
		r = check_sections(&reader, name, error);
	vec_free(&reader.captures);
	vec_free(&reader.given_options);
	return r;
}

static int load_file(struct config *config, const char *path, struct error *error)
{
	AUTO_FREE char *data = NULL;
	size_t size = 0;
	int r = read_file_at(AT_FDCWD, path, INI_FILE_MAX_SIZE, &data, &size);

	if (r == -EFBIG)
		return error_set(error, r, "%s: a configuration file may have %s at most", path,
				 size_text(INI_FILE_MAX_SIZE).text);
	if (r < 0)
		return error_set(error, r, "cannot read the configuration %s: %m", path);
	return config_parse(config, path, data, size, error);
}

static int is_drop_in(const struct dirent *entry)
{
	return entry->d_name[0] != '.' && text_ends_with(entry->d_name, ".conf");
}

static int load_drop_ins(struct config *config, const char *main_path, struct error *error)
{
	AUTO_FREE char *folder = xasprintf("%s.d", main_path);
	AUTO_FREE struct dirent **entries = NULL;
	int count = scandir(folder, &entries, is_drop_in, alphasort), r = 0;

	if (count < 0 && errno != ENOENT)
		return error_set(error, errno, "cannot read the configuration folder %s: %m",
				 folder);
	for (int i = 0; i < count; i++) {
		AUTO_FREE char *path = xasprintf("%s/%s", folder, entries[i]->d_name);

		free(entries[i]);
		if (r == 0)
			r = load_file(config, path, error);
	}
	return r;
}

void config_init(struct config *config)
{
	*config = (struct config){ 0 };
	for (const struct key *key = keys; key->name; key++)
		if (key->initial)
			set_key(config, key, key->initial, NULL);
}

static bool grows_for_ever(const struct configured_capture *capture)
{
	CLEANUP(capture_options_clear) struct capture_options options = { 0 };

	return settings_resolve(&capture->settings, false, &options, NULL) == 0 &&
	       options.flush.policy == FLUSH_STREAM && !capture_rotates(&options) &&
	       !options.duration_ns;
}

void config_finish(struct config *config)
{
	bool pushes = config->push.url, retains = retention_is_on(&config->retention);

	vec_foreach(capture, &config->captures)
		if ((pushes || retains) && grows_for_ever(capture))
			vec_push(
				&capture->warnings,
				xasprintf("%s: [capture %s] does not rotate, so its one file grows "
					  "for as long as it runs%s%s; add rotate = 1m",
					  capture->origin, capture->name,
					  pushes ? ", is pushed only when it ends" : "",
					  retains ? ", and [retention] never deletes it" : ""));
}

void config_warn(const struct config *config, const struct notifier *notifier)
{
	vec_foreach(warning, &config->key_warnings)
		notify(notifier, "%s", warning->text);
	vec_foreach(capture, &config->captures)
		vec_foreach(warning, &capture->warnings)
			notify(notifier, "%s", *warning);
}

int config_load(const char *path, bool may_be_absent, struct config *config, struct error *error)
{
	struct config loaded;
	int r;

	config_init(&loaded);
	r = load_file(&loaded, path, error);
	if (r == 0 || (r == -ENOENT && may_be_absent))
		r = load_drop_ins(&loaded, path, error);
	if (r < 0) {
		config_clear(&loaded);
		return r;
	}
	config_finish(&loaded);
	*config = loaded;
	return 0;
}

/* For the caller to free; NULL if it is not set. */
static char *key_text(const struct config *config, const struct key *key)
{
	const void *field = field_of(config, key);

	if (is_text(key))
		return *(char *const *)field ? xstrdup(*(char *const *)field) : NULL;
	if (key->kind == KEY_COUNT)
		return xasprintf("%u", *(const uint32_t *)field);
	if (!*(const uint64_t *)field)
		return NULL;
	return xstrdup(
		(key->kind == KEY_SIZE ? size_text : duration_text)(*(const uint64_t *)field).text);
}

static void print_pair(FILE *stream, const char *key, const char *value)
{
	AUTO_FREE char *escaped = text_escape(value);

	fprintf(stream, "%s = %s\n", key, escaped);
}

void config_print(const struct config *config, FILE *stream)
{
	const char *section = "";

	for (const struct key *key = keys; key->name; key++) {
		AUTO_FREE char *text = key_text(config, key);

		if (!text)
			continue;
		if (!streq(section, key->section))
			fprintf(stream, "%s[%s]\n", *section ? "\n" : "", key->section);
		section = key->section;
		print_pair(stream, key->name, text);
	}
	vec_foreach(capture, &config->captures) {
		fprintf(stream, "\n[capture %s]\n", capture->name);
		vec_foreach(setting, &capture->settings)
			print_pair(stream, setting->spec->name, setting->value ?: "yes");
	}
}

static bool key_equal(const struct key *key, const void *a, const void *b)
{
	if (is_text(key))
		return streq(*(char *const *)a ?: "", *(char *const *)b ?: "");
	return memcmp(a, b, key->kind == KEY_COUNT ? sizeof(uint32_t) : sizeof(uint64_t)) == 0;
}

bool config_section_equal(const struct config *a, const struct config *b, const char *section)
{
	for (const struct key *key = keys; key->name; key++)
		if (streq(key->section, section) &&
		    !key_equal(key, field_of(a, key), field_of(b, key)))
			return false;
	return true;
}

const struct configured_capture *config_find_capture(const struct config *config, const char *name)
{
	vec_foreach(capture, &config->captures)
		if (streq(capture->name, name))
			return capture;
	return NULL;
}

void config_clear(struct config *config)
{
	for (const struct key *key = keys; key->name; key++)
		if (is_text(key))
			free(*(char **)field_of(config, key));
	vec_foreach(capture, &config->captures) {
		free(capture->name);
		clear_section(capture);
	}
	vec_free(&config->captures);
	free(config->push_origin);
	vec_foreach(warning, &config->key_warnings)
		free(warning->text);
	vec_free(&config->key_warnings);
	*config = (struct config){ 0 };
}
