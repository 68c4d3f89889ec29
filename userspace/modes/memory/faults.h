/* Runs resident.bpf.c, and has it follow as many of the pages as the budget allows. */
#pragma once

#include "pipeline/mode_host.h"
#include "target/cpu_events.h"

/* For the control thread. */
struct faults {
	const struct mode_host *host;
	struct resident_bpf *skeleton;
	struct cpu_events minor, major;
	bool is_attached;

	double share; /* of the time; 0 for no limit */
	double credit_ns;
	uint64_t cost_ns, since_ns;
};

/* `faults` is zeroed, and is to be closed even after a failure. */
int faults_open(struct faults *faults, const struct mode_host *host, double share,
		struct error *error);
void faults_close(struct faults *faults);

int faults_attach(struct faults *faults, struct error *error);
void faults_detach(struct faults *faults);

/* `extents` are those that are being kept track of. */
void faults_maintain(struct faults *faults, size_t extents);
