#include "modes/calls/value_plan.h"

#include "base/alloc.h"
#include "modes/calls/value_roots.h"
#include "options/probe_kind.h"

#include <fnmatch.h>

_Static_assert(OPTION_MAX_SPANS == CALL_SPANS_MAX, "each has a bit in a plan");
_Static_assert(EXPRESSION_MAX_LENGTH == CALL_VALUE_TEXT_MAX, "a cell must hold any text");
_Static_assert(OPTION_MAX_VALUES + SYSTEM_CALL_PATHS < CALL_LISTS, "each name has a list");

struct planner {
	const struct capture_options *options;
	const struct plan_subject *subject;
	struct value_plan *plan;
	size_t text_bytes;
};

void plan_findings_merge(struct plan_findings *all, struct plan_findings *more)
{
	for (size_t i = 0; i < OPTION_MAX_VALUES; i++) {
		all->values[i].fits += more->values[i].fits;
		all->values[i].misfits += more->values[i].misfits;
		if (!all->values[i].first_misfit)
			all->values[i].first_misfit = TAKE(more->values[i].first_misfit);
	}
	all->starts |= more->starts;
	all->ends |= more->ends;
	all->keyed_starts |= more->keyed_starts;
	all->keyed_ends |= more->keyed_ends;
	plan_findings_clear(more);
}

void plan_findings_clear(struct plan_findings *findings)
{
	for (size_t i = 0; i < OPTION_MAX_VALUES; i++)
		free(findings->values[i].first_misfit);
	*findings = (struct plan_findings){ 0 };
}

bool plan_subject_matches(const struct plan_subject *subject, const char *text)
{
	static const enum traced_kind kinds[] = { [PROBE_FUNCTION] = TRACED_FUNCTION,
						  [PROBE_USDT] = TRACED_INSTANT,
						  [PROBE_SYSCALL] = TRACED_SYSTEM_CALL };
	CLEANUP(pattern_clear) struct pattern pattern = pattern_parse(text);

	if (kinds[probe_kind_of(text)] != subject->kind)
		return false;
	if (subject->kind == TRACED_SYSTEM_CALL)
		return fnmatch(text, subject->name->symbol, 0) == 0;
	return (!pattern.object || pattern_matches_object(&pattern, subject->path)) &&
	       pattern_match(&pattern, subject->name);
}

/* After @, a probe also goes by its name less its prefix or provider, and by its spans' names. */
static bool is_meant(const struct capture_options *options, const struct plan_subject *subject,
		     const char *glob)
{
	if (!glob || plan_subject_matches(subject, glob))
		return true;
	if (subject->kind != TRACED_FUNCTION) {
		AUTO_FREE char *whole =
			xasprintf("%s%s%s", subject->usdt ? USDT_PREFIX : SYSCALL_PREFIX,
				  subject->usdt && !strchr(glob, ':') ? "*:" : "", glob);

		if (plan_subject_matches(subject, whole))
			return true;
	}
	vec_foreach(span, &options->spans)
		if (streq(span->name, glob) && (plan_subject_matches(subject, span->start) ||
						plan_subject_matches(subject, span->end)))
			return true;
	return false;
}

bool value_plan_wants_signature(const struct capture_options *options,
				const struct plan_subject *subject)
{
	vec_foreach(option, &options->values)
		if (is_meant(options, subject, option->glob))
			return true;
	return options->args;
}

static bool reads_result(const struct value_option *option)
{
	return expression_is_of_result(&option->value) || expression_is_of_result(&option->length);
}

bool values_need_results(const struct capture_options *options)
{
	vec_foreach(option, &options->values)
		if (reads_result(option))
			return true;
	return false;
}

static bool path_holds_at(const struct value_path *path, const struct entry_site *site)
{
	return !(path_registers(path) & site->written) && !(path->load_count && site->has_stored);
}

static bool recipe_holds_at(const struct value_recipe *recipe, const struct entry_site *site)
{
	return path_holds_at(&recipe->path, site) && path_holds_at(&recipe->length, site) &&
	       !(recipe->format >= FORMAT_STRING && site->has_stored);
}

bool value_plan_holds_at(const struct value_plan *plan, const struct entry_site *site)
{
	vec_foreach(value, &plan->values)
		if (!recipe_holds_at(&value->recipe, site))
			return false;
	return true;
}

/* A number that is read from memory without a type is read no wider than it is asked for. */
static void convert(struct value_recipe *recipe, unsigned int bits, bool is_signed)
{
	recipe->path = path_part(recipe->path, 0, MIN(bits, recipe->path.bits),
				 bits <= recipe->path.bits ? is_signed : recipe->path.is_signed);
	recipe->format = is_signed ? FORMAT_SIGNED : FORMAT_UNSIGNED;
	recipe_clear(recipe);
}

static int compile_length(const struct plan_subject *subject, const struct expression *expression,
			  struct value_recipe *out, struct error *error)
{
	CLEANUP(recipe_clear) struct value_recipe length = { 0 };
	int r = value_root_evaluate(subject, expression, USE_AS_NUMBER, &length, error);

