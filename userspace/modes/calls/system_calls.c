#include "modes/calls/system_calls.h"

#include "arch/system_calls.h"
#include "base/alloc.h"
#include "base/idmap.h"
#include "options/probe_kind.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fnmatch.h>

struct wanted_calls {
	const char *pattern;
	bool matched;
};

typedef VEC(struct wanted_calls) wanted_list;

static wanted_list list_wanted(const struct capture_options *options)
{
	wanted_list wanted = { 0 };

	vec_foreach(pattern, &options->system_calls)
		vec_push(&wanted, { .pattern = *pattern });
	vec_foreach(span, &options->spans) {
		if (probe_kind_of(span->start) == PROBE_SYSCALL)
			vec_push(&wanted, { .pattern = span->start });
		if (probe_kind_of(span->end) == PROBE_SYSCALL)
			vec_push(&wanted, { .pattern = span->end });
	}
	return wanted;
}

bool system_calls_are_wanted(const struct capture_options *options)
{
	AUTO_VEC wanted_list wanted = list_wanted(options);

	return wanted.count;
}

/* One that is newer than our kernel headers goes by its number. The caller frees it. */
static char *name_of(bool is_compat, unsigned int number)
{
	const char *name = system_call_name(is_compat, number);

	return name ? xasprintf(SYSCALL_PREFIX "%s", name) : xasprintf(SYSCALL_PREFIX "%u", number);
}

static enum match match(const struct capture_options *options, wanted_list *wanted,
			const char *name)
{
	enum match best = MATCH_NONE;

	vec_foreach(exclude, &options->excludes)
		if (probe_kind_of(*exclude) == PROBE_SYSCALL && fnmatch(*exclude, name, 0) == 0)
			return MATCH_NONE;
	vec_foreach(each, wanted) {
		if (fnmatch(each->pattern, name, 0) != 0)
			continue;
		each->matched = true;
		best = MAX(best, streq(each->pattern, name) ? MATCH_EXACT : MATCH_WILDCARD);
	}
	return best;
}

static int explain(const char *pattern, struct error *error)
{
	struct suggestion suggestion = { .typed = pattern + strlen(SYSCALL_PREFIX) };

	for (unsigned int number = 0; number < CALL_SYSTEM_CALLS; number++) {
		const char *name = system_call_name(false, number);

		if (name && fnmatch(suggestion.typed, name, 0) == 0)
			return error_set(error, ENOENT,
					 "--exclude takes away all that '%s' matches", pattern);
		if (name)
			suggestion_consider(&suggestion, name);
	}
	if (suggestion.best)
		return error_set(error, ENOENT,
				 "'%s' matches no system call; did you mean '" SYSCALL_PREFIX
				 "%s'?",
				 pattern, suggestion.best);
	return error_set(
		error, ENOENT,
		"'%s' matches no system call; syscalls(2) lists them, and one that is newer "
		"than tracectl goes by its number",
		pattern);
}

static union call_site add_call(struct function_table *functions, const char *name, bool exact)
{
	struct traced_function *function =
		function_table_add_fileless(functions, TRACED_SYSTEM_CALL, name, exact);

	function->has_system_result =
		fnmatch(SYSCALL_PREFIX "@(exit?(_group)|?(rt_)sigreturn)", name, FNM_EXTMATCH) != 0;
	return (union call_site){ .function = function->number,
				  .flags = function_plan_flags(function) |
					   (functions->host->options->args ? CALL_SITE_ARGUMENTS
									   : 0) };
}

int system_calls_choose(struct system_calls *calls, union call_site sites[2][CALL_SYSTEM_CALLS],
			struct error *error)
{
	const struct capture_options *options = calls->functions->host->options;
	AUTO_VEC wanted_list wanted = list_wanted(options);
	CLEANUP(intern_clear) struct intern names = { 0 };
	CLEANUP(idmap_clear) struct idmap cookies = { 0 }; /* by the id of a name */

	for (unsigned int i = 0; wanted.count && i < 2 * CALL_SYSTEM_CALLS; i++) {
		unsigned int number = i % CALL_SYSTEM_CALLS, is_compat = i / CALL_SYSTEM_CALLS, id;
		AUTO_FREE char *name = name_of(is_compat, number);
		enum match found = system_call_is_of_probes(is_compat, number)
					   ? MATCH_NONE
					   : match(options, &wanted, name);

		if (!found)
			continue;
		id = intern_string(&names, name);
		if (!idmap_get(&cookies, id))
			idmap_set(&cookies, id,
				  add_call(calls->functions, name, found == MATCH_EXACT).cookie);
		sites[is_compat][number].cookie = idmap_get(&cookies, id);
	}
	vec_foreach(each, &wanted)
		if (!each->matched)
			return explain(each->pattern, error);
	return 0;
}

int system_calls_attach(struct system_calls *calls, struct error *error)
{
	for (size_t i = 0; i < ARRAY_SIZE(calls->links) && calls->programs[i]; i++) {
		calls->links[i] = calls->links[i] ?: bpf_program__attach(calls->programs[i]);
		if (!calls->links[i])
			return error_set(error, errno, "cannot follow system calls: %m");
	}
	return 0;
}

void system_calls_detach(struct system_calls *calls)
{
	system_calls_check(calls);
	for (size_t i = ARRAY_SIZE(calls->links); i-- > 0;)
		bpf_link__destroy(TAKE(calls->links[i]));
}

void system_calls_check(struct system_calls *calls)
{
	struct bpf_prog_info info = { 0 };

	if (!calls->links[1] || calls->told_of_misses ||
	    bpf_obj_get_info_by_fd(bpf_program__fd(calls->programs[1]), &info,
				   &(uint32_t){ sizeof(info) }) < 0 ||
	    !info.recursion_misses)
		return;
	calls->told_of_misses = true;
	notify(calls->functions->host->notifier,
	       "some system calls may not be counted: the kernel skips a BPF program while another "
	       "task is preempted in it");
}
