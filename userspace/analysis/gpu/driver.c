#include "analysis/gpu/driver.h"

#include "analysis/identity.h"
#include "base/alloc.h"
#include "base/text.h"
#include "trace/schema.h"

static bool holds_pages(uint32_t domain)
{
	return domain <= TRACE_GPU_VRAM || domain == TRACE_GPU_PREEMPTIBLE;
}

/* All of those but VRAM are the host's memory, mapped for the GPU or not. */
bool gpu_move_copies(const struct trace_gpu *move)
{
	return holds_pages(move->from_domain) && holds_pages(move->to_domain) &&
	       (move->from_domain == TRACE_GPU_VRAM || move->to_domain == TRACE_GPU_VRAM);
}

static struct gpu_domain_summary *followed(struct gpu_domain_summary *domains, uint32_t domain)
{
	if (domain == TRACE_GPU_SYSTEM || domain == TRACE_GPU_NOWHERE)
		return NULL;
	return &domains[MIN(domain, GPU_DOMAINS - 1)];
}

void gpu_domains_add(struct gpu_domain_summary *domains, const struct trace_gpu *move)
{
	struct gpu_domain_summary *from = followed(domains, move->from_domain);
	struct gpu_domain_summary *to = followed(domains, move->to_domain);
	bool is_move = gpu_move_copies(move) || (from && to);

	if (from) {
		from->change_bytes = (int64_t)(from->change_bytes - move->value);
		from->released_bytes += is_move ? 0 : move->value;
	}
	if (to) {
		to->change_bytes = (int64_t)(to->change_bytes + move->value);
		to->peak_bytes = MAX(to->peak_bytes, to->change_bytes);
		to->allocations += !is_move;
		to->allocated_bytes += is_move ? 0 : move->value;
	}
}

static void add_move(struct gpu_driver_summary *summary, const struct trace_gpu *gpu)
{
	struct gpu_move_summary added = { MIN(gpu->from_domain, GPU_DOMAINS - 1),
					  MIN(gpu->to_domain, GPU_DOMAINS - 1), 1, gpu->value };

	vec_foreach(move, &summary->moves) {
		if (move->from == added.from && move->to == added.to) {
			move->count++;
			move->bytes += added.bytes;
			return;
		}
	}
	vec_push(&summary->moves, added);
}

static void add_reading(struct gpu_driver_summary *summary, const struct trace_reader *reader,
			const struct trace_event *event)
{
	const struct trace_counter *counter = &event->counter;
	const struct trace_process *process = process_of(reader, event->thread);
	const char *own = text_after(counter->name, TRACE_GPU_COUNTER_PREFIX);
	AUTO_FREE char *name = event->thread
				       ? xasprintf("%s of %s %u", own, process->name, process->pid)
				       : xstrdup(own);
	uint32_t number = intern_find(&summary->sensor_names, name, strlen(name));
	struct gpu_sensor_summary *sensor;

	if (!number) {
		if (summary->sensors.count >= GPU_MAX_SENSORS)
			return;
		vec_push(&summary->sensors, { .name = intern_keep(&summary->sensor_names, name),
					      .unit = intern_keep(&summary->texts, counter->unit),
					      .min = INT64_MAX,
					      .max = INT64_MIN });
		number = summary->sensors.count;
	}
	sensor = &summary->sensors.items[number - 1];
	sensor->readings++;
	sensor->sum += counter->value;
	sensor->min = MIN(sensor->min, counter->value);
	sensor->max = MAX(sensor->max, counter->value);
}

static void add_stall(struct gpu_driver_summary *summary, const struct trace_event *event)
{
	const struct trace_gpu *gpu = &event->gpu;
	struct gpu_stall_summary added = { gpu->what, MIN(gpu->from_domain, GPU_DOMAINS - 1),
					   MIN(gpu->to_domain, GPU_DOMAINS - 1),
					   .is_others = !event->thread };
	struct gpu_stall_summary *stall = NULL;

	vec_foreach(each, &summary->stalls)
		if (each->what == added.what && each->from == added.from && each->to == added.to &&
		    each->is_others == added.is_others)
			stall = each;
	if (!stall) {
		vec_push(&summary->stalls, added);
		stall = &vec_last(&summary->stalls);
	}
	stall->count++;
	stall->failed += gpu->error != 0;
	stall->bytes += gpu->what == TRACE_GPU_MIGRATION && !gpu->error ? gpu->value : 0;
	stall->total_ns += gpu->duration_ns;
}

void gpu_driver_summary_add(struct gpu_driver_summary *summary, const struct trace_reader *reader,
			    const struct trace_event *event)
{
	uint32_t what = event->gpu.what;

	if (event->kind == TRACE_COUNTER) {
		add_reading(summary, reader, event);
	} else if (what == TRACE_GPU_MOVE) {
		gpu_domains_add(summary->domains, &event->gpu);
		if (gpu_move_copies(&event->gpu))
			add_move(summary, &event->gpu);
	} else if (what == TRACE_GPU_FAULT) {
		if (summary->fault_count++ < GPU_MAX_FAULTS)
			vec_push(&summary->faults, *event);
	} else if (what == TRACE_GPU_HANG || what == TRACE_GPU_RESET) {
		summary->hang_count += what == TRACE_GPU_HANG;
		summary->reset_count += what == TRACE_GPU_RESET;
		if (summary->incidents.count < GPU_MAX_FAULTS)
			vec_push(&summary->incidents, *event);
	} else {
		add_stall(summary, event);
	}
}

static int compare_moves(const void *left, const void *right)
{
	const struct gpu_move_summary *a = left, *b = right;

	return COMPARE(b->bytes, a->bytes) ?: COMPARE(a->from, b->from) ?: COMPARE(a->to, b->to);
}

void gpu_driver_summary_sort(struct gpu_driver_summary *summary)
{
	vec_sort(&summary->moves, compare_moves);
}

void gpu_driver_summary_clear(struct gpu_driver_summary *summary)
{
	vec_free(&summary->moves);
	vec_free(&summary->stalls);
	vec_free(&summary->faults);
	vec_free(&summary->incidents);
	vec_free(&summary->sensors);
	intern_clear(&summary->sensor_names);
	intern_clear(&summary->texts);
}

const char *gpu_event_name(uint32_t what)
{
	return trace_field_value_name(trace_event_schema(TRACE_GPU)->fields, what);
}

const char *gpu_domain_name(uint32_t domain)
{
	/* TTM's placements, then amdgpu's own. */
	static const char *const names[] = {
		[TRACE_GPU_SYSTEM] = "system",
		[TRACE_GPU_GTT] = "GTT",
		[TRACE_GPU_VRAM] = "VRAM",
		"GDS",
		"GWS",
		"OA",
		"preemptible",
		"doorbell",
	};

	return domain < ARRAY_SIZE(names) ? names[domain] : "other";
}
