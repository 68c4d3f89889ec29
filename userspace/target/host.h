/*
 * The machine whose processes are traced. When we run in a container ourselves, its files, name and
 * cgroup namespace are not ours, and the environment says where they are.
 */
#pragma once

/* TRACECTL_HOST_ROOT, or "": what goes before the path of a container runtime's file. */
const char *host_root(void);

/* TRACECTL_HOST_NAME, or the kernel's name for it. */
struct host_name {
	char text[256];
} host_name(void);

/* Makes /proc/PID/cgroup give the host's paths, for this thread and those that it starts. */
void host_enter_cgroup_namespace(void);
