/* Counters from amdgpu's files in sysfs: busy percent, VRAM, power and temperature. */
#pragma once

#include "base/clock.h"
#include "pipeline/mode_host.h"

#define GPU_SENSORS_FOLDER "/sys/bus/pci/drivers/amdgpu"
#define KFD_PROCESSES_FOLDER "/sys/class/kfd/kfd/proc"
/* Each reading is a message to the card's power controller. */
#define GPU_SENSOR_PERIOD_NS (250 * NS_PER_MS)

struct gpu_sensors;

/* Finds what each device under `folder` offers. There may be nothing. */
struct gpu_sensors *gpu_sensors_new(const char *folder);
void gpu_sensors_free(struct gpu_sensors *sensors);

/* Writes a TRACE_COUNTER for each that can be read now. A device that is asleep is left so. */
void gpu_sensors_write(struct gpu_sensors *sensors, struct trace_writer *writer, uint64_t now_ns);

/* Writes a TRACE_COUNTER for the VRAM that each target has of ROCm on each GPU. */
void gpu_write_process_vram(const char *folder, const struct mode_host *host, uint64_t now_ns);
