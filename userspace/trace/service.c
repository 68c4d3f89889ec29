#include "trace/service.h"

#include "base/alloc.h"
#include "base/macros.h"
#include "base/text.h"

#include <fnmatch.h>
#include <stdlib.h>

#define DIGITS "0123456789"
/* Kubernetes ends a generated name with five of these, after cutting it so that they fit. */
#define RANDOM_ALPHABET "bcdfghjklmnpqrstvwxz2456789"
#define RANDOM_LENGTH 5
#define GENERATED_NAME_MAX 63
/* A Deployment's hash of its template: a 32-bit number, with each digit as one of these. */
#define HASH_ALPHABET "456789bcdf"
#define HASH_LENGTH_MIN 6
#define HASH_LENGTH_MAX 10
/* A CronJob numbers its jobs in minutes since 1970. Below this, eight digits are rather a date. */
#define MINUTES_LENGTH 8
#define MINUTES_MIN 25000000
#define STATIC_POD_UID_LENGTH 32

/* Where the dash is, if the first `length` bytes end in one and `min` to `max` of `alphabet`. */
static size_t find_tail(const char *name, size_t length, const char *alphabet, size_t min,
			size_t max)
{
	const char *dash = memrchr(name, '-', length);
	size_t tail = dash ? name + length - (dash + 1) : 0;

	return dash && tail >= min && tail <= max && strspn(dash + 1, alphabet) >= tail
		       ? dash - name
		       : 0;
}

/* Of the name of a ReplicaSet, a Job or a DaemonSet. */
static size_t without_revision(const char *owner, size_t length)
{
	size_t job = find_tail(owner, length, DIGITS, MINUTES_LENGTH, MINUTES_LENGTH);

	if (job && strtol(owner + job + 1, NULL, 10) >= MINUTES_MIN)
		return job;
	return find_tail(owner, length, HASH_ALPHABET, HASH_LENGTH_MIN, HASH_LENGTH_MAX) ?: length;
}

size_t pod_workload_length(const char *pod, const char *pod_uid, const char *node)
{
	const size_t length = strlen(pod), cut = GENERATED_NAME_MAX - RANDOM_LENGTH;
	size_t owner = find_tail(pod, length, RANDOM_ALPHABET, RANDOM_LENGTH, RANDOM_LENGTH);

	/* The kubelet puts its node's name after that of a pod from a file. */
	if (strlen(pod_uid) == STATIC_POD_UID_LENGTH) {
		owner = length - MIN(length, strlen(node) + 1);
		return owner && pod[owner] == '-' && strcasecmp(pod + owner + 1, node) == 0
			       ? owner
			       : length;
	}
	if (owner)
		return without_revision(pod, owner);
	if (length == GENERATED_NAME_MAX && strspn(pod + cut, RANDOM_ALPHABET) == RANDOM_LENGTH)
		return find_tail(pod, cut, HASH_ALPHABET, 1, HASH_LENGTH_MAX) ?: cut;
	return find_tail(pod, length, DIGITS, 1, RANDOM_LENGTH) ?: length;
}

/* Units that are numbered anew for each login, command or connection are named by their kind. */
static char *unit_service(const char *unit)
{
	static const struct {
		const char *pattern, *stem_ends_at;
	} numbered[] = {
		{ "session-*[0-9].scope", "-" },
		{ "run-[pu][0-9]*.s*e", "-" },
		{ "run-r????????????????????????????????.s*e", "-" },
		{ "*@[0-9]*-*:[0-9]*-*:[0-9]*.service", "@" }, /* with both ends' addresses */
		{ "systemd-coredump@*.service", "@" },
	};
	const char *monitor = strstr(unit, "-conmon-");

	if (monitor && text_ends_with(unit, ".scope"))
		return xasprintf("%.*s-conmon.scope", (int)(monitor - unit), unit);
	for (size_t i = 0; i < ARRAY_SIZE(numbered); i++)
		if (fnmatch(numbered[i].pattern, unit, 0) == 0)
			return xasprintf("%.*s%s", (int)strcspn(unit, numbered[i].stem_ends_at),
					 unit, strrchr(unit, '.'));
	return xstrdup(unit);
}

bool is_dockers_name_in_pod(const char *name, const char *container, const char *pod,
			    const char *namespace)
{
	const char *const parts[] = { "k8s", container, pod, namespace };

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		name = text_after(name, parts[i]);
		if (!name || *name++ != '_')
			return false;
	}
	return *pod;
}

char *service_name(const struct trace_process *process)
{
	const char *container = process->container_name;

	/* POD is what CRI-O and cAdvisor call a sandbox. No container's name has capitals. */
	if (*process->pod)
		return xasprintf(
			"%s/%.*s/%s", process->namespace,
			(int)pod_workload_length(process->pod, process->pod_uid, process->host),
			process->pod, *container ? container : "POD");
	if (*process->replica_of || *container)
		return xstrdup(*process->replica_of ? process->replica_of : container);
	if (*process->container_id)
		return xstrndup(process->container_id,
				strnlen(process->container_id, TRACE_SHORT_ID));
	return *process->unit ? unit_service(process->unit) : NULL;
}