	if (r < 0)
		return r;
	if (length.format > FORMAT_UNSIGNED)
		return error_set(error, ENOENT, "the length is no integer");
	/* An int leaves anything in the upper half of its register. */
	if (length.format == FORMAT_WORD)
		convert(&length, 32, true);
	out->format = FORMAT_COUNTED;
	out->length = length.path;
	out->path.bits = length.path.bits ? out->path.bits : 0;
	return 0;
}

static int compile(const struct plan_subject *subject, const struct value_option *option,
		   struct value_recipe *out, struct error *error)
{
	enum value_use use = option->is_text ? USE_AS_TEXT
			     : option->bits  ? USE_AS_NUMBER
					     : USE_AS_TYPED;
	int r = value_root_evaluate(subject, &option->value, use, out, error);

	if (r < 0)
		return r;
	if (option->bits)
		convert(out, option->bits, option->is_signed);
	if (option->is_text && out->format < FORMAT_STRING) {
		if (out->format == FORMAT_REAL || (out->path.bits && out->path.bits != 64))
			return error_set(error, ENOENT, "str() takes an address, and this is none");
		out->format = FORMAT_STRING;
	}
	return option->length.root ? compile_length(subject, &option->length, out, error) : 0;
}

static struct value_spec spec_for(const struct value_option *option,
				  const struct value_recipe *recipe)
{
	struct value_spec spec = { .path = recipe->path,
				   .length = recipe->length,
				   .at_exit = reads_result(option) };

	if (recipe->format < FORMAT_STRING)
		return spec;
	spec.form = recipe->format == FORMAT_COUNTED ? VALUE_COUNTED : VALUE_STRING;
	spec.max_length = option->max_length ?: EXPRESSION_DEFAULT_LENGTH;
	if (spec.form == VALUE_STRING && recipe->capacity && recipe->capacity <= spec.max_length) {
		spec.form = VALUE_FIXED_STRING;
		spec.max_length = recipe->capacity;
	}
	return spec;
}

static bool has_value(const struct value_plan *plan, const char *name)
{
	vec_foreach(value, &plan->values)
		if (streq(value->name, name))
			return true;
	return false;
}

/* -ENODATA if it is added, but will always be unreadable. */
static int add_value(struct planner *planner, const struct value_option *option, uint8_t list,
		     struct error *error)
{
	const struct plan_subject *subject = planner->subject;
	struct planned_value value = { .is_implicit = !list };
	int r = compile(subject, option, &value.recipe, error);

	if (subject->sites && !recipe_holds_at(&value.recipe, &subject->sites->first_entry))
		value.recipe.path.bits = 0;
	value.spec = spec_for(option, &value.recipe);
	if (r == 0 && planner->plan->values.count == CALL_VALUES_MAX)
		r = error_set(error, E2BIG, "a probe may have %d values", CALL_VALUES_MAX);
	if (r == 0 && planner->text_bytes + value.spec.max_length > CALL_VALUE_TEXTS_MAX)
		r = error_set(
			error, E2BIG,
			"the texts of a probe may have %d bytes together; give shorter lengths",
			CALL_VALUE_TEXTS_MAX);
	if (r < 0) {
		recipe_clear(&value.recipe);
		return r;
	}
	snprintf(value.name, sizeof(value.name), "%s", option->name);
	value.spec.list = list;
	planner->text_bytes += value.spec.max_length;
	vec_push(&planner->plan->values, value);
	if (value.spec.path.bits)
		return 0;
	return error_set(
		error, ENODATA,
		"it cannot be read there: it is optimised out, in a floating-point register, "
		"a struct that is returned, or more than %d pointers away",
		VALUE_MAX_LOADS);
}

static uint8_t list_of(const struct capture_options *options, const char *name)
{
	size_t first = 0;

	while (!streq(options->values.items[first].name, name))
		first++;
	return first + 1;
}

static void note_fit(struct value_findings *findings, const struct plan_subject *subject,
		     int result, const struct error *why)
{
	findings->fits += result == 0;
	findings->misfits += result != 0;
	if (result == 0 || findings->first_misfit)
		return;
	spellings_work_out(subject->name);
	findings->first_misfit =
		xasprintf("%.100s: %s", subject->name->plain ?: subject->name->symbol, why->text);
}

/* Of two that have one name, the later holds where it fits. */
static void add_options(struct planner *planner, struct plan_findings *findings)
{
	const struct capture_options *options = planner->options;
	__typeof__(planner->plan->values) *values = &planner->plan->values;

	for (size_t i = options->values.count; i-- > 0;) {
		const struct value_option *option = &options->values.items[i];
		struct error why;

		if (!is_meant(options, planner->subject, option->glob))
			continue;
		note_fit(&findings->values[i], planner->subject,
			 has_value(planner->plan, option->name)
				 ? 0
				 : add_value(planner, option, list_of(options, option->name), &why),
			 &why);
	}
	for (size_t low = 0, high = values->count; low + 1 < high; low++, high--) {
		struct planned_value first = values->items[low];

		values->items[low] = values->items[high - 1];
		values->items[high - 1] = first;
	}
}

