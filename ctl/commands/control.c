/* Acting on a capture while it goes on: flush, pause, resume and snapshot. */
#include "base/text.h"
#include "capture/handles.h"
#include "ctl/command.h"
#include "ctl/output.h"
#include "ctl/terminal/terminal.h"
#include "ctl/views/capture_view.h"

struct control_settings {
	struct client client;
	const char *method, *output;
};

static const struct flag flags[] = {
	{ "output", 'o', FLAG_TEXT, offsetof(struct control_settings, output), "FILE",
	  .help = "The trace to write; a file already there is kept as FILE.old" },
	{ 0 },
};

static const struct flag_table snapshot_flags = { .flags = flags };

static int call_snapshot(struct control_settings *settings, const char *name,
			 sd_bus_message **reply)
{
	CLEANUP(handles_close) struct capture_handles handles = HANDLES_EMPTY;
	AUTO_MESSAGE sd_bus_message *call = NULL;
	struct error error;
	int r;

	if (!settings->output || !*path_base(settings->output))
		return usage_error("snapshot", "name the file to write with -o");
	if (output_check_trace("snapshot", settings->output) != EXIT_SUCCESS)
		return EXIT_USAGE;
	if (client_new_call(&settings->client, "Snapshot", &call) != EXIT_SUCCESS)
		return EXIT_FAILURE;
	if (handles_open_output(&handles, settings->output, &error) < 0)
		return print_error("%s", error.text);
	r = sd_bus_message_append(call, "shs", name, handles.output_dir, handles.output_name);
	return client_send(&settings->client, call, r, reply);
}

static int control(void *parsed, const struct operands *operands)
{
	struct control_settings *settings = parsed;
	CLEANUP(capture_info_clear) struct capture_info info = { 0 };
	AUTO_MESSAGE sd_bus_message *reply = NULL;
	const char *name = operands->words[0];
	int status;

	if (operands->count + operands->rest_count != 1)
		return usage_error(operands->command, "give the name of one capture");
	status = streq(settings->method, "Snapshot")
			 ? call_snapshot(settings, name, &reply)
			 : client_call(&settings->client, settings->method, name, &reply);
	if (status == EXIT_SUCCESS)
		status = client_read_capture(reply, &info);
	if (status == EXIT_SUCCESS && settings->client.json)
		capture_print_json(&info);
	return status;
}

COMMAND(.name = "flush", .group = COMMANDS_RECORDING,
	.summary = "Move a capture's buffers to its file now", .usage = "NAME",
	.description = "Returns once all that the capture has recorded so far is in its file.",
	.flags = FLAGS(CLIENT_FLAGS(0)),
	.examples = EXAMPLES({ "Bring the file up to date", "tracectl flush db" }), .run = control,
	.settings = &(struct control_settings){ .method = "Flush" });

COMMAND(.name = "pause", .group = COMMANDS_RECORDING,
	.summary = "Take a capture's probes out for a while", .usage = "NAME",
	.description =
		"The target runs at full speed until 'tracectl resume'. What was recorded is kept.",
	.flags = FLAGS(CLIENT_FLAGS(0)),
	.examples = EXAMPLES({ "Leave out the nightly backup", "tracectl pause db" }),
	.run = control, .settings = &(struct control_settings){ .method = "Pause" });

COMMAND(.name = "resume", .group = COMMANDS_RECORDING, .summary = "Go on with a paused capture",
	.usage = "NAME", .flags = FLAGS(CLIENT_FLAGS(0)),
	.examples = EXAMPLES({ "Record again", "tracectl resume db" }), .run = control,
	.settings = &(struct control_settings){ .method = "Resume" });

COMMAND(.name = "snapshot", .group = COMMANDS_RECORDING,
	.summary = "Save a capture's newest events, and let it go on", .usage = "NAME -o FILE",
	.description =
		"Writes the buffer queue as a complete trace. The capture goes on with no gap.",
	.flags = FLAGS({ &snapshot_flags, 0 },
		       CLIENT_FLAGS(offsetof(struct control_settings, client))),
	.examples = EXAMPLES({ "Save the last moments of a flight recording",
			       "tracectl snapshot db -o incident.trace" }),
	.run = control, .settings = &(struct control_settings){ .method = "Snapshot" });
