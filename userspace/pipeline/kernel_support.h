/*
 * What the kernel must offer for any capture, and why it has said no. Checks return 0 or an error.
 */
#pragma once

#include "base/error.h"

int kernel_check_privileges(struct error *error);
int kernel_check_btf(struct error *error);
int kernel_check_lockdown(struct error *error);

/* Gives the likeliest cause of a failure to load or attach `what`. Returns the negative code. */
int kernel_support_explain(int code, const char *what, struct error *error);

/* Silences libbpf, unless TRACECTL_DEBUG is set. */
void kernel_support_set_logging(void);
