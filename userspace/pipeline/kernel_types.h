/*
 * The few of the kernel's types that our BPF programs name. To relocate an object, libbpf would
 * otherwise read all the kernel's BTF anew, and search all of it for each type.
 */
#pragma once

#include <bpf/libbpf.h>

/*
 * For opening a BPF object that needs no module's types. The first call reads the kernel's BTF. If
 * that has failed, libbpf will look for itself, and report why.
 */
const struct bpf_object_open_opts *kernel_types_options(void);
