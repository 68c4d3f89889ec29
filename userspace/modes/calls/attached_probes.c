#include "modes/calls/attached_probes.h"

#include "base/clock.h"

static const char *const programs[ROLE_COUNT] = {
	[ROLE_EXITS] = "calls_site",	 [ROLE_RETURN_SITES] = "calls_site",
	[ROLE_RETURNS] = "calls_return", [ROLE_GUARDS] = "calls_guarded",
	[ROLE_ENTRIES] = "calls_site",	 [ROLE_INSTANTS] = "calls_instant",
};

static void close_sets(struct probe_set **sets)
{
	for (int role = ROLE_COUNT - 1; role >= 0; role--)
		probe_set_close(TAKE(sets[role]));
}

static void note_refusal(void *context, const struct probe *probe)
{
	struct function_table *functions = context;
	union call_site site = { .cookie = probe->cookie };

	function_get(functions, site.function)->unprobeable = true;
	function_refuse(functions, function_get(functions, site.function),
			"the kernel refused one of its probes");
}

/* A guard's function has its entry refused too, and a function can do without a return site. */
static void ignore_refusal(void *context UNUSED, const struct probe *probe UNUSED)
{
}

static struct probe_request request_for(const struct attached_probes *attached,
					enum probe_role role, const probe_list *probes)
{
	struct mapped_file *file = attached->placement->file->file;

	/* A function's probe may be on the nop of a USDT site too. */
	vec_foreach(probe, probes) {
		const struct chosen_function *site =
			chosen_find(&attached->placement->file->functions, probe->offset, true);

		probe->semaphore = site ? site->semaphore : 0;
	}
	return (struct probe_request){
		.program = programs[role],
		.at_return = role == ROLE_RETURNS,
		.session = role == ROLE_GUARDS,
		.pid = placement_pid(attached->placement),
		.file_fd = mapped_file_fd(file),
		.path = mapped_file_path(file),
		.probes = probes->items,
		.count = probes->count,
		.refused = role == ROLE_GUARDS || role == ROLE_RETURN_SITES ? ignore_refusal
									    : note_refusal,
		.context = attached->tools->functions,
	};
}

static int attach_set(struct attached_probes *attached, enum probe_role role,
		      const probe_list *probes, struct probe_set **set, struct error *error)
{
	struct probe_request request = request_for(attached, role, probes);

	return probes->count ? probe_set_attach(attached->tools->prober, &request, set, error) : 0;
}

/* A function with an exit that has no probe would seem never to return from it. */
static void drop_unprobeable(struct function_table *functions, probe_list *entries)
{
	size_t kept = 0;

	vec_foreach(probe, entries) {
		union call_site site = { .cookie = probe->cookie };

		if (!function_get(functions, site.function)->unprobeable)
			entries->items[kept++] = *probe;
	}
	entries->count = kept;
}

int attached_probes_attach(struct attached_probes *attached, struct error *error)
{
	CLEANUP(plan_clear) struct plan plan = { 0 };
	int result = 0;

	plan_make(&plan, attached->tools->functions, attached->placement->file, &attached->terms);
	for (int role = 0; role < ROLE_COUNT && result == 0; role++) {
		if (role == ROLE_ENTRIES)
			drop_unprobeable(attached->tools->functions, &plan.probes[role]);
		result = attach_set(attached, role, &plan.probes[role], &attached->sets[role],
				    error);
	}
	if (result < 0)
		close_sets(attached->sets);
	return result;
}

/* By probes that do nothing: replacing its own would cost the calls that are open their guards. */
void attached_probes_shed(struct attached_probes *attached)
{
	static const enum probe_role roles[] = { ROLE_EXITS, ROLE_RETURN_SITES, ROLE_ENTRIES,
						 ROLE_INSTANTS };
	CLEANUP(plan_clear) struct plan plan = { 0 };

	plan_make(&plan, attached->tools->functions, attached->placement->file, &attached->terms);
	for (size_t i = 0; i < ARRAY_SIZE(roles); i++) {
		struct probe_request request =
			request_for(attached, roles[i], &plan.probes[roles[i]]);
		struct probe_set *set;

		request.program = "calls_empty";
		if (request.count &&
		    probe_set_attach(attached->tools->prober, &request, &set, NULL) == 0)
			probe_set_close(set);
	}
}

/* The call's function, if the call was opened by these probes. */
static const struct traced_function *function_within(const struct attached_probes *attached,
						     const struct open_call *call)
{
	const struct traced_function *function =
		function_get(attached->tools->functions, call->frame.function);
	pid_t pid = placement_pid(attached->placement);

	if ((pid && (pid_t)call->frame.pid != pid) || !function ||
	    function->kind != TRACED_FUNCTION || function->file != attached->placement->file)
		return NULL;
	return function;
}

/* Whether the probe that was to see the call's end has been replaced by one that will not. */
static bool lost_its_exit(const struct attached_probes *attached, const struct open_call *call,
			  enum exit_method method)
{
	bool by_return_probe = call->frame.flags & CALL_SITE_RETURN_PROBE;

	if (call->frame.start_ns >= attached->replaced_ns)
		return false;
	/* A guard sees only the returns of calls that it has granted itself. */
	return method == EXIT_BY_GUARDED_PROBE ||
	       by_return_probe != (method == EXIT_BY_RETURN_PROBE);
}

