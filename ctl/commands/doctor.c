#include "base/json.h"
#include "capture/doctor_checks.h"
#include "capture/program.h"
#include "ctl/command.h"
#include "ctl/terminal/table.h"

#include <sys/utsname.h>

struct finding {
	const struct doctor_check *check;
	bool ok;
	struct error problem;
};

typedef VEC(struct finding) finding_list;

static void print_json(const finding_list *findings, const char *kernel, bool ready)
{
	AUTO_JSON struct json_object *result = json_object_new_object();
	struct json_object *checks;

	json_add_bool(result, "ready", ready);
	json_add_text(result, "kernel", kernel);
	checks = json_add_array(result, "checks");
	vec_foreach(finding, findings) {
		struct json_object *check = json_add_object(checks, NULL);

		json_add_text(check, "name", finding->check->name);
		json_add_bool(check, "ok", finding->ok);
		json_add_bool(check, "required", finding->check->required);
		json_add_text(check, "gives", finding->check->gives);
		json_add_text(check, "problem", finding->ok ? NULL : finding->problem.text);
		json_add_text(check, "advice", finding->ok ? finding->check->advice : NULL);
	}
	json_print(result, stdout);
}

static void print_text(const finding_list *findings, const char *kernel, bool ready)
{
	AUTO_TABLE struct table table = { 0 };

	for (int i = 0; i < 3; i++)
		table_column(&table, "", COLUMN_FIXED);
	vec_foreach(finding, findings) {
		const struct doctor_check *check = finding->check;

		table_cell(&table, "%s",
			   finding->ok	     ? "ok"
			   : check->required ? "FAILED"
					     : "missing");
		table_style(&table, finding->ok	      ? STYLE_GREEN
				    : check->required ? STYLE_RED
						      : STYLE_YELLOW);
		table_cell(&table, "%s", check->name);
		table_cell(&table, "%s", check->gives);
		if (finding->ok)
			continue;
		table_cell(&table, "%s", "");
		table_cell(&table, "%s", "");
		table_cell(&table, "%s", finding->problem.text);
	}
	table_print(&table, stdout);
	vec_foreach(finding, findings)
		if (finding->ok && finding->check->advice)
			printf("\n%s\n", finding->check->advice);
	printf("\nLinux %s: %s\n", kernel,
	       ready ? "ready to record" : "no capture can start until what FAILED is mended");
}

static int run(void *json, const struct operands *operands)
{
	AUTO_VEC finding_list findings = { 0 };
	const struct doctor_check *checks;
	bool ready = true;
	struct utsname system;
	size_t count;

	if (operands->count + operands->rest_count)
		return usage_error("doctor", "unexpected '%s'", operands->words[0]);
	program_prepare_for_captures();
	checks = doctor_checks(&count);
	for (size_t i = 0; i < count; i++) {
		struct finding finding = { .check = &checks[i] };

		finding.ok = checks[i].run(&finding.problem) >= 0;
		ready &= finding.ok || !checks[i].required;
		vec_push(&findings, finding);
	}
	uname(&system);
	(*(bool *)json ? print_json : print_text)(&findings, system.release, ready);
	return ready ? EXIT_SUCCESS : EXIT_FAILURE;
}

COMMAND(.name = "doctor", .group = COMMANDS_HOST,
	.summary = "Show what this host supports, with remedies", .usage = "[OPTIONS]",
	.description =
		"Tries each thing that captures need, with the rights that it is run with. It "
		"traces nothing, and fails if no capture could start.",
	.flags = FLAGS({ &json_flag, 0 }),
	.examples = EXAMPLES({ "Check a new host", "sudo tracectl doctor" }), .run = run,
	.settings = &(bool){ false });
