#include "ctl/views/capture_view.h"

#include "base/units.h"
#include "ctl/terminal/table.h"
#include "ctl/views/summary.h"

#include <pwd.h>

struct json_object *capture_json(const struct capture_info *info)
{
	const struct capture_status *status = &info->status;
	struct json_object *capture = json_object_new_object(), *part;

	json_add_text(capture, "name", info->name);
	json_add_text(capture, "id", info->id);
	json_add_text(capture, "state", capture_state_name(status->state));
	json_add_text(capture, "reason", *status->reason.text ? status->reason.text : NULL);
	part = json_add_array(capture, "modes");
	foreach_mode_in(mode, info->modes)
		json_add_text(part, NULL, mode_name(mode));
	json_add_text(capture, "options", info->options);
	json_add_text(capture, "output", info->output);
	json_add_text(capture, "last_file", *info->last_file ? info->last_file : NULL);
	json_add_number(capture, "uid", info->uid);
	json_add_bool(capture, "configured", info->configured);
	json_add_number(capture, "processes", status->processes);
	json_add_number(capture, "duration_ns", status->active_ns);
	json_add_number(capture, "bytes", status->bytes);
	json_add_number(capture, "gap_count", status->gaps);
	part = json_add_object(capture, "events");
	json_add_number(part, "recorded", status->counts.recorded);
	json_add_number(part, "lost", status->counts.lost);
	json_add_number(part, "filtered", status->counts.filtered);
	json_add_number(part, "overwritten", status->counts.overwritten);
	part = json_add_object(capture, "stacks");
	json_add_number(part, "whole", status->counts.whole_stacks);
	json_add_number(part, "partial", status->counts.partial_stacks);
	part = json_add_array(capture, "warnings");
	vec_foreach(warning, &info->warnings)
		json_add_text(part, NULL, *warning);
	return capture;
}

void capture_print_json(const struct capture_info *info)
{
	AUTO_JSON struct json_object *capture = capture_json(info);

	json_print(capture, stdout);
}

static void state_cell(struct table *table, enum capture_state state)
{
	table_cell(table, "%s", capture_state_name(state));
	if (state == CAPTURE_ACTIVE)
		table_style(table, STYLE_GREEN);
	else if (state == CAPTURE_FAILED)
		table_style(table, STYLE_RED);
	else if (state != CAPTURE_FINALIZED)
		table_style(table, STYLE_YELLOW);
}

static void owner_cell(struct table *table, const struct capture_info *info)
{
	const struct passwd *user = getpwuid(info->uid);

	if (info->configured)
		table_cell(table, "(configuration)");
	else if (user)
		table_cell(table, "%s", user->pw_name);
	else
		table_cell(table, "%u", info->uid);
}

static void detail(struct table *table, const char *label, const char *text)
{
	if (!*text)
		return;
	table_cell(table, "%s", label);
	table_cell(table, "%s", text);
}

void capture_print_details(const struct capture_info *info)
{
	AUTO_TABLE struct table table = { 0 };

	table_column(&table, "", COLUMN_FIXED);
	table_column(&table, "", COLUMN_FIXED);
	detail(&table, "Name", info->name);
	table_cell(&table, "State");
	state_cell(&table, info->status.state);
	detail(&table, "Reason", info->status.reason.text);
	table_cell(&table, "Owner");
	owner_cell(&table, info);
	table_cell(&table, "Modes");
	table_cell(&table, "%s", mode_list(info->modes, ",", ",").text);
	detail(&table, "Options", info->options);
	detail(&table, "Processes", count_text(info->status.processes).text);
	detail(&table, "Recorded", summary_line(&info->status).text);
	detail(&table, "Output", info->output);
	if (info->status.state == CAPTURE_FINALIZED && !*info->last_file)
		detail(&table, "Last file", "none was written");
	else if (strcmp(info->last_file, info->output) != 0)
		detail(&table, "Last file", info->last_file);
	vec_foreach(warning, &info->warnings)
		detail(&table, "Warning", *warning);
	table_print(&table, stdout);
}

void capture_print_table(const capture_list *captures)
{
	AUTO_TABLE struct table table = { 0 };

	table_column(&table, "Name", COLUMN_FIXED);
	table_column(&table, "State", COLUMN_FIXED);
	table_column(&table, "Owner", COLUMN_TEXT);
	table_column(&table, "Modes", COLUMN_FIXED);
	table_number_columns(&table, "Time", "Events", "Lost");
	table_column(&table, "Output", COLUMN_PATH);
	vec_foreach(info, captures) {
		table_cell(&table, "%s", info->name);
		state_cell(&table, info->status.state);
		owner_cell(&table, info);
		table_cell(&table, "%s", mode_list(info->modes, ",", ",").text);
		table_cell(&table, "%s", duration_text(info->status.active_ns).text);
		table_cell(&table, "%s", count_text(info->status.counts.recorded).text);
		table_cell(&table, "%s", count_text(info->status.counts.lost).text);
		table_cell(&table, "%s", info->output);
	}
	table_print(&table, stdout);
}
