/* The BPF object that every capture has: the lifecycle programs, the rings and the shared maps. */
#pragma once

#include "base/error.h"
#include "bpf/abi/maps.h"
#include "pipeline/ring.h"
#include "stacks/kernel_names.h"
#include "target/spec.h"

struct bpf_object;
struct bpf_program;
struct lifecycle_bpf;

struct core_object {
	struct lifecycle_bpf *skeleton;
	const struct bpf_program *counting;
	struct kernel_names kernel_names;
	size_t cpu_count; /* of possible CPUs */
	struct ring *rings;
	int *ring_fds;
	int targets, lifecycle, losses, unwind_spaces, unwind_blocks, runtime_processes; /* maps */
	int target_cgroups;
	const volatile uint64_t *reports_lost, *targets_refused, *strays, *cgroup_entries;
	_Atomic uint32_t *forks_can_wait;
};

/*
 * Loads and attaches. The ring size is rounded up to a power of two. Close it after a failure too.
 */
int core_object_open(struct core_object *core, const struct target_spec *spec, uint64_t ring_size,
		     struct error *error);
void core_object_close(struct core_object *core);

/* Loads another object, with this one's maps in place of its own of the same names. */
int core_object_share(const struct core_object *core, struct bpf_object *object, const char *what,
		      struct error *error);

/* Since the start, over all CPUs. */
struct ring_losses core_object_losses(const struct core_object *core);
