/* The part of the report on what else the driver did: memory, faults, resets and sensors. */
#include "analysis/identity.h"
#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"
#include "ctl/modes/gpu/gpu.h"

#include <inttypes.h>

static bool has_changed(const struct gpu_domain_summary *domain)
{
	return domain->allocated_bytes || domain->released_bytes || domain->change_bytes ||
	       domain->peak_bytes;
}

/* JSON */

static void add_move(const struct gpu_move_summary *move, struct json_object *item)
{
	json_add_text(item, "from", gpu_domain_name(move->from));
	json_add_text(item, "to", gpu_domain_name(move->to));
	json_add_number(item, "count", move->count);
	json_add_number(item, "bytes", move->bytes);
}

static void add_fault(const struct source *source, const struct trace_event *event,
		      struct json_object *item)
{
	const struct trace_gpu *fault = &event->gpu;
	bool has_address = !(fault->flags & TRACE_GPU_FAULT_NO_ADDRESS);

	json_add_number(item, "time_ns", event->time_ns);
	json_add(item, "address", has_address ? json_object_new_uint64(fault->value) : NULL);
	json_add_bool(item, "write", fault->flags & TRACE_GPU_FAULT_WRITE);
	json_add_bool(item, "retry", fault->flags & TRACE_GPU_FAULT_RETRY);
	json_add_number(item, "vmid", fault->vmid);
	json_add_number(item, "pasid", fault->pasid);
	gpu_thread_json(source, event->thread, item);
}

static void add_sensor(const struct gpu_sensor_summary *sensor, struct json_object *item)
{
	json_add_text(item, "name", sensor->name);
	json_add_text(item, "unit", sensor->unit);
	json_add_signed(item, "min", sensor->min);
	json_add_real(item, "mean", sensor->sum / sensor->readings);
	json_add_signed(item, "max", sensor->max);
}

static void add_domains(const struct gpu_domain_summary *domains, struct json_object *list)
{
	for (uint32_t i = 0; i < GPU_DOMAINS; i++) {
		struct json_object *item;

		if (!has_changed(&domains[i]))
			continue;
		item = json_add_object(list, NULL);
		json_add_text(item, "domain", gpu_domain_name(i));
		json_add_number(item, "allocations", domains[i].allocations);
		json_add_number(item, "allocated_bytes", domains[i].allocated_bytes);
		json_add_number(item, "released_bytes", domains[i].released_bytes);
		json_add_signed(item, "change_bytes", domains[i].change_bytes);
		json_add_signed(item, "peak_bytes", domains[i].peak_bytes);
	}
}

static void add_incident(struct source *source, const struct trace_event *event,
			 struct json_object *item)
{
	const struct trace_gpu *gpu = &event->gpu;

	json_add_text(item, "what", gpu_event_name(gpu->what));
	json_add_number(item, "time_ns", event->time_ns);
	gpu_add_known(item, "duration_ns", gpu->duration_ns);
	json_add_text(item, "device", gpu->device);
	json_add_text(item, "ring", *gpu->ring ? gpu->ring : NULL);
	gpu_add_known(item, "context", gpu->context);
	gpu_add_known(item, "seqno", gpu->seqno);
	gpu_caller_json(source, event->thread, gpu->stack, item);
}

static void add_stall(const struct gpu_stall_summary *stall, struct json_object *item)
{
	bool migrates = stall->what == TRACE_GPU_MIGRATION;

	json_add_text(item, "what", gpu_event_name(stall->what));
	json_add_text(item, "from", migrates ? gpu_domain_name(stall->from) : NULL);
	json_add_text(item, "to", migrates ? gpu_domain_name(stall->to) : NULL);
	json_add_bool(item, "others", stall->is_others);
	json_add_number(item, "count", stall->count);
	json_add_number(item, "failed", stall->failed);
	json_add_number(item, "bytes", stall->bytes);
	json_add_number(item, "total_ns", stall->total_ns);
}

