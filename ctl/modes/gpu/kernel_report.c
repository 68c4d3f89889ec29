/* The part of the report on ROCm: its kernels, and the time in which none ran. */
#include "base/units.h"
#include "ctl/modes/gpu/gpu.h"

#define IDLE_ROWS 10

/* JSON */

static void add_shares(const struct gpu_idle_shares *shares, uint64_t top, struct json_object *list)
{
	for (size_t i = 0; i < MIN(shares->list.count, top); i++) {
		struct json_object *item = json_add_object(list, NULL);

		json_add_text(item, "name", shares->list.items[i].name);
		json_add_number(item, "idle_ns", shares->list.items[i].idle_ns);
		json_add_number(item, "count", shares->list.items[i].count);
	}
}

static void add_kernels(const struct gpu_kernels *kernels, uint64_t top, bool only_timed,
			struct json_object *list)
{
	for (size_t i = 0; i < MIN(kernels->list.count, top); i++) {
		const struct gpu_kernel *kernel = &kernels->list.items[i];
		struct json_object *item;

		if (only_timed && !kernel->timed)
			break;
		item = json_add_object(list, NULL);
		json_add_text(item, "name", kernel->name);
		json_add_number(item, "launches", kernel->launches);
		json_add_number(item, "timed", kernel->timed);
		json_add(item, "device_ns",
			 kernel->timed ? json_object_new_uint64(kernel->device_ns) : NULL);
		json_add(item, "max_ns",
			 kernel->timed ? json_object_new_uint64(kernel->max_ns) : NULL);
	}
}

void gpu_kernels_json(struct gpu_summary *summary, uint64_t top, struct json_object *parent)
{
	struct json_object *json = json_add_object(parent, "rocm"), *idle;
	struct gpu_kernels *kernels = &summary->kernels;

	json_add_number(json, "dispatches", kernels->dispatches);
	json_add_number(json, "timed", kernels->timed);
	json_add_number(json, "in_batches", kernels->in_batches);
	json_add_number(json, "unnamed", kernels->unnamed);
	json_add_number(json, "device_ns", kernels->device_ns);
	json_add_number(json, "batches", kernels->batches);
	json_add_number(json, "batch_ns", kernels->batch_ns);
	gpu_kernels_sort_by_launches(kernels);
	add_kernels(kernels, top, false, json_add_array(json, "by_launches"));
	gpu_kernels_sort_by_time(kernels);
	add_kernels(kernels, top, true, json_add_array(json, "by_device_time"));
	idle = json_add_object(json, "idle");
	json_add_number(idle, "idle_ns", summary->idle->idle_ns);
	json_add_number(idle, "span_ns", summary->idle->span_ns);
	json_add_bool(idle, "cut", summary->idle->is_cut);
	add_shares(&summary->idle->ended_by, top, json_add_array(idle, "ended_by"));
	add_shares(&summary->idle->meanwhile, top, json_add_array(idle, "meanwhile"));
}

/* Text */

static void print_by_launches(struct gpu_kernels *kernels, uint64_t top)
{
	AUTO_TABLE struct table table = { 0 };

	gpu_kernels_sort_by_launches(kernels);
	table_number_columns(&table, "Share", "Launches");
	table_column(&table, "Kernel", COLUMN_SYMBOL);
	for (size_t i = 0; i < MIN(kernels->list.count, top); i++) {
		const struct gpu_kernel *kernel = &kernels->list.items[i];

		table_share(&table, percent(kernel->launches, kernels->dispatches));
		table_cell(&table, "%s", count_text(kernel->launches).text);
		table_cell(&table, "%s", kernel->name);
	}
	puts("Kernels by launches");
	table_print(&table, stdout);
	report_omitted(top, kernels->list.count, "kernels");
}

static void print_by_time(struct gpu_kernels *kernels, uint64_t top)
{
	AUTO_TABLE struct table table = { 0 };
	size_t count = 0;

	gpu_kernels_sort_by_time(kernels);
	table_number_columns(&table, "Share", "Total", "Mean", "Max", "Timed", "Launches");
	table_column(&table, "Kernel", COLUMN_SYMBOL);
	vec_foreach(kernel, &kernels->list) {
		if (!kernel->timed || count++ >= top)
			continue;
		table_share(&table, percent(kernel->device_ns, kernels->device_ns));
		table_duration(&table, true, kernel->device_ns);
		table_duration(&table, true, kernel->device_ns / kernel->timed);
		table_duration(&table, true, kernel->max_ns);
		table_cell(&table, "%s", count_text(kernel->timed).text);
		table_cell(&table, "%s", count_text(kernel->launches).text);
		table_cell(&table, "%s", kernel->name);
	}
	report_table("Kernels by device time, of the launches that the device timed", &table);
	report_omitted(top, count, "kernels");
}

