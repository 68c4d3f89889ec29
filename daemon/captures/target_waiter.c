#include "daemon/captures/target_waiter.h"

#include "base/alloc.h"
#include "daemon/offload.h"

#define TIMER_SLACK_US 10000

struct target_waiter {
	struct capture_options options;
	char *output;
	target_waiter_callback *callback; /* NULL once freed */
	void *context;
	sd_event_source *timer;
	bool looking; /* a thread has the fields below */
	struct capture_handles handles;
	struct standing_search search;
	int result;
	struct error error;
};

void target_waiter_free(struct target_waiter *waiter)
{
	if (!waiter)
		return;
	waiter->timer = sd_event_source_disable_unref(waiter->timer);
	waiter->callback = NULL;
	if (waiter->looking)
		return;
	handles_close(&waiter->handles);
	container_cache_clear(&waiter->search.containers);
	capture_options_clear(&waiter->options);
	free(waiter->output);
	free(waiter);
}

static void look(void *argument)
{
	struct target_waiter *waiter = argument;
	int r = handles_open_target(&waiter->handles, &waiter->options, &waiter->search,
				    &waiter->error);

	/* Only names are waited for: a pid that came back would be a stranger's. */
	if (r == -ENOENT && waiter->options.target_name)
		r = -EAGAIN;
	if (r == 0)
		r = handles_open_output(&waiter->handles, waiter->output, &waiter->error);
	waiter->result = r;
}

static void report(void *argument)
{
	struct target_waiter *waiter = argument;

	if (waiter->callback)
		waiter->callback(waiter->context, waiter->result, &waiter->handles, &waiter->error);
	waiter->looking = false;
	if (!waiter->callback) {
		target_waiter_free(waiter);
	} else if (waiter->result == -EAGAIN) {
		sd_event_source_set_time_relative(waiter->timer, TARGET_WAITER_INTERVAL_US);
		sd_event_source_set_enabled(waiter->timer, SD_EVENT_ONESHOT);
	}
}

static int on_time(sd_event_source *source, UNUSED uint64_t now, void *userdata)
{
	struct target_waiter *waiter = userdata;
	int r;

	waiter->looking = true;
	r = offload(sd_event_source_get_event(source), look, report, waiter);
	if (r < 0) {
		waiter->result = error_set(&waiter->error, r, "cannot look for the target: %m");
		report(waiter);
	}
	return 0;
}

int target_waiter_new(sd_event *loop, const setting_list *settings, const char *output,
		      uint64_t pause_us, target_waiter_callback *callback, void *context,
		      struct target_waiter **out)
{
	struct target_waiter *waiter = xmalloc(sizeof(*waiter));
	int r;

	*waiter = (struct target_waiter){ .output = xstrdup(output),
					  .callback = callback,
					  .context = context,
					  .handles = HANDLES_EMPTY };
	r = settings_resolve(settings, false, &waiter->options, NULL);
	if (r == 0)
		r = sd_event_add_time_relative(loop, &waiter->timer, CLOCK_MONOTONIC, pause_us,
					       TIMER_SLACK_US, on_time, waiter);
	if (r < 0)
		target_waiter_free(waiter);
	else
		*out = waiter;
	return r;
}