void gpu_driver_json(const struct gpu_summary *summary, struct json_object *json)
{
	struct json_object *list;

	list = json_add_array(json, "moves");
	vec_foreach(move, &summary->driver.moves)
		add_move(move, json_add_object(list, NULL));
	json_add_number(json, "fault_count", summary->driver.fault_count);
	list = json_add_array(json, "faults");
	vec_foreach(fault, &summary->driver.faults)
		add_fault(summary->source, fault, json_add_object(list, NULL));
	list = json_add_array(json, "sensors");
	vec_foreach(sensor, &summary->driver.sensors)
		add_sensor(sensor, json_add_object(list, NULL));
	add_domains(summary->driver.domains, json_add_array(json, "memory"));
	json_add_number(json, "hang_count", summary->driver.hang_count);
	json_add_number(json, "reset_count", summary->driver.reset_count);
	list = json_add_array(json, "incidents");
	vec_foreach(incident, &summary->driver.incidents)
		add_incident(summary->source, incident, json_add_object(list, NULL));
	list = json_add_array(json, "kfd");
	vec_foreach(stall, &summary->driver.stalls)
		add_stall(stall, json_add_object(list, NULL));
}

/* Text */

static void print_moves(const struct gpu_summary *summary)
{
	AUTO_TABLE struct table table = { 0 };

	table_number_columns(&table, "Size", "Moves");
	table_column(&table, "From", COLUMN_FIXED);
	table_column(&table, "To", COLUMN_FIXED);
	vec_foreach(move, &summary->driver.moves) {
		table_cell(&table, "%s", size_text(move->bytes).text);
		table_cell(&table, "%s", count_text(move->count).text);
		table_cell(&table, "%s", gpu_domain_name(move->from));
		table_cell(&table, "%s", gpu_domain_name(move->to));
	}
	report_table("Buffers moved", &table);
}

static void print_faults(const struct gpu_summary *summary, uint64_t top)
{
	const struct trace_reader *reader = summary->source->reader;
	size_t shown = MIN(summary->driver.faults.count, top);
	AUTO_TABLE struct table table = { 0 };

	table_number_columns(&table, "At", "Address", "Access", "VMID", "PASID");
	table_column(&table, "Process", COLUMN_TEXT);
	for (const struct trace_event *event = summary->driver.faults.items;
	     shown && event < summary->driver.faults.items + shown; event++) {
		const struct trace_process *process = process_of(reader, event->thread);
		const struct trace_gpu *fault = &event->gpu;

		gpu_time_cell(&table, summary, event->time_ns);
		if (fault->flags & TRACE_GPU_FAULT_NO_ADDRESS) {
			table_cell(&table, "-");
			table_cell(&table, "-");
		} else {
			table_cell(&table, "0x%" PRIx64, fault->value);
			table_cell(&table, "%s%s",
				   fault->flags & TRACE_GPU_FAULT_WRITE ? "write" : "read",
				   fault->flags & TRACE_GPU_FAULT_RETRY ? ", retried" : "");
		}
		table_cell(&table, "%u", fault->vmid);
		table_cell(&table, "%u", fault->pasid);
		if (event->thread)
			table_cell(&table, "%s %u", process->name, process->pid);
		else
			table_cell(&table, "-");
	}
	report_table("Faults", &table);
	if (shown < summary->driver.fault_count)
		printf("... and %s more faults\n",
		       count_text(summary->driver.fault_count - shown).text);
}

static void reading_cell(struct table *table, const struct gpu_sensor_summary *sensor, double value)
{
	if (streq(sensor->unit, "bytes") && value >= 0)
		table_cell(table, "%s", size_text(value).text);
	else if (streq(sensor->unit, "mW"))
		table_cell(table, "%.1f W", value / 1000);
	else
		table_cell(table, "%.0f %s", value, sensor->unit);
}

static void print_sensors(const struct gpu_summary *summary)
{
	AUTO_TABLE struct table table = { 0 };

	table_number_columns(&table, "Min", "Mean", "Max");
	table_column(&table, "Sensor", COLUMN_TEXT);
	vec_foreach(sensor, &summary->driver.sensors) {
		reading_cell(&table, sensor, sensor->min);
		reading_cell(&table, sensor, sensor->sum / sensor->readings);
		reading_cell(&table, sensor, sensor->max);
		table_cell(&table, "%s", sensor->name);
	}
	report_table("Sensors", &table);
}

static void change_cell(struct table *table, int64_t bytes)
{
	table_cell(table, "%c%s", bytes < 0 ? '-' : '+',
		   size_text(bytes < 0 ? -(uint64_t)bytes : (uint64_t)bytes).text);
}

