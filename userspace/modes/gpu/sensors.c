#include "modes/gpu/sensors.h"

#include "base/alloc.h"
#include "base/io.h"
#include "base/text.h"
#include "base/vec.h"

#include <fcntl.h>
#include <glob.h>

#define MAX_FILE_SIZE 64

/* As in the kernel's Documentation/gpu/amdgpu/thermal.rst and driver-misc.rst. */
static const struct kind {
	const char *name, *unit;
	int64_t divisor;
	const char *patterns[2]; /* the first that exists is used */
} kinds[] = {
	{ "busy", "%", 1, { "gpu_busy_percent" } },
	{ "VRAM", "bytes", 1, { "mem_info_vram_used" } },
	{ "power", "mW", 1000, { "hwmon/hwmon*/power1_average", "hwmon/hwmon*/power1_input" } },
	{ "temperature", "°C", 1000, { "hwmon/hwmon*/temp1_input" } },
};

struct sensor {
	const struct kind *kind;
	char *name, *path;
	char *sleep_path;
};

struct gpu_sensors {
	VEC(struct sensor) list;
};

static char *first_match(const char *device, const char *pattern)
{
	AUTO_FREE char *full = xasprintf("%s/%s", device, pattern);
	CLEANUP(globfree) glob_t found = { 0 };

	return glob(full, 0, NULL, &found) == 0 ? xstrdup(found.gl_pathv[0]) : NULL;
}

static void add_sensor(struct gpu_sensors *sensors, const char *device, const struct kind *kind)
{
	char *path = NULL;

	for (size_t i = 0; !path && i < ARRAY_SIZE(kind->patterns) && kind->patterns[i]; i++)
		path = first_match(device, kind->patterns[i]);
	if (path)
		vec_push(&sensors->list, { kind,
					   xasprintf(TRACE_GPU_COUNTER_PREFIX "%s %s",
						     path_base(device), kind->name),
					   path, xasprintf("%s/power/runtime_status", device) });
}

struct gpu_sensors *gpu_sensors_new(const char *folder)
{
	struct gpu_sensors *sensors = xcalloc(1, sizeof(*sensors));
	AUTO_FREE char *pattern = xasprintf("%s/*:*:*.*", folder);
	CLEANUP(globfree) glob_t devices = { 0 };

	if (glob(pattern, 0, NULL, &devices) != 0)
		return sensors;
	for (size_t i = 0; i < devices.gl_pathc; i++)
		for (size_t k = 0; k < ARRAY_SIZE(kinds); k++)
			add_sensor(sensors, devices.gl_pathv[i], &kinds[k]);
	return sensors;
}

void gpu_sensors_free(struct gpu_sensors *sensors)
{
	if (!sensors)
		return;
	vec_foreach(sensor, &sensors->list) {
		free(sensor->name);
		free(sensor->path);
		free(sensor->sleep_path);
	}
	vec_free(&sensors->list);
	free(sensors);
}

/* On older kernels, reading a sensor would power the card up. */
static bool is_asleep(const struct sensor *sensor)
{
	AUTO_FREE char *text = NULL;

	return read_file_at(AT_FDCWD, sensor->sleep_path, MAX_FILE_SIZE, &text, NULL) == 0 &&
	       text_after(text, "suspend");
}

static bool read_number(const char *path, int64_t *value)
{
	AUTO_FREE char *text = NULL;
	char *end;

	if (read_file_at(AT_FDCWD, path, MAX_FILE_SIZE, &text, NULL) < 0)
		return false;
	*value = strtoll(text, &end, 10);
	return end != text && (!*end || streq(end, "\n"));
}

void gpu_sensors_write(struct gpu_sensors *sensors, struct trace_writer *writer, uint64_t now_ns)
{
	vec_foreach(sensor, &sensors->list) {
		struct trace_event event = { .kind = TRACE_COUNTER,
					     .time_ns = now_ns,
					     .counter = { .name = sensor->name,
							  .unit = sensor->kind->unit } };

		if (is_asleep(sensor) || !read_number(sensor->path, &event.counter.value))
			continue;
		event.counter.value /= sensor->kind->divisor;
		trace_write(writer, &event, TRACE_QUEUED);
	}
}

void gpu_write_process_vram(const char *folder, const struct mode_host *host, uint64_t now_ns)
{
	AUTO_FREE char *pattern = xasprintf("%s/*/vram_*", folder);
	CLEANUP(globfree) glob_t files = { 0 };

	if (glob(pattern, 0, NULL, &files) != 0)
		return;
	for (size_t i = 0; i < files.gl_pathc; i++) {
		const char *path = files.gl_pathv[i];
		AUTO_FREE char *name = xasprintf(TRACE_GPU_COUNTER_PREFIX "kfd:%s VRAM",
						 text_after(path_base(path), "vram_"));
		struct trace_event event = {
			.kind = TRACE_COUNTER,
			.time_ns = now_ns,
			.thread = pipeline_thread(host->pipeline,
						  strtoul(path + strlen(folder) + 1, NULL, 10),
						  now_ns),
			.counter = { .name = name, .unit = "bytes" },
		};

		if (event.thread && read_number(path, &event.counter.value))
			trace_write(host->writer, &event, TRACE_QUEUED);
	}
}
