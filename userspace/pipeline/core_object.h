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

struct ring_plan {
	uint64_t size;	   /* of a CPU's own; it is rounded up to a power of two */
	bool start_shared; /* see ring_growth.h */
};

struct core_object {
	struct lifecycle_bpf *skeleton;
	const struct bpf_program *counting;
	struct kernel_names kernel_names;
	size_t cpu_count; /* of possible CPUs */
	/* By CPU, and then the common one. Those that do not exist are zeroed, and -1. */
	struct ring *rings;
	int *ring_fds;
	uint64_t ring_size, common_ring_size;
	int targets, lifecycle, losses, unwind_spaces, unwind_blocks, runtime_processes; /* maps */
	int target_cgroups;
	const volatile uint64_t *reports_lost, *targets_refused, *strays, *cgroup_entries,
		*turnover;
	_Atomic uint32_t *forks_can_wait;
};

/* Does the slow part of core_object_open() for a target of pids. Close it after a failure too. */
int core_object_preload(struct core_object *core, struct error *error);

/* Loads and attaches one that is zeroed or preloaded. Close it after a failure too. */
int core_object_open(struct core_object *core, const struct target_spec *spec,
		     struct ring_plan rings, struct error *error);
void core_object_close(struct core_object *core);

/* Makes a CPU's own ring. Its descriptor goes into `ring_fds`, and its mapping to the caller. */
int core_object_make_ring(struct core_object *core, size_t cpu, struct ring *ring,
			  struct error *error);

/* Has those CPUs write to their own rings, and then waits out a grace period. */
int core_object_use_rings(const struct core_object *core, const uint32_t *cpus, size_t count,
			  struct error *error);

/* Loads another object, with this one's maps in place of its own of the same names. */
int core_object_share(const struct core_object *core, struct bpf_object *object, const char *what,
		      struct error *error);

/* Since the start, over all CPUs. */
struct ring_losses core_object_losses(const struct core_object *core);
