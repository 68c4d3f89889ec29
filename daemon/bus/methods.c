#include "daemon/bus/methods.h"

#include "base/text.h"
#include "daemon/bus/admission.h"
#include "daemon/bus/server.h"
#include "daemon/captures/access.h"
#include "daemon/captures/housekeeping.h"
#include "daemon/log.h"

typedef VEC(int) fd_list;

/* Returns 1, as do the methods that answer later: it tells sd-bus that the call is dealt with. */
static int reply_error(sd_bus_message *call, int code, const char *why)
{
	AUTO_FREE char *text = bus_text(why);
	const char *name = SD_BUS_ERROR_FAILED;

	if (code == -EINVAL)
		name = SD_BUS_ERROR_INVALID_ARGS;
	else if (code == -EACCES || code == -EPERM)
		name = SD_BUS_ERROR_ACCESS_DENIED;
	else if (code == -EDQUOT)
		name = SD_BUS_ERROR_LIMITS_EXCEEDED;
	sd_bus_reply_method_errorf(call, name, "%s", text);
	return 1;
}

static int append_job(sd_bus_message *reply, struct capture_job *job)
{
	CLEANUP(capture_info_clear) struct capture_info info;

	job_describe(job, &info);
	return capture_info_append(reply, &info);
}

static int reply_job(sd_bus_message *call, struct capture_job *job)
{
	AUTO_MESSAGE sd_bus_message *reply = NULL;
	int r = sd_bus_message_new_method_return(call, &reply);

	if (r >= 0)
		r = append_job(reply, job);
	if (r >= 0)
		r = sd_bus_send(NULL, reply, NULL);
	return r < 0 ? r : 1;
}

/* The client may have gone by now, which is its own affair. */
static void answer_call(void *context, struct capture_job *job, int result, const char *why)
{
	AUTO_MESSAGE sd_bus_message *call = context;

	if (result < 0)
		reply_error(call, result, why);
	else
		reply_job(call, job);
}

static struct job_waiter answer_later(sd_bus_message *call)
{
	return (struct job_waiter){ answer_call, sd_bus_message_ref(call) };
}

static void answer_start(void *context, struct capture_job *job, int result, const char *why)
{
	const struct peer *peer = &job->owner;

	if (result < 0)
		log_refusal(peer, job->id, why);
	else
		log_line(LOG_INFO, &(struct log_fields){ "start", job->id, peer },
			 "capture %s: started by uid %u (pid %d): %s", job->id,
			 peer->credentials.uid, peer->pid, job->options_shown);
	answer_call(context, job, result, why);
}

static int add_option(setting_list *settings, const char *key, const char *value,
		      struct error *error)
{
	const struct option_spec *spec = option_find(key);
	struct error why;

	if (!spec)
		return error_set(error, EINVAL,
				 "the daemon knows no option '%.80s'; if it is older than the "
				 "client, restart it",
				 key);
	if (settings_add(settings, spec, spec->value || *value ? value : NULL, &why) < 0)
		return error_set(error, EINVAL, "--%s '%.80s': %s", key, value, why.text);
	return 0;
}

static int read_settings(sd_bus_message *call, setting_list *settings, struct error *error)
{
	int r = sd_bus_message_enter_container(call, 'a', "(ss)");
	const char *key, *value;

	while (r >= 0 && (r = sd_bus_message_read(call, "(ss)", &key, &value)) > 0)
		r = add_option(settings, key, value, error);
	return r < 0 ? r : sd_bus_message_exit_container(call);
}

/* They stay the message's. */
static int read_fds(sd_bus_message *call, fd_list *fds, size_t most)
{
	int r = sd_bus_message_enter_container(call, 'a', "h"), fd;

	while (r >= 0 && (r = sd_bus_message_read(call, "h", &fd)) > 0) {
		if (fds->count == most)
			return -EINVAL;
		vec_push(fds, fd);
	}
	return r < 0 ? r : sd_bus_message_exit_container(call);
}

static int method_start(sd_bus_message *call, void *userdata, UNUSED sd_bus_error *bus_error)
{
	const struct caller *caller = userdata;
	CLEANUP(settings_clear) setting_list settings = { 0 };
	AUTO_VEC fd_list targets = { 0 };
	AUTO_VEC fd_list folders = { 0 };
	struct start_request request = { .peer = &caller->peer, .settings = &settings };
	struct error error = { "the request is malformed; see the interface in tracectld(8)" };
	int r = sd_bus_message_read(call, "s", &request.name);

	if (r >= 0)
		r = read_settings(call, &settings, &error);
	if (r >= 0)
		r = read_fds(call, &targets, OPTION_MAX_PIDS);
	if (r >= 0)
		r = read_fds(call, &folders, 1);
	if (r >= 0) {
		request.targets = targets.items;
		request.target_count = targets.count;
		request.folder = folders.count ? folders.items[0] : -1;
		r = admission_start(caller->context, &request,
				    (struct job_waiter){ answer_start, call }, &error);
	}
	if (r < 0) {
		log_refusal(&caller->peer, NULL, error.text);
		return reply_error(call, r, error.text);
	}
	sd_bus_message_ref(call);
	return 1;
}

static bool is_somebody_elses(const struct manager *manager, const char *name)
{
	vec_foreach(job, &manager->jobs)
		if (streq((*job)->name, name) || streq((*job)->id, name))
			return true;
	return false;
}

