#include "modes/calls/file_plans.h"

#include "probes/file_parts.h"

struct planning {
	const struct capture_options *options;
	struct probed_file *file;
	const struct usdt_notes *notes;
	struct file_plans *out;
};

/* False if it is skipped. `name` is for the caller to clear. */
static bool describe(const struct planning *planning, const struct chosen_function *chosen,
		     struct spellings *name, struct plan_subject *out)
{
	*name = (struct spellings){ .symbol = chosen->symbol->name ?: "" };
	*out = (struct plan_subject){ .path = planning->file->path, .name = name };
	if (chosen->skip || (chosen->usdt_site && !planning->notes))
		return false;
	if (chosen->usdt_site) {
		out->kind = TRACED_INSTANT;
		out->usdt = &planning->notes->sites.items[chosen->usdt_site - 1];
		return true;
	}
	out->sites = code_sites(planning->file->code, chosen->offset);
	return !out->sites->skip;
}

static void make_plans(void *context, struct lines *lines)
{
	struct planning *planning = context;
	struct probed_file *file = planning->file;
	CLEANUP(type_index_clear) struct type_index types = { 0 };

	vec_foreach(chosen, &file->functions) {
		CLEANUP(signature_clear) struct signature signature = { 0 };
		CLEANUP(spellings_clear) struct spellings name;
		struct plan_subject subject;
		struct value_plan *plan;

		if (!describe(planning, chosen, &name, &subject))
			continue;
		if (subject.sites && lines &&
		    value_plan_wants_signature(planning->options, &subject) &&
		    signature_find(lines, file->code, &types, chosen->offset, &signature))
			subject.signature = &signature;
		plan = value_plan_make(planning->options, &subject, &planning->out->findings);
		planning->out->plans.items[chosen - file->functions.items] = plan;
		/* The budget must leave them alone, or a span would run on to some later end. */
		chosen->exact |= plan && (plan->kernel.starts || plan->kernel.ends);
	}
}

static bool wants_dwarf(const struct planning *planning)
{
	vec_foreach(chosen, &planning->file->functions) {
		CLEANUP(spellings_clear) struct spellings name;
		struct plan_subject subject;

		if (describe(planning, chosen, &name, &subject) && subject.sites &&
		    value_plan_wants_signature(planning->options, &subject))
			return true;
	}
	return false;
}

void file_plans_make(struct file_plans *out, const struct capture_options *options,
		     struct probed_file *file)
{
	struct planning planning = { .options = options, .file = file, .out = out };

	if (file->functions.count && vec_last(&file->functions).usdt_site)
		planning.notes = file_usdt_notes(file->file, NULL);
	if (!planning.notes && !options->args && !options->values.count && !options->spans.count)
		return;
	vec_extend(&out->plans, file->functions.count);
	if (wants_dwarf(&planning))
		mapped_file_use_parameters(file->file, make_plans, &planning);
	else
		make_plans(&planning, NULL);
}

void file_plans_clear(struct file_plans *plans)
{
	vec_foreach(plan, &plans->plans)
		value_plan_free(*plan);
	vec_free(&plans->plans);
	plan_findings_clear(&plans->findings);
}
