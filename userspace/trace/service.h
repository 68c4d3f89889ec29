/* The service that a process is part of, under a name that outlasts its container and its pod. */
#pragma once

#include "trace/model.h"

/*
 * The length of the start of a pod's name that names its workload: "web" of "web-5d9c7b8f6d-x2k4p"
 * and of "web-0". `node` may be empty.
 */
size_t pod_workload_length(const char *pod, const char *pod_uid, const char *node);

/* Whether `name` is what Docker calls that container of a pod: k8s_CONTAINER_POD_NAMESPACE_... */
bool is_dockers_name_in_pod(const char *name, const char *container, const char *pod,
			    const char *namespace);

/* For the caller to free; NULL for a process that is in no container and no unit. */
char *service_name(const struct trace_process *process);
