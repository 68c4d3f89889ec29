/* The vDSO of 32-bit processes, through which they make every system call. */
#pragma once

/* A descriptor of a file with its image, for the caller to close, or a negative errno. */
int compat_vdso_open(void);