/* A call that has made its tail call is past all of its own exits. */
static bool may_be_past_its_exits(const struct traced_function *function)
{
	vec_foreach(exit, &function->sites->exits)
		if (exit->kind != EXIT_RETURN)
			return true;
	return function->sites->flags & FUNCTION_EXITS_UNKNOWN;
}

static void mark_calls(struct attached_probes *attached, const open_call_list *calls)
{
	vec_foreach(call, calls) {
		const struct traced_function *function = function_within(attached, call);

		if (!function)
			continue;
		if (!function_is_probed(function) || !attached->sets[ROLE_ENTRIES]) {
			frame_table_lapse(attached->tools->frames, call);
		} else if (lost_its_exit(attached, call, plan_method(function, &attached->terms))) {
			frame_table_stand_by(attached->tools->frames, call);
			if (call->frame.flags & CALL_SITE_RETURN_PROBE &&
			    may_be_past_its_exits(function))
				frame_table_unwatch(attached->tools->frames, call);
		}
	}
}

void attached_probes_close(struct attached_probes *attached)
{
	close_sets(attached->sets);
	probe_set_close(TAKE(attached->standby));
}

static void refresh_standby(struct attached_probes *attached, const open_call_list *calls,
			    bool shrink_only)
{
	AUTO_VEC probe_list probes = { 0 };
	struct probe_set *standby = NULL;

	vec_foreach(call, calls) {
		const struct traced_function *function = function_within(attached, call);
		enum exit_method method;

		if (!function || !function_is_probed(function))
			continue;
		method = plan_method(function, &attached->terms);
		/* An open call may have passed the early exits before they had their probes. */
		if ((method != EXIT_BY_SITES ||
		     plan_exits_early(attached->tools->functions, function)) &&
		    lost_its_exit(attached, call, method))
			plan_standby(&probes, attached->tools->functions, call->frame.function);
	}
	if (shrink_only && probes.count == attached->standby_count)
		return;
	if (attach_set(attached, ROLE_EXITS, &probes, &standby, NULL) < 0)
		return;
	probe_set_close(attached->standby);
	attached->standby = standby;
	attached->standby_count = probes.count;
}

void attached_probes_take_over(struct attached_probes *attached)
{
	AUTO_VEC open_call_list calls = { 0 };

	attached->replaced_ns = clock_now();
	frame_table_list(attached->tools->frames, UINT64_MAX, &calls);
	mark_calls(attached, &calls);
	refresh_standby(attached, &calls, false);
}

static void attach_replacement(struct attached_probes *attached)
{
	struct error error;
	int result;

	memcpy(attached->old_sets, attached->sets, sizeof(attached->sets));
	memset(attached->sets, 0, sizeof(attached->sets));
	attached->terms.generation++;
	result = attached_probes_attach(attached, &error);
	if (result < 0 && result != -ESRCH)
		probe_tracker_lose(attached->placement, &error);
	attached->replaced_ns = clock_now();
	probe_set_close(TAKE(attached->old_sets[ROLE_ENTRIES]));
	probe_set_close(TAKE(attached->old_sets[ROLE_INSTANTS]));
}

/* Old exits stay until the old entries are gone, so that the calls which those open still end. */
void attached_probes_replace_due(const struct probe_tools *tools, const attached_probes_list *all)
{
	AUTO_VEC open_call_list calls = { 0 };
	bool any = false;

	vec_foreach(attached, all) {
		if ((*attached)->due)
			attach_replacement(*attached);
		any |= (*attached)->due;
	}
	if (!any)
		return;
	prober_wait_removed(tools->prober);
	frame_table_list(tools->frames, UINT64_MAX, &calls);
	vec_foreach(attached, all) {
		if (!(*attached)->due)
			continue;
		(*attached)->due = false;
		mark_calls(*attached, &calls);
		refresh_standby(*attached, &calls, false);
		close_sets((*attached)->old_sets);
	}
}

void attached_probes_add_return_sites(const struct probe_tools *tools,
				      const attached_probes_list *all)
{
	vec_foreach(each, all) {
		struct attached_probes *attached = *each;
		const struct probed_file *file = attached->placement->file;
		AUTO_VEC probe_list probes = { 0 };
		struct probe_set *set = NULL;

		if (!((const struct traced_file *)file->data)->has_new_return_sites)
			continue;
		plan_return_sites(&probes, tools->functions, file, &attached->terms);
		if (attach_set(attached, ROLE_RETURN_SITES, &probes, &set, NULL) < 0)
			continue;
		probe_set_close(attached->sets[ROLE_RETURN_SITES]);
		attached->sets[ROLE_RETURN_SITES] = set;
	}
	vec_foreach(file, &tools->functions->files)
		(*file)->has_new_return_sites = false;
}

void attached_probes_tidy(const struct probe_tools *tools, const attached_probes_list *all)
{
	AUTO_VEC open_call_list calls = { 0 };
	bool listed = false;

	vec_foreach(attached, all) {
		if (!(*attached)->standby)
			continue;
		if (!listed)
			frame_table_list(tools->frames, UINT64_MAX, &calls);
		listed = true;
		refresh_standby(*attached, &calls, true);
	}
}
