#include "daemon/captures/job.h"

#include "base/alloc.h"
#include "base/text.h"
#include "daemon/log.h"

#define log_job(job, priority, event, format, ...)                                                \
	log_line(priority, &(struct log_fields){ event, (job)->id, NULL }, "capture %s: " format, \
		 (job)->id, __VA_ARGS__)

#define TEXTS_OF(job)                                                                              \
	{                                                                                          \
		&(job)->name, &(job)->id, &(job)->options_shown, &(job)->output, &(job)->last_file \
	}

static char *abridge(const char *text)
{
	if (strlen(text) <= JOB_MAX_OPTIONS_SHOWN)
		return xstrdup(text);
	return xasprintf("%.*s...", JOB_MAX_OPTIONS_SHOWN, text);
}

int job_new(sd_event *loop, const struct job_hooks *hooks, const struct peer *owner,
	    const setting_list *settings, struct capture_job **out, struct error *error)
{
	struct capture_options options;
	int r = settings_resolve(settings, false, &options, error);
	struct capture_job *job;

	if (r < 0)
		return r;
	job = xmalloc(sizeof(*job));
	*job = (struct capture_job){ .owner = *owner,
				     .options = options,
				     .options_text = settings_text(settings),
				     .loop = loop,
				     .hooks = hooks,
				     .handles = HANDLES_EMPTY,
				     .status.state = CAPTURE_PRE_INIT };
	job->options_shown = abridge(job->options_text);
	settings_copy(&job->settings, settings);
	*out = job;
	return 0;
}

static void release_capture(struct capture_job *job)
{
	target_waiter_free(TAKE(job->waiter));
	job->source = sd_event_source_disable_unref(job->source);
	if (job->capture)
		capture_free(TAKE(job->capture));
	handles_close(&job->handles);
	if (job->disk && --job->disk->jobs == 0)
		free(job->disk);
	job->disk = NULL;
	free(TAKE(job->options_text));
}

void job_free(struct capture_job *job)
{
	char **texts[] = TEXTS_OF(job);

	release_capture(job);
	settings_clear(&job->settings);
	capture_options_clear(&job->options);
	vec_free(&job->pending);
	vec_foreach(warning, &job->warnings)
		free(*warning);
	vec_free(&job->warnings);
	for (size_t i = 0; !job->packed_texts && i < ARRAY_SIZE(texts); i++)
		free(*texts[i]);
	free(job->packed_texts);
	free(job);
}

void job_set_name(struct capture_job *job, const char *name)
{
	job->name = xstrdup(name);
	job->id = job->owner.privileged ? xstrdup(name)
					: xasprintf("%u/%s", job->owner.credentials.uid, name);
}

static struct job_pending *add_pending(struct capture_job *job, enum job_wait kind,
				       struct job_waiter waiter)
{
	struct job_pending pending = { kind, waiter }, *copy;

	if (!waiter.done)
		return NULL;
	if (job->pending.count == JOB_MAX_WAITERS) {
		waiter.done(waiter.context, job, -EBUSY,
			    "too many requests wait on this capture; try again later");
		return NULL;
	}
	copy = xmemdup(&pending, sizeof(pending));
	vec_push(&job->pending, copy);
	return copy;
}

static void answer(struct capture_job *job, size_t index, int result, const char *why)
{
	AUTO_FREE struct job_pending *pending = job->pending.items[index];

	job->pending.items[index] = job->pending.items[--job->pending.count];
	pending->waiter.done(pending->waiter.context, job, result, why);
}

static void tell_of_end(struct capture_job *job, enum job_wait kind, struct job_waiter waiter)
{
	if (job->status.state == CAPTURE_FAILED)
		waiter.done(waiter.context, job, -EIO, job->status.reason.text);
	else if (kind == JOB_WAIT_ACTION)
		waiter.done(waiter.context, job, -ESRCH, "the capture has ended; start a new one");
	else
		waiter.done(waiter.context, job, 0, NULL);
}

static void pack_texts(struct capture_job *job)
{
	char **texts[] = TEXTS_OF(job), *next;
	size_t size = 0;

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		size += *texts[i] ? strlen(*texts[i]) + 1 : 0;
	next = job->packed_texts = xmalloc(size);
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		AUTO_FREE char *text = *texts[i];

		if (!text)
			continue;
		*texts[i] = next;
		next = stpcpy(next, text) + 1;
	}
}

