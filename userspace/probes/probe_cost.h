/* Measures what probes cost on this machine, by probing a few instructions of our own. */
#pragma once

#include "probes/prober.h"

/* Nanoseconds for each hit. */
struct probe_costs {
	double emulated, stepped;
	double returned; /* what a return probe adds to its entry probe */
	double placed;	 /* not for a hit: to put one probe into one process */
};

/* For when they cannot be measured. */
extern const struct probe_costs probe_costs_of_slow_machine;

/* `program` should do nothing. Without `return_probes`, none is set and their cost is 0. */
int probe_costs_measure(struct prober *prober, const char *program, bool return_probes,
			struct probe_costs *costs, struct error *error);
