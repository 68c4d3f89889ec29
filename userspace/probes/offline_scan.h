/* The files of one process or program, looked at outside a capture. Needs no BPF. */
#pragma once

#include "probes/probed_process.h"

struct offline_scan;

/* `notifier` is borrowed. A binary is a path, or the name of a program on PATH. */
int offline_scan_pid(pid_t pid, const struct notifier *notifier, struct offline_scan **out,
		     struct error *error);
int offline_scan_binary(const char *binary, const struct notifier *notifier,
			struct offline_scan **out, struct error *error);
void offline_scan_free(struct offline_scan *scan);
DEFINE_CLEANUP(struct offline_scan *, offline_scan_free)

/* As a capture with this selection would see it. Lives as long as the scan. */
const struct probed_process *offline_scan_process(struct offline_scan *scan,
						  const struct selection *selection);
