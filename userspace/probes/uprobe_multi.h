/* uprobe_multi links, for which libbpf 1.1 has no call. For prober.c. */
#pragma once

#include "probes/prober.h"

/* Values of enum bpf_attach_type, which older kernel headers lack. */
#define ATTACH_UPROBE_MULTI 48
#define ATTACH_UPROBE_SESSION 57

/* Whether the kernel has this attach type, with a pid filter that lets all threads through. */
bool uprobe_multi_works(int attach_type);

/* The link's descriptor, or a negative errno. */
int uprobe_multi_attach(int program_fd, const struct probe_request *request);
