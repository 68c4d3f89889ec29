/* KFD's own account of ROCm's page faults, migrations and evictions, and of the GPUs' resets. */
#pragma once

#include "modes/gpu/rocm/kfd.h"
#include "pipeline/mode_host.h"

struct kfd_events;

/*
 * For the control thread. Reads them on a thread of its own, since the driver's buffer holds only
 * a few. `with_vm_faults` is for when amdgpu's tracepoint does not tell of those.
 */
int kfd_events_start(const struct mode_host *host, const struct kfd *kfd, bool with_vm_faults,
		     struct kfd_events **out, struct error *error);
void kfd_events_stop(struct kfd_events *events);
