/* The configuration file, and through its [capture] sections every option's value. */
#include "tests/fuzz/fuzz.h"

#include "base/cleanup.h"
#include "daemon/config/config.h"

#include <assert.h>

/* What was accepted must be something that a capture can run with. */
static void check_capture(const struct configured_capture *capture)
{
	CLEANUP(capture_options_clear) struct capture_options options = { 0 };
	AUTO_FREE char *text = settings_text(&capture->settings);
	int r = settings_resolve(&capture->settings, false, &options, NULL);

	assert(r == 0 && *text && options.modes && options.frequency);
	assert(options.flush.buffer_size * options.flush.buffer_max <= BUFFER_QUEUE_MAX);
	assert(options.flush.policy != FLUSH_STREAM || options.flush.interval_ns ||
	       options.flush.size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(config_clear) struct config config;
	struct error error;

	config_init(&config);
	if (config_parse(&config, "file", (const char *)data, size, &error) < 0) {
		assert(strncmp(error.text, "file:", strlen("file:")) == 0 &&
		       !strchr(error.text, '\n'));
		return 0;
	}
	config_finish(&config);
	vec_foreach(capture, &config.captures)
		check_capture(capture);
	return 0;
}