struct phrase {
	char text[48];
};

static struct phrase counted(uint64_t count, const char *one, const char *many)
{
	struct phrase phrase;

	snprintf(phrase.text, sizeof(phrase.text), "%s %s", count_text(count).text,
		 count == 1 ? one : many);
	return phrase;
}

static struct phrase launches(uint64_t count)
{
	return counted(count, "launch", "launches");
}

void gpu_print_timing_advice(const struct gpu_kernels *kernels)
{
	uint64_t untimed = kernels->dispatches - kernels->timed - kernels->in_batches;

	if (kernels->dispatches > kernels->timed || kernels->unnamed || kernels->on_unknown_gpu)
		putchar('\n');
	if (kernels->in_batches)
		printf("Not timed one by one: %s, in %s that took at most %s.\n",
		       launches(kernels->in_batches).text,
		       counted(kernels->batches, "batch", "batches").text,
		       duration_text(kernels->batch_ns).text);
	if (untimed)
		printf("Not seen to end: %s.\n", launches(untimed).text);
	if (kernels->in_batches || (untimed && !kernels->timed))
		puts("For exact times, start the program with GPU_FORCE_QUEUE_PROFILING=1\n"
		     "(in ROCm 5.2, HIP_FORCE_QUEUE_PROFILING=1).");
	if (kernels->unnamed)
		printf("Without a name: %s; 'tracectl info' says why.\n",
		       launches(kernels->unnamed).text);
	if (kernels->on_unknown_gpu)
		printf("With exact durations but uncertain starts, since several GPUs' clocks fit: "
		       "%s.\n",
		       launches(kernels->on_unknown_gpu).text);
}

static void print_shares(const struct gpu_idle *idle, const struct gpu_idle_shares *shares,
			 const char *count_title, const char *heading, uint64_t top)
{
	AUTO_TABLE struct table table = { 0 };

	table_number_columns(&table, "Share", "Idle", count_title);
	table_column(&table, heading, COLUMN_SYMBOL);
	for (size_t i = 0; i < MIN(shares->list.count, top); i++) {
		const struct gpu_idle_share *share = &shares->list.items[i];

		table_share(&table, percent(share->idle_ns, idle->idle_ns));
		table_duration(&table, true, share->idle_ns);
		table_cell(&table, "%s", count_text(share->count).text);
		table_cell(&table, "%s", share->name);
	}
	report_table(NULL, &table);
	report_omitted(top, shares->list.count, "functions");
}

static void print_idle(const struct gpu_idle *idle, uint64_t top)
{
	if (!idle->idle_ns)
		return;
	printf("\nNo kernel ran for at least %s, %.1f%% of the %s from the first to %s.\n",
	       duration_text(idle->idle_ns).text, percent(idle->idle_ns, idle->span_ns),
	       duration_text(idle->span_ns).text,
	       idle->is_cut ? "the limit; see --from for the rest" : "the last");
	print_shares(idle, &idle->ended_by, "Times", "Until a launch from", top);
	print_shares(idle, &idle->meanwhile, "Samples", "The launching threads were in", top);
	if (!idle->meanwhile.list.count)
		puts("To see what the host did meanwhile, record with --mode gpu,sampling --clock "
		     "wall.");
}

void gpu_print_kernels(struct gpu_summary *summary, uint64_t top)
{
	report_heading("GPU", "%s of ROCm kernels in %s, %s timed by the device",
		       launches(summary->kernels.dispatches).text,
		       duration_text(source_span(summary->source).duration_ns).text,
		       count_text(summary->kernels.timed).text);
	print_by_launches(&summary->kernels, top);
	print_by_time(&summary->kernels, top);
	gpu_print_timing_advice(&summary->kernels);
	if (summary->source->from_ns || summary->source->to_ns != UINT64_MAX)
		puts("\nA kernel or batch that ran partly in the window counts whole.");
	print_idle(summary->idle, top == UINT64_MAX ? top : MIN(top, IDLE_ROWS));
}
