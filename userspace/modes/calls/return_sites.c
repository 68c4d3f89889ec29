#include "modes/calls/return_sites.h"

#include "base/clock.h"
#include "binary/code/call_graph.h"

/* Most call sites of a large program never run, so only so many get probes on speculation. */
#define MAX_SITES_AHEAD 64
#define MAX_FUNCTIONS_AHEAD 512 /* that wildcards have probed in one file */
#define MAX_SITES (1 << 16)
/* Each batch of new sites replaces a set of probes, so the batches come further and further apart.
 */
#define PAUSE_STEP_NS (2 * NS_PER_MS)
#define LONGEST_PAUSE_NS NS_PER_SEC
/* A file that has not been read by then is taken to be unreadable. */
#define PATIENCE_NS (60 * NS_PER_SEC)

void return_sites_clear(struct return_sites *sites)
{
	vec_foreach(report, &sites->reports)
		mapped_file_unref(report->file);
	vec_foreach(report, &sites->waiting)
		mapped_file_unref(report->file);
	vec_free(&sites->reports);
	vec_free(&sites->waiting);
	intern_clear(&sites->seen);
}

/* One that reads its return address may take what follows the call for data, or return elsewhere.
 */
static bool needs_return_sites(const struct function_sites *sites)
{
	if (sites->skip || sites->flags & FUNCTION_NEEDS_RETURN_ADDRESS)
		return false;
	vec_foreach(exit, &sites->exits)
		if (exit->kind != EXIT_RETURN)
			return true;
	return false;
}

/* `probed` is the number of functions in its file that have probes. */
static bool is_found_ahead(const struct probed_file *file, const struct chosen_function *chosen,
			   size_t probed)
{
	return !chosen->skip && !chosen->usdt_site &&
	       (chosen->exact || probed <= MAX_FUNCTIONS_AHEAD) &&
	       needs_return_sites(code_sites(file->code, chosen->offset));
}

void return_sites_read_file(const struct probed_file *file)
{
	vec_foreach(chosen, &file->functions)
		if (is_found_ahead(file, chosen, file->functions.count))
			code_call_graph(file->code);
}

/* False if the site is known already, or can have no probe. */
static bool add_site(struct return_sites *sites, const struct probed_file *file, uint64_t offset,
		     uint32_t function)
{
	const uint64_t key[] = { idmap_pair(mapped_file_id(file->file), function), offset };
	struct return_site site = { .offset = offset, .function = function };
	struct traced_file *traced = file->data;
	uint32_t known = intern_count(&sites->seen);

	if (known >= MAX_SITES || intern_add(&sites->seen, key, sizeof(key)) <= known ||
	    !code_is_return_site(file->code, offset, &site.emulated))
		return false;
	vec_push(&traced->return_sites, site);
	return true;
}

/* A call that jumps to a traced function ends with that one's call. */
static bool jumps_out_of_sight(struct function_table *table, const struct traced_function *function)
{
	vec_foreach(exit, &function->sites->exits)
		if (exit->kind != EXIT_RETURN &&
		    !(exit->target && function_probed_at(table, function->file, exit->target)))
			return true;
	return false;
}

void return_sites_find(struct return_sites *sites, const struct probed_file *file)
{
	const struct traced_file *traced = file->data;
	size_t probed = 0;

	for (uint32_t i = 0; i < file->functions.count; i++)
		probed += function_is_probed(function_get(sites->functions, traced->first + i));
	for (uint32_t i = 0; i < file->functions.count; i++) {
		const struct traced_function *function =
			function_get(sites->functions, traced->first + i);
		AUTO_VEC offset_list offsets = { 0 };

		if (!function_is_probed(function) ||
		    !is_found_ahead(file, function->chosen, probed) ||
		    !jumps_out_of_sight(sites->functions, function))
			continue;
		call_graph_return_sites(code_call_graph(file->code), function->chosen->offset,
					MAX_SITES_AHEAD, &offsets);
		vec_foreach(offset, &offsets)
			add_site(sites, file, *offset, function->number);
	}
}

void return_sites_report(struct return_sites *sites, const struct event_return_site *event)
{
	const struct mode_host *host = sites->functions->host;
	const struct traced_function *function = function_get(sites->functions, event->function);
	const struct process *process =
		pipeline_process(host->pipeline, event->header.tid, event->header.time_ns);
	const struct address_space *space =
		process ? pipeline_space(host->pipeline, process) : NULL;
	const struct mapping *mapping = space ? address_space_find(space, event->address) : NULL;
	LOCK_SCOPE(&sites->lock);

	if (!function || !probed_file_has_code(function->file) || !function->sites ||
	    !needs_return_sites(function->sites) || !mapping || mapping->kind != MAPPING_FILE ||
	    sites->reports.count >= MAX_SITES)
		return;
	vec_push(&sites->reports,
		 (struct return_site_report){ mapped_file_ref(mapping->file),
					      event->address - mapping->start + mapping->offset,
					      clock_now(), function->number });
	mode_wake(host);
}

static return_site_reports take_reports(struct return_sites *sites)
{
	LOCK_SCOPE(&sites->lock);
	return_site_reports taken = sites->waiting;

	vec_foreach(report, &sites->reports)
		vec_push(&taken, *report);
	sites->reports.count = 0;
	sites->waiting = (return_site_reports){ 0 };
	return taken;
}

bool return_sites_learn(struct return_sites *sites)
{
	AUTO_VEC return_site_reports reports = { 0 };
	bool any = false;

	if (clock_now() < sites->next_ns)
		return false;
	reports = take_reports(sites);
	vec_foreach(report, &reports) {
		const struct probed_file *file =
			probe_tracker_want_file(sites->functions->tracker, report->file);

		if (!file && clock_now() < report->time_ns + PATIENCE_NS) {
			vec_push(&sites->waiting, *report);
			continue;
		}
		if (file && add_site(sites, file, report->offset, report->function))
			any = ((struct traced_file *)file->data)->has_new_return_sites = true;
		mapped_file_unref(report->file);
	}
	if (any) {
		sites->next_ns = clock_now() + sites->pause_ns;
		sites->pause_ns = MIN(sites->pause_ns + PAUSE_STEP_NS, LONGEST_PAUSE_NS);
	}
	return any;
}
