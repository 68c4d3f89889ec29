#include "daemon/config/push_warnings.h"

#include "base/alloc.h"
#include "base/text.h"
#include "daemon/push/delivery.h"

static bool resolve_pushed(const struct configured_capture *capture,
			   struct capture_options *options)
{
	return settings_resolve(&capture->settings, false, options, NULL) == 0 &&
	       options->sample_period_ns;
}

/* Other overlaps show only in the traces, where the push itself looks for them. */
static const struct configured_capture *find_host_capture(const struct config *config)
{
	vec_foreach(capture, &config->captures) {
		CLEANUP(capture_options_clear) struct capture_options options = { 0 };

		if (resolve_pushed(capture, &options) && options.target == TARGET_ALL)
			return capture;
	}
	return NULL;
}

static void check_labels(const struct config *config, const struct configured_capture *capture,
			 const string_list *labels, const struct notifier *notifier)
{
	bool is_pyroscope = delivery_protocol(&config->push) == &pyroscope_push_protocol;

	vec_foreach(label, labels) {
		AUTO_FREE char *key = xstrndup(*label, strcspn(*label, "="));

		if (series_keeps_label(key) || (is_pyroscope && pyroscope_keeps_label(key)))
			notify(notifier,
			       "%s: [capture %s]: the label %s is reserved in pushes, which may "
			       "not carry your value; rename it",
			       capture->origin, capture->name, key);
	}
	if (is_pyroscope && labels->count > PYROSCOPE_LABELS_MAX - SERIES_OWN_LABELS)
		notify(notifier,
		       "%s: [capture %s]: a push to Pyroscope may leave out the labels after the "
		       "first %d; keep fewer",
		       capture->origin, capture->name, PYROSCOPE_LABELS_MAX - SERIES_OWN_LABELS);
}

static void check_captures(const struct config *config, const struct notifier *notifier)
{
	const struct configured_capture *host = find_host_capture(config);

	vec_foreach(capture, &config->captures) {
		CLEANUP(capture_options_clear) struct capture_options options = { 0 };

		if (!resolve_pushed(capture, &options))
			continue;
		if (host && capture != host)
			notify(notifier,
			       "%s: [capture %s] samples what [capture %s] does too, and both are "
			       "pushed, so the server counts that time twice; keep one, or query "
			       "by "
			       "the label capture",
			       capture->origin, capture->name, host->name);
		check_labels(config, capture, &options.labels, notifier);
	}
}

/* The delivery takes off a path of its own protocol. That of another may be a proxy's prefix. */
static void check_url_path(const struct config *config, const struct notifier *notifier)
{
	const struct protocol *used = delivery_protocol(&config->push);
	const struct protocol *other =
		used == &otlp_protocol ? &pyroscope_push_protocol : &otlp_protocol;
	AUTO_FREE char *url = xstrdup(config->push.url);

	while (text_ends_with(url, "/"))
		url[strlen(url) - 1] = '\0';
	for (; other; other = other->fallback)
		if (text_ends_with(url, other->path) && !text_ends_with(url, "//ingest"))
			notify(notifier,
			       "%s: [push] url ends in %s, a path of another protocol, and %s is "
			       "added to it; remove the path, or set protocol = %s",
			       config->push_origin, other->path, used->path,
			       used == &otlp_protocol ? "pyroscope" : "otlp");
}

void push_warn(const struct config *config, const struct notifier *notifier)
{
	const struct config none = { 0 };

	if (config->push.url) {
		check_url_path(config, notifier);
		check_captures(config, notifier);
	} else if (!config_section_equal(config, &none, "push")) {
		notify(notifier,
		       "%s: [push] has no url, so nothing is pushed and its other keys do nothing; "
		       "add the server's address",
		       config->push_origin);
	}
}
