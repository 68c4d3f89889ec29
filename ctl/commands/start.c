#include "capture/handles.h"
#include "ctl/capture_flags.h"
#include "ctl/command.h"
#include "ctl/output.h"
#include "ctl/terminal/terminal.h"
#include "ctl/views/capture_view.h"

struct start_settings {
	setting_list capture;
	const char *name;
	struct client client;
};

static const struct flag flags[] = {
	{ "name", 0, FLAG_TEXT, offsetof(struct start_settings, name), "NAME",
	  .help = "What to call the capture", .fallback = "after its target" },
	{ 0 },
};

static const struct flag_table start_flags = { .flags = flags };

static int append_options(sd_bus_message *call, const setting_list *settings)
{
	int r = sd_bus_message_open_container(call, 'a', "(ss)");

	vec_foreach(setting, settings)
		if (r >= 0)
			r = sd_bus_message_append(call, "(ss)", setting->spec->name,
						  setting->value ?: "");
	return r < 0 ? r : sd_bus_message_close_container(call);
}

static int append_handles(sd_bus_message *call, const struct capture_handles *handles)
{
	int r = sd_bus_message_open_container(call, 'a', "h");

	vec_foreach(process, &handles->pids)
		if (r >= 0)
			r = sd_bus_message_append(call, "h", process->pidfd);
	if (r >= 0 && handles->cgroup_fd >= 0)
		r = sd_bus_message_append(call, "h", handles->cgroup_fd);
	if (r >= 0)
		r = sd_bus_message_close_container(call);
	return r < 0 ? r
		     : sd_bus_message_append(call, "ah", handles->output_dir >= 0,
					     handles->output_dir);
}

static int show_started(sd_bus_message *reply, bool json)
{
	CLEANUP(capture_info_clear) struct capture_info info = { 0 };

	if (client_read_capture(reply, &info) != EXIT_SUCCESS)
		return EXIT_FAILURE;
	vec_foreach(warning, &info.warnings)
		print_warning("%s", *warning);
	if (json)
		capture_print_json(&info);
	else
		puts(info.name);
	return EXIT_SUCCESS;
}

static int send_request(struct start_settings *settings, const struct capture_options *options)
{
	CLEANUP(handles_close) struct capture_handles handles = HANDLES_EMPTY;
	AUTO_MESSAGE sd_bus_message *call = NULL;
	AUTO_MESSAGE sd_bus_message *reply = NULL;
	struct error error;
	int r;

	if (client_new_call(&settings->client, "Start", &call) != EXIT_SUCCESS)
		return EXIT_FAILURE;
	if (handles_open_target(&handles, options, NULL, &error) < 0 ||
	    (options->output && handles_open_output(&handles, options->output, &error) < 0))
		return print_error("%s", error.text);
	r = sd_bus_message_append(call, "s", settings->name ?: "");
	if (r >= 0)
		r = append_options(call, &settings->capture);
	if (r >= 0)
		r = append_handles(call, &handles);
	if (client_send(&settings->client, call, r, &reply) != EXIT_SUCCESS)
		return EXIT_FAILURE;
	return show_started(reply, settings->client.json);
}

static int start(void *given, const struct operands *operands)
{
	struct start_settings *settings = given;
	CLEANUP(capture_options_clear) struct capture_options options = { 0 };
	struct error error;

	if (operands->rest)
		return usage_error("start",
				   "the daemon runs no commands, but 'tracectl record' does");
	if (operands->count)
		return usage_error("start", "unexpected '%s'", operands->words[0]);
	if (settings_resolve(&settings->capture, false, &options, &error) < 0 ||
	    (settings->name && capture_name_check(settings->name, &error) < 0))
		return usage_error("start", "%s", error.text);
	return output_check_trace("start", options.output) ?: send_request(settings, &options);
}

COMMAND(.name = "start", .group = COMMANDS_RECORDING, .summary = "Start a capture in the daemon",
	.usage = "[OPTIONS] [--name NAME] TARGET",
	.description =
		"Returns once the capture is active, or delayed, and prints its name. The capture "
		"goes on until it is stopped, its --duration is over or its target ends.",
	.flags = FLAGS(CAPTURE_FLAGS(offsetof(struct start_settings, capture)), { &start_flags, 0 },
		       CLIENT_FLAGS(offsetof(struct start_settings, client))),
	.examples = EXAMPLES(
		{ "Profile a process", "tracectl start --pid 812 --name db" },
		{ "Keep the last moments of a service, and save them if a call is slow",
		  "tracectl start --unit app -f 'handle_*' --flight --trigger slow=200ms" },
		{ "Profile the host all day", "tracectl start --all --rotate 10m --name host" }),
	.run = start, .settings = &(struct start_settings){ .name = NULL });
