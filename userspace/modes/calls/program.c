#include "modes/calls/program.h"

#include "base/clock.h"
#include "base/hash.h"
#include "modes/calls/system_calls.h"
#include "options/probe_kind.h"
#include "pipeline/kernel_types.h"

#include <sys/mman.h>

/* Each takes a page of the kernel's memory. */
#define USERS_OPEN_SPANS_MAX 4096

bool call_program_has_plans(const struct capture_options *options)
{
	return options->args || options->values.count || options->spans.count ||
	       options->usdt_probes.count || options->system_calls.count;
}

static bool wants_usdt(const struct capture_options *options)
{
	vec_foreach(span, &options->spans)
		if (probe_kind_of(span->start) == PROBE_USDT ||
		    probe_kind_of(span->end) == PROBE_USDT)
			return true;
	return options->usdt_probes.count;
}

static void set_constants(struct calls_bpf__rodata *constants, const struct mode_host *host)
{
	const struct capture_options *options = host->options;
	uint64_t slow_ns = options->trigger.slow_ns;

	constants->threshold_ns = MIN(options->threshold_ns, slow_ns ?: UINT64_MAX);
	constants->slow_ns = slow_ns;
	constants->with_stacks = options->stacks;
	constants->with_budget = options->max_overhead > 0;
	constants->with_plans = call_program_has_plans(options);
	constants->with_system_calls = system_calls_are_wanted(options);
	constants->span_count = options->spans.count;
	constants->command_pid = host->target->command_path ? host->target->pids[0].pid : 0;
	constants->value_seed = hash_u64(clock_now() ^ (uintptr_t)host);
}

static void size_maps(struct calls_bpf *bpf, const struct mode_host *host, bool with_arguments)
{
	uint32_t most_spans =
		host->target->restrict_to ? USERS_OPEN_SPANS_MAX : CALL_OPEN_SPANS_MAX;

	if (host->options->max_overhead)
		bpf_map__set_max_entries(bpf->maps.charges, CALL_CHARGES);
	if (with_arguments)
		bpf_map__set_max_entries(bpf->maps.frame_arguments, CALL_FRAMES);
	if (host->options->spans.count) {
		bpf_map__set_max_entries(bpf->maps.spans, most_spans);
		bpf_map__set_max_entries(bpf->maps.span_values, most_spans);
	}
	if (!call_program_has_plans(host->options))
		return;
	bpf_map__set_max_entries(bpf->maps.plans, CALL_PLANS_MAX);
	bpf_map__set_max_entries(bpf->maps.specs, CALL_SPECS_MAX);
	bpf_map__set_max_entries(bpf->maps.listed, CALL_LISTS * CALL_LISTED_MAX);
	bpf_map__set_max_entries(bpf->maps.blocks, CALL_BLOCKS);
}

/* The verifier takes a while over each. */
static void leave_out_programs(struct calls_bpf *bpf, const struct capture_options *options)
{
	struct bpf_program *system[] = { bpf->progs.calls_system_enter,
					 bpf->progs.calls_system_exit };

	for (size_t i = 0; i < ARRAY_SIZE(system); i++) {
		bpf_program__set_autoload(system[i], system_calls_are_wanted(options));
		bpf_program__set_autoattach(system[i], false);
	}
	if (wants_usdt(options))
		return;
	bpf_program__set_autoload(bpf->progs.calls_instant_multi, false);
	bpf_program__set_autoload(bpf->progs.calls_instant_event, false);
}

/* NULL, with errno set, on failure. */
static void *map_array(struct call_program *program, const struct bpf_map *map)
{
	size_t size = (size_t)bpf_map__max_entries(map) * bpf_map__value_size(map);
	void *items = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);

	if (items == MAP_FAILED)
		return NULL;
	vec_push(&program->arrays, (struct mapped_array){ items, size });
	return items;
}

static bool map_arrays(struct call_program *program, bool with_arguments, bool with_plans)
{
	struct calls_bpf *bpf = program->bpf;

	program->globals = map_array(program, bpf->maps.bss);
	program->frames.frames = map_array(program, bpf->maps.frames);
	program->tally_keys = map_array(program, bpf->maps.tally_keys);
	program->tallies = map_array(program, bpf->maps.tallies);
	program->charges = map_array(program, bpf->maps.charges);
	if (with_arguments)
		program->frames.arguments = map_array(program, bpf->maps.frame_arguments);
	if (with_plans)
		program->frames.blocks = map_array(program, bpf->maps.blocks);
	return program->globals && program->frames.frames && program->tally_keys &&
	       program->tallies && program->charges &&
	       (!with_arguments || program->frames.arguments) &&
	       (!with_plans || program->frames.blocks);
}

int call_program_load(struct call_program *program, const struct mode_host *host, bool has_presets,
		      struct error *error)
{
	bool with_arguments = host->options->args || has_presets;
	struct calls_bpf *bpf = program->bpf = calls_bpf__open_opts(kernel_types_options());
	int r;

	if (!bpf)
		return error_set(error, errno, "cannot open the BPF program of trace mode: %m");
	set_constants(bpf->rodata, host);
	size_maps(bpf, host, with_arguments);
	r = prober_new(bpf->obj, &program->prober, error);
	if (r < 0)
		return r;
	leave_out_programs(bpf, host->options);
	r = pipeline_load(host->pipeline, bpf->obj, "trace mode", error);
	if (r < 0)
		return r;
	if (calls_bpf__attach(bpf) < 0)
		return error_set(error, errno, "cannot follow the ends of threads: %m");
	if (!map_arrays(program, with_arguments, call_program_has_plans(host->options)))
		return error_set(error, errno, "cannot map the tables of trace mode: %m");
	return 0;
}

void call_program_clear(struct call_program *program)
{
	prober_free(program->prober);
	vec_foreach(array, &program->arrays)
		munmap(array->items, array->size);
	vec_free(&program->arrays);
	calls_bpf__destroy(program->bpf);
}