/* Whatever is remembered pins its page of a heap that running captures have made large. */
static void keep_only_description(struct capture_job *job)
{
	uint32_t modes = job->options.modes;

	vec_free(&job->pending);
	pack_texts(job);
	if (job->configured)
		return;
	settings_clear(&job->settings);
	capture_options_clear(&job->options);
	job->options.modes = modes;
}

static void end(struct capture_job *job)
{
	release_capture(job);
	while (job->pending.count) {
		AUTO_FREE struct job_pending *pending = job->pending.items[--job->pending.count];

		tell_of_end(job, pending->kind, pending->waiter);
	}
	keep_only_description(job);
	job->hooks->ended(job->hooks->context, job);
}

static void fail(struct capture_job *job, const struct error *reason)
{
	job->status.state = CAPTURE_FAILED;
	job->status.reason = *reason;
	log_job(job, LOG_ERR, "state", "failed: %s", reason->text);
	end(job);
}

static void accept_start(struct capture_job *job)
{
	job->accepted = true;
	job->hooks->accepted(job->hooks->context, job);
	for (size_t i = job->pending.count; i--;)
		if (job->pending.items[i]->kind == JOB_WAIT_START)
			answer(job, i, 0, NULL);
}

static void on_live_state(struct capture_job *job, enum capture_state state)
{
	job->status.state = state;
	if (state != CAPTURE_DELAYED && state != CAPTURE_ACTIVE && state != CAPTURE_PAUSED)
		return;
	log_job(job, LOG_INFO, "state", "%s", capture_state_name(state));
	if (!job->accepted)
		accept_start(job);
}

static void on_last_state(struct capture_job *job, enum capture_state state)
{
	capture_get_status(job->capture, &job->status);
	job->status.state = state;
	if (state == CAPTURE_FAILED) {
		fail(job, &job->status.reason);
		return;
	}
	log_job(job, LOG_INFO, "state", "finalized with %lu events, %lu lost",
		job->status.counts.recorded, job->status.counts.lost);
	end(job);
}

void job_keep_warning(struct capture_job *job, const char *text)
{
	string_list *warnings = &job->warnings;

	if (warnings->count == JOB_MAX_WARNINGS) {
		free(warnings->items[0]);
		vec_drop_first(warnings, 1);
	}
	vec_push(warnings, xstrdup(text));
}

static void on_file(struct capture_job *job, const char *name)
{
	free(job->last_file);
	job->last_file = handles_path(&job->handles, name);
	log_job(job, LOG_INFO, "file", "wrote %s", job->last_file);
	job->hooks->file_done(job->hooks->context, job, name);
}

static void on_action_done(struct capture_job *job, const struct capture_message *message)
{
	if (message->result == -EACCES || message->result == -EPERM)
		log_line(LOG_NOTICE, &(struct log_fields){ "refusal", job->id, &job->owner },
			 "capture %s: refused: %s", job->id, message->text.text);
	for (size_t i = 0; i < job->pending.count; i++)
		if (job->pending.items[i] == message->cookie) {
			answer(job, i, message->result, message->text.text);
			return;
		}
}

static int on_messages(UNUSED sd_event_source *source, UNUSED int fd, UNUSED uint32_t events,
		       void *userdata)
{
	struct capture_message message;
	struct capture_job *job = userdata;

	while (capture_next_message(job->capture, &message)) {
		if (message.kind == CAPTURE_WARNING) {
			log_job(job, LOG_WARNING, "warning", "%s", message.text.text);
			job_keep_warning(job, message.text.text);
		} else if (message.kind == CAPTURE_FILE_DONE) {
			on_file(job, message.text.text);
		} else if (message.kind == CAPTURE_ACTION_DONE) {
			on_action_done(job, &message);
		} else if (message.kind == CAPTURE_FILE_READABLE) {
			continue;
		} else if (!capture_state_ended(message.state)) {
			on_live_state(job, message.state);
		} else {
			on_last_state(job, message.state);
			break;
		}
	}
	return 0;
}

void job_limit_disk(struct capture_job *job, const struct capture_job *sibling, int64_t bytes)
{
	job->disk = sibling ? sibling->disk : xcalloc(1, sizeof(*job->disk));
	job->disk->jobs++;
	job->disk->left = bytes;
}