/* The capture that the call's first argument names. To a user, those of others do not exist. */
static int read_job(sd_bus_message *call, const struct caller *caller, struct capture_job **job,
		    sd_bus_error *bus_error)
{
	AUTO_FREE char *text = NULL;
	struct error error;
	const char *name;
	int r = sd_bus_message_read(call, "s", &name);

	if (r < 0 || manager_find(caller->context, &caller->peer, name, job, &error) == 0)
		return r;
	if (!caller->peer.privileged && is_somebody_elses(caller->context, name))
		log_refusal(&caller->peer, name, "asked for another user's capture");
	text = bus_text(error.text);
	sd_bus_error_set(bus_error, BUS_ERROR_NO_CAPTURE, text);
	return -ENOENT;
}

static int method_status(sd_bus_message *call, void *userdata, sd_bus_error *bus_error)
{
	struct capture_job *job = NULL;
	int r = read_job(call, userdata, &job, bus_error);

	return r < 0 ? r : reply_job(call, job);
}

static int method_list(sd_bus_message *call, void *userdata, UNUSED sd_bus_error *bus_error)
{
	const struct caller *caller = userdata;
	const struct manager *manager = caller->context;
	AUTO_MESSAGE sd_bus_message *reply = NULL;
	int r = sd_bus_message_new_method_return(call, &reply);

	if (r >= 0)
		r = sd_bus_message_open_container(reply, 'a', "a{sv}");
	vec_foreach(job, &manager->jobs)
		if (r >= 0 && access_may_see(&caller->peer, &(*job)->owner))
			r = append_job(reply, *job);
	if (r >= 0)
		r = sd_bus_message_close_container(reply);
	return r < 0 ? r : sd_bus_send(NULL, reply, NULL);
}

static int method_stop(sd_bus_message *call, void *userdata, sd_bus_error *bus_error)
{
	struct capture_job *job = NULL;
	int r = read_job(call, userdata, &job, bus_error);

	if (r < 0)
		return r;
	job_stop(job, answer_later(call));
	return 1;
}

static int act(sd_bus_message *call, const struct caller *caller, enum capture_action action,
	       sd_bus_error *bus_error)
{
	struct capture_job *job = NULL;
	const char *file = NULL;
	struct error error;
	int r = read_job(call, caller, &job, bus_error), folder = -1;

	if (r >= 0 && action == CAPTURE_SNAPSHOT)
		r = sd_bus_message_read(call, "hs", &folder, &file);
	if (r < 0)
		return r;
	if (file && admission_check_file_name(file, &error) < 0)
		return reply_error(call, -EINVAL, error.text);
	job_act(job, action, folder, file, answer_later(call));
	return 1;
}

static int method_flush(sd_bus_message *call, void *userdata, sd_bus_error *bus_error)
{
	return act(call, userdata, CAPTURE_FLUSH, bus_error);
}

static int method_snapshot(sd_bus_message *call, void *userdata, sd_bus_error *bus_error)
{
	return act(call, userdata, CAPTURE_SNAPSHOT, bus_error);
}

static int method_pause(sd_bus_message *call, void *userdata, sd_bus_error *bus_error)
{
	return act(call, userdata, CAPTURE_PAUSE, bus_error);
}

static int method_resume(sd_bus_message *call, void *userdata, sd_bus_error *bus_error)
{
	return act(call, userdata, CAPTURE_RESUME, bus_error);
}

static int method_metrics(sd_bus_message *call, void *userdata, UNUSED sd_bus_error *bus_error)
{
	const struct caller *caller = userdata;
	const struct manager *manager = caller->context;
	AUTO_FREE char *text = housekeeping_metrics(manager->housekeeping, &caller->peer);

	return sd_bus_reply_method_return(call, "s", text);
}

static int get_version(UNUSED sd_bus *bus, UNUSED const char *path, UNUSED const char *interface,
		       UNUSED const char *property, sd_bus_message *reply, UNUSED void *userdata,
		       UNUSED sd_bus_error *bus_error)
{
	return sd_bus_message_append(reply, "s", TRACECTL_VERSION);
}

/* sd-bus is told to let everybody in, since the methods judge for themselves. */
#define METHOD(name, arguments, result, handler)                                            \
	SD_BUS_METHOD_WITH_ARGS(name, SD_BUS_ARGS arguments, SD_BUS_RESULT result, handler, \
				SD_BUS_VTABLE_UNPRIVILEGED)

const sd_bus_vtable daemon_vtable[] = {
	SD_BUS_VTABLE_START(0),
	SD_BUS_PROPERTY("Version", "s", get_version, 0, SD_BUS_VTABLE_PROPERTY_CONST),
	METHOD("Start", ("s", name, "a(ss)", options, "ah", target, "ah", folder),
	       ("a{sv}", capture), method_start),
	METHOD("Stop", ("s", name), ("a{sv}", capture), method_stop),
	METHOD("Status", ("s", name), ("a{sv}", capture), method_status),
	METHOD("Flush", ("s", name), ("a{sv}", capture), method_flush),
	METHOD("Pause", ("s", name), ("a{sv}", capture), method_pause),
	METHOD("Resume", ("s", name), ("a{sv}", capture), method_resume),
	METHOD("Snapshot", ("s", name, "h", folder, "s", file), ("a{sv}", capture),
	       method_snapshot),
	SD_BUS_METHOD_WITH_ARGS("List", SD_BUS_NO_ARGS, SD_BUS_RESULT("aa{sv}", captures),
				method_list, SD_BUS_VTABLE_UNPRIVILEGED),
	SD_BUS_METHOD_WITH_ARGS("Metrics", SD_BUS_NO_ARGS, SD_BUS_RESULT("s", text), method_metrics,
				SD_BUS_VTABLE_UNPRIVILEGED),
	SD_BUS_VTABLE_END,
};
