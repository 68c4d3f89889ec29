#include "ctl/command.h"
#include "ctl/terminal/terminal.h"
#include "ctl/views/capture_view.h"
#include "ctl/views/summary.h"

struct stop_settings {
	bool all;
	struct client client;
};

static const struct flag flags[] = {
	{ "all", 0, FLAG_SWITCH, offsetof(struct stop_settings, all),
	  .help = "Stop every capture that you can see" },
	{ 0 },
};

static const struct flag_table stop_flags = { .flags = flags };

/* `start` has shown the first warnings, and nobody may have seen the later ones. */
static void print_outcome(const struct capture_info *info)
{
	vec_foreach(warning, &info->warnings)
		print_warning("%s", *warning);
	summary_print(&info->status, info->modes, *info->last_file ? info->last_file : NULL);
}

/* With --json, adds the capture to `results`, or prints it if that is NULL. */
static int stop_one(struct client *client, const char *name, struct json_object *results)
{
	CLEANUP(capture_info_clear) struct capture_info info = { 0 };
	AUTO_MESSAGE sd_bus_message *reply = NULL;

	if (client_call(client, "Stop", name, &reply) != EXIT_SUCCESS ||
	    client_read_capture(reply, &info) != EXIT_SUCCESS)
		return EXIT_FAILURE;
	if (!client->json)
		print_outcome(&info);
	else if (results)
		json_add(results, NULL, capture_json(&info));
	else
		capture_print_json(&info);
	return EXIT_SUCCESS;
}

static int stop_all(struct client *client)
{
	AUTO_JSON struct json_object *results = json_object_new_array();
	CLEANUP(capture_list_clear) capture_list captures = { 0 };
	AUTO_MESSAGE sd_bus_message *reply = NULL;
	int status = client_list(client, &reply, &captures);

	if (status != EXIT_SUCCESS)
		return status;
	vec_foreach(info, &captures)
		if (!capture_state_ended(info->status.state))
			status = stop_one(client, info->id, results) ?: status;
	if (client->json)
		json_print(results, stdout);
	return status;
}

static int run(void *parsed, const struct operands *operands)
{
	struct stop_settings *settings = parsed;

	if (operands->count + operands->rest_count + settings->all != 1)
		return usage_error("stop", "give the name of one capture, or --all");
	return settings->all ? stop_all(&settings->client)
			     : stop_one(&settings->client, operands->words[0], NULL);
}

COMMAND(.name = "stop", .group = COMMANDS_RECORDING, .summary = "End a capture of the daemon",
	.usage = "NAME | --all",
	.description = "Returns once the capture's file is complete, and fails if the capture has.",
	.flags = FLAGS({ &stop_flags, 0 }, CLIENT_FLAGS(offsetof(struct stop_settings, client))),
	.examples = EXAMPLES({ "End one capture", "tracectl stop db" }), .run = run,
	.settings = &(struct stop_settings){ 0 });