static void print_domains(const struct gpu_domain_summary *domains)
{
	AUTO_TABLE struct table table = { 0 };

	table_number_columns(&table, "Change", "Peak", "Allocated", "Released", "Allocations");
	table_column(&table, "Domain", COLUMN_FIXED);
	for (uint32_t i = 0; i < GPU_DOMAINS; i++) {
		if (!has_changed(&domains[i]))
			continue;
		change_cell(&table, domains[i].change_bytes);
		change_cell(&table, domains[i].peak_bytes);
		table_cell(&table, "%s", size_text(domains[i].allocated_bytes).text);
		table_cell(&table, "%s", size_text(domains[i].released_bytes).text);
		table_cell(&table, "%s", count_text(domains[i].allocations).text);
		table_cell(&table, "%s", gpu_domain_name(i));
	}
	report_table("Memory, since the start", &table);
}

static void print_stalls(const struct gpu_driver_summary *driver)
{
	AUTO_TABLE struct table table = { 0 };

	table_number_columns(&table, "Time", "Count", "Failed", "Size");
	table_column(&table, "What", COLUMN_TEXT);
	vec_foreach(stall, &driver->stalls) {
		const char *whose = stall->is_others ? " [other]" : "";
		bool migrates = stall->what == TRACE_GPU_MIGRATION;

		table_duration(&table, stall->total_ns, stall->total_ns);
		table_cell(&table, "%s", count_text(stall->count).text);
		table_cell(&table, "%s", count_text(stall->failed).text);
		table_cell(&table, "%s", migrates ? size_text(stall->bytes).text : "-");
		if (migrates)
			table_cell(&table, "migrations from %s to %s%s",
				   gpu_domain_name(stall->from), gpu_domain_name(stall->to), whose);
		else
			table_cell(&table, "%s%s",
				   stall->what == TRACE_GPU_EVICTION ? "queue evictions"
								     : "page faults",
				   whose);
	}
	report_table("ROCm's memory", &table);
}

static void print_stack(struct source *source, uint32_t stack)
{
	const id_list *frames = source_stack(source, stack);

	for (size_t i = frames->count; i-- > 0;) {
		const struct trace_frame *frame = trace_frame(source->reader, frames->items[i]);
		AUTO_FREE char *text = gpu_caller_text(
			(struct gpu_caller){ trace_function_name(source->reader, frame->function),
					     frame->file, frame->line });
		AUTO_FREE char *safe = text_escape(text);

		printf("  %s\n", safe);
	}
	if (trace_stack(source->reader, stack)->partial)
		puts("  [partial]");
}

static void print_incidents(const struct gpu_summary *summary, uint64_t top)
{
	const struct gpu_driver_summary *driver = &summary->driver;
	size_t shown = MIN(driver->incidents.count, top);
	AUTO_TABLE struct table table = { 0 };
	uint32_t first_stack = 0;

	table_number_columns(&table, "At", "Took", "Job");
	table_column(&table, "What", COLUMN_FIXED);
	table_column(&table, "Where", COLUMN_TEXT);
	table_column(&table, "Submitted by", COLUMN_SYMBOL);
	for (size_t i = 0; i < shown; i++) {
		const struct trace_event *event = &driver->incidents.items[i];
		const struct trace_gpu *gpu = &event->gpu;
		AUTO_FREE char *job = xasprintf("%" PRIu64 ":%" PRIu64, gpu->context, gpu->seqno);
		AUTO_FREE char *caller =
			gpu_caller_text(gpu_caller(summary->source, event->thread, gpu->stack));

		gpu_time_cell(&table, summary, event->time_ns);
		table_duration(&table, gpu->duration_ns, gpu->duration_ns);
		table_cell(&table, "%s", gpu->context ? job : "-");
		table_cell(&table, "%s", gpu_event_name(gpu->what));
		table_cell(&table, "%s", *gpu->ring ? gpu->ring : gpu->device);
		table_cell(&table, "%s", gpu->context ? caller : "-");
		first_stack = first_stack ?: gpu->stack;
	}
	report_table("Hangs and resets", &table);
	report_omitted(shown, driver->hang_count + driver->reset_count, "hangs and resets");
	if (first_stack) {
		puts("\nThe first job of a target that hung was submitted from");
		print_stack(summary->source, first_stack);
	}
}

void gpu_print_driver(const struct gpu_summary *summary, uint64_t top)
{
	print_incidents(summary, top);
	print_moves(summary);
	print_domains(summary->driver.domains);
	print_stalls(&summary->driver);
	print_faults(summary, top);
	print_sensors(summary);
}
