/* Asking the daemon how things stand: list, status and metrics. */
#include "base/alloc.h"
#include "base/text.h"
#include "ctl/command.h"
#include "ctl/terminal/terminal.h"
#include "ctl/views/capture_view.h"

static int show_all(struct client *client)
{
	AUTO_JSON struct json_object *array = json_object_new_array();
	CLEANUP(capture_list_clear) capture_list captures = { 0 };
	AUTO_MESSAGE sd_bus_message *reply = NULL;

	if (client_list(client, &reply, &captures) != EXIT_SUCCESS)
		return EXIT_FAILURE;
	if (client->json) {
		vec_foreach(info, &captures)
			json_add(array, NULL, capture_json(info));
		json_print(array, stdout);
	} else if (captures.count) {
		capture_print_table(&captures);
	} else {
		fputs("No captures. 'tracectl start --pid PID' starts one.\n", stderr);
	}
	return EXIT_SUCCESS;
}

static int show_one(struct client *client, const char *name)
{
	CLEANUP(capture_info_clear) struct capture_info info = { 0 };
	AUTO_MESSAGE sd_bus_message *reply = NULL;

	if (client_call(client, "Status", name, &reply) != EXIT_SUCCESS ||
	    client_read_capture(reply, &info) != EXIT_SUCCESS)
		return EXIT_FAILURE;
	if (client->json)
		capture_print_json(&info);
	else
		capture_print_details(&info);
	return EXIT_SUCCESS;
}

/* Each sample under its series, as the text spells that. */
static void print_metrics_json(const char *text)
{
	AUTO_JSON struct json_object *samples = json_object_new_object();
	AUTO_FREE char *copy = xstrdup(text);

	for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
		char *value = strrchr(line, ' ');

		if (line[0] == '#' || !value)
			continue;
		*value++ = '\0';
		json_add(samples, line, json_object_new_double_s(strtod(value, NULL), value));
	}
	json_print(samples, stdout);
}

static int show_metrics(struct client *client)
{
	AUTO_MESSAGE sd_bus_message *reply = NULL;
	const char *text;

	if (client_call(client, "Metrics", NULL, &reply) != EXIT_SUCCESS)
		return EXIT_FAILURE;
	if (sd_bus_message_read(reply, "s", &text) <= 0)
		return print_error(
			"the daemon sent no metrics; restart it if it is of another version");
	if (client->json)
		print_metrics_json(text);
	else
		fputs(text, stdout);
	return EXIT_SUCCESS;
}

static int run(void *client, const struct operands *operands)
{
	size_t most = streq(operands->command, "status");

	if (operands->count + operands->rest_count > most)
		return usage_error(operands->command, "unexpected '%s'", operands->words[most]);
	if (streq(operands->command, "metrics"))
		return show_metrics(client);
	return operands->count + operands->rest_count ? show_one(client, operands->words[0])
						      : show_all(client);
}

COMMAND(.name = "list", .group = COMMANDS_RECORDING, .summary = "List the daemon's captures",
	.usage = "[OPTIONS]",
	.description = "Lists live captures and the newest of those that have ended. Root sees "
		       "everybody's.",
	.flags = FLAGS(CLIENT_FLAGS(0)),
	.examples = EXAMPLES(
		{ "Name the active captures",
		  "tracectl list --json | jq -r '.[] | select(.state == \"active\").name'" }),
	.run = run, .settings = &(struct client){ 0 });

COMMAND(.name = "status", .group = COMMANDS_RECORDING, .summary = "Show how a capture stands",
	.usage = "[NAME]",
	.description =
		"Shows a capture's state, counts, output and newest warnings. With no name, lists "
		"all captures.",
	.flags = FLAGS(CLIENT_FLAGS(0)),
	.examples = EXAMPLES({ "See whether events were lost", "tracectl status db" }), .run = run,
	.settings = &(struct client){ 0 });

COMMAND(.name = "metrics", .group = COMMANDS_HOST,
	.summary = "Print the daemon's metrics for Prometheus", .usage = "[OPTIONS]",
	.flags = FLAGS(CLIENT_FLAGS(0)),
	.examples = EXAMPLES({ "See what was lost", "tracectl metrics | grep lost" }), .run = run,
	.settings = &(struct client){ 0 });