/* What cannot be shown, such as a struct, is there all the same, as unreadable. */
static void add_implicit(struct planner *planner, const char *name, struct expression value,
			 bool is_text, uint8_t list)
{
	struct value_option option = { .name = (char *)name, .value = value, .is_text = is_text };
	struct planned_value unreadable = { .is_implicit = true };
	size_t count = planner->plan->values.count;
	struct error why;

	if (has_value(planner->plan, name) || count == CALL_VALUES_MAX)
		return;
	add_value(planner, &option, list, &why);
	if (planner->plan->values.count > count)
		return;
	snprintf(unreadable.name, sizeof(unreadable.name), "%s", name);
	vec_push(&planner->plan->values, unreadable);
}

/* `name` may be "". */
static void add_argument(struct planner *planner, size_t number, const char *name, bool is_text,
			 uint8_t list)
{
	AUTO_FREE char *root = xasprintf("arg%zu", number);

	add_implicit(planner, *name && !streq(name, "result") ? name : root,
		     (struct expression){ .root = root }, is_text, list);
}

static void add_results(struct planner *planner, const result_list *results)
{
	for (size_t i = 0; i < results->count; i++) {
		struct expression_step step = { .kind = STEP_NUMBER, .number = i };
		struct expression value = { "result",
					    { .items = &step, .count = results->count > 1 } };
		const char *own = results->items[i].name;
		AUTO_FREE char *name =
			*own ? xasprintf("result.%s", own) : xasprintf("result.%zu", i);

		add_implicit(planner, results->count > 1 ? name : "result", value, false, 0);
	}
}

static void add_implicit_values(struct planner *planner)
{
	static const char *const path_names[SYSTEM_CALL_PATHS] = { "path", "new_path" };
	const struct plan_subject *subject = planner->subject;
	const struct signature *signature = planner->options->args ? subject->signature : NULL;
	unsigned int paths =
		subject->kind == TRACED_SYSTEM_CALL
			? system_call_paths(subject->name->symbol + strlen(SYSCALL_PREFIX))
			: 0;

	for (size_t i = 0; paths && i < SYSTEM_CALL_PATHS; i++, paths &= paths - 1)
		add_argument(planner, __builtin_ctz(paths), path_names[i], true,
			     OPTION_MAX_VALUES + 1 + i);
	for (size_t i = 0;
	     subject->usdt && !planner->plan->is_silent && i < subject->usdt->arguments.count; i++)
		add_argument(planner, i, "", false, 0);
	for (size_t i = 0; signature && i < signature->parameters.count; i++)
		add_argument(planner, i, signature->parameters.items[i].name, false, 0);
	if (signature)
		add_results(planner, &signature->results);
	planner->plan->has_parameters = signature;
}

static void find_spans(struct planner *planner)
{
	const struct plan_subject *subject = planner->subject;
	struct value_plan *plan = planner->plan;

	for (size_t i = 0; i < planner->options->spans.count; i++) {
		const struct span_option *span = &planner->options->spans.items[i];

		plan->kernel.starts |= plan_subject_matches(subject, span->start) << i;
		plan->kernel.ends |= plan_subject_matches(subject, span->end) << i;
	}
	plan->is_silent = subject->usdt;
	vec_foreach(pattern, &planner->options->usdt_probes)
		plan->is_silent &= !plan_subject_matches(subject, *pattern);
}

static void lay_out(struct value_plan *plan)
{
	struct call_plan *kernel = &plan->kernel;

	vec_foreach(value, &plan->values) {
		value->spec.cell = kernel->size;
		kernel->size += VALUE_CELL_SIZE(value->spec.max_length);
		kernel->reads_at_exit |= value->spec.at_exit;
		if (value->is_implicit || !streq(value->name, SPAN_KEY_NAME))
			continue;
		kernel->has_key = true;
		kernel->key_cell = value->spec.cell;
		kernel->key_at_exit = value->spec.at_exit;
	}
	kernel->count = plan->values.count;
}

struct value_plan *value_plan_make(const struct capture_options *options,
				   const struct plan_subject *subject,
				   struct plan_findings *findings)
{
	struct value_plan *plan = xcalloc(1, sizeof(*plan));
	struct planner planner = { options, subject, plan, 0 };
	const struct call_plan *kernel = &plan->kernel;

	find_spans(&planner);
	add_options(&planner, findings);
	add_implicit_values(&planner);
	lay_out(plan);
	findings->starts |= kernel->starts;
	findings->ends |= kernel->ends;
	findings->keyed_starts |= kernel->has_key ? kernel->starts : 0;
	findings->keyed_ends |= kernel->has_key ? kernel->ends : 0;
	if (kernel->count || kernel->starts || kernel->ends || plan->has_parameters)
		return plan;
	value_plan_free(plan);
	return NULL;
}

void value_plan_free(struct value_plan *plan)
{
	if (!plan)
		return;
	vec_foreach(value, &plan->values)
		recipe_clear(&value->recipe);
	vec_free(&plan->values);
	free(plan);
}
