/* Counters from amdgpu's files in sysfs: busy percent, VRAM, power and temperature. */
#pragma once

#include "trace/writer.h"

#define GPU_SENSORS_FOLDER "/sys/bus/pci/drivers/amdgpu"

struct gpu_sensors;

/* Finds what each device under `folder` offers. There may be nothing. */
struct gpu_sensors *gpu_sensors_new(const char *folder);
void gpu_sensors_free(struct gpu_sensors *sensors);

/* Writes a TRACE_COUNTER for each that can be read now. A device that is asleep is left so. */
void gpu_sensors_write(struct gpu_sensors *sensors, struct trace_writer *writer, uint64_t now_ns);
