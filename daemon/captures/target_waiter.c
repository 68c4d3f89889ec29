#include "daemon/captures/target_waiter.h"

#include "base/alloc.h"
#include "daemon/offload.h"

#define TIMER_SLACK_US 10000

struct lookout {
	struct capture_options options;
	char *output;
	lookout_callback *callback; /* NULL once freed */
	void *context;
	sd_event_source *timer;
	bool looking; /* a thread has the fields below */
	struct capture_handles handles;
	int result;
	struct error error;
};

void lookout_free(struct lookout *lookout)
{
	if (!lookout)
		return;
	lookout->timer = sd_event_source_disable_unref(lookout->timer);
	lookout->callback = NULL;
	if (lookout->looking)
		return;
	handles_close(&lookout->handles);
	capture_options_clear(&lookout->options);
	free(lookout->output);
	free(lookout);
}

static void look(void *argument)
{
	struct lookout *lookout = argument;
	int r = handles_open_target(&lookout->handles, &lookout->options, &lookout->error);

	/* Only names are waited for: a pid that came back would be a stranger's. */
	if (r == -ENOENT && lookout->options.target_name)
		r = -EAGAIN;
	if (r == 0)
		r = handles_open_output(&lookout->handles, lookout->output, &lookout->error);
	lookout->result = r;
}

static void report(void *argument)
{
	struct lookout *lookout = argument;

	if (lookout->callback)
		lookout->callback(lookout->context, lookout->result, &lookout->handles,
				  &lookout->error);
	lookout->looking = false;
	if (!lookout->callback) {
		lookout_free(lookout);
	} else if (lookout->result == -EAGAIN) {
		sd_event_source_set_time_relative(lookout->timer, LOOKOUT_INTERVAL_US);
		sd_event_source_set_enabled(lookout->timer, SD_EVENT_ONESHOT);
	}
}

static int on_time(sd_event_source *source, UNUSED uint64_t now, void *userdata)
{
	struct lookout *lookout = userdata;
	int r;

	lookout->looking = true;
	r = offload(sd_event_source_get_event(source), look, report, lookout);
	if (r < 0) {
		lookout->result = error_set(&lookout->error, r, "cannot look for the target: %m");
		report(lookout);
	}
	return 0;
}

int lookout_new(sd_event *loop, const setting_list *settings, const char *output, uint64_t pause_us,
		lookout_callback *callback, void *context, struct lookout **out)
{
	struct lookout *lookout = xmalloc(sizeof(*lookout));
	int r;

	*lookout = (struct lookout){ .output = xstrdup(output),
				     .callback = callback,
				     .context = context,
				     .handles = HANDLES_EMPTY };
	r = settings_resolve(settings, false, &lookout->options, NULL);
	if (r == 0)
		r = sd_event_add_time_relative(loop, &lookout->timer, CLOCK_MONOTONIC, pause_us,
					       TIMER_SLACK_US, on_time, lookout);
	if (r < 0)
		lookout_free(lookout);
	else
		*out = lookout;
	return r;
}
