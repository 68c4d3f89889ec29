/* Reading the current process. */
#pragma once

#include "vmlinux/core.h"

/* Fills all of `*to`. False if that memory is not there at the moment. */
#define read_user(to, address) \
	(bpf_probe_read_user(to, sizeof(*(to)), (const void *)(address)) == 0)