int job_run(struct capture_job *job, struct job_waiter started, struct error *error)
{
	const struct credentials *client = job->owner.privileged ? NULL : &job->owner.credentials;
	int r;

	job->request = (struct capture_request){ .name = job->name,
						 .store = job->hooks->store,
						 .standby = job->hooks->standby,
						 .options_text = job->options_text,
						 .snapshots = &job->snapshots,
						 .client = client,
						 .min_free = &job->hooks->min_free,
						 .disk_left = job->disk ? &job->disk->left : NULL };
	handles_fill_request(&job->handles, &job->options, &job->request);
	job->request.target.restrict_to = client;
	free(job->output);
	job->output = handles_path(&job->handles, job->handles.output_name);
	r = capture_start(&job->request, &job->capture, error);
	if (r < 0)
		return r;
	r = sd_event_add_io(job->loop, &job->source, capture_fd(job->capture), EPOLLIN, on_messages,
			    job);
	if (r < 0)
		return error_set(error, r, "cannot follow the capture: %m");
	add_pending(job, JOB_WAIT_START, started);
	return 0;
}

static void on_look(void *context, int result, struct capture_handles *handles,
		    const struct error *error)
{
	struct capture_job *job = context;
	struct error why = *error;

	if (result == -EAGAIN) {
		if (!job->status.reason.text[0])
			log_job(job, LOG_INFO, "state", "waits for its target: %s", error->text);
		job->status.reason = *error;
		return;
	}
	if (result == 0) {
		job->handles = *handles;
		*handles = HANDLES_EMPTY;
		target_waiter_free(TAKE(job->waiter));
		result = job_run(job, (struct job_waiter){ 0 }, &why);
	}
	if (result < 0)
		fail(job, &why);
}

int job_run_configured(struct capture_job *job, const char *output, uint64_t pause_us,
		       struct error *error)
{
	int r = target_waiter_new(job->loop, &job->settings, output, pause_us, on_look, job,
				  &job->waiter);

	job->configured = true;
	job->output = xstrdup(output);
	job->status.state = CAPTURE_DELAYED;
	return r < 0 ? error_set(error, r, "cannot look for the target: %m") : 0;
}

void job_stop(struct capture_job *job, struct job_waiter ended)
{
	if (!job_is_live(job)) {
		if (ended.done)
			tell_of_end(job, JOB_WAIT_END, ended);
		return;
	}
	job->stopped = true;
	add_pending(job, JOB_WAIT_END, ended);
	if (job->capture) {
		capture_stop(job->capture);
		return;
	}
	job->status = (struct capture_status){ .state = CAPTURE_FINALIZED };
	log_job(job, LOG_INFO, "state", "%s", "finalized before its target came");
	end(job);
}

void job_act(struct capture_job *job, enum capture_action action, int dir, const char *name,
	     struct job_waiter waiter)
{
	struct job_pending *pending;

	if (!job_is_live(job)) {
		tell_of_end(job, JOB_WAIT_ACTION, waiter);
	} else if (!job->capture) {
		waiter.done(waiter.context, job, -EAGAIN,
			    "the capture still waits for its target; try again when it is active");
	} else {
		pending = add_pending(job, JOB_WAIT_ACTION, waiter);
		if (pending)
			capture_act(job->capture, action, dir, name, pending);
	}
}

/* The capture's state may be ahead of its messages, and an end must not show before its file. */
void job_get_status(struct capture_job *job, struct capture_status *status)
{
	*status = job->status;
	if (job->capture)
		capture_get_status(job->capture, status);
	status->state = job->status.state;
}

void job_describe(struct capture_job *job, struct capture_info *info)
{
	*info = (struct capture_info){ .name = job->name,
				       .id = job->id,
				       .options = job->options_shown,
				       .output = job->output,
				       .last_file = job->last_file ?: "",
				       .uid = job->owner.credentials.uid,
				       .modes = job->options.modes,
				       .configured = job->configured };
	job_get_status(job, &info->status);
	vec_foreach(warning, &job->warnings)
		vec_push(&info->warnings, *warning);
}

struct capture_job *jobs_find_own(const job_list *jobs, const struct peer *owner, const char *name)
{
	for (size_t i = jobs->count; i--;) {
		struct capture_job *job = jobs->items[i];

		if (same_owner(&job->owner, owner) && streq(job->name, name))
			return job;
	}
	return NULL;
}
