#include "analysis/selection.h"

#include "base/alloc.h"
#include "base/text.h"
#include "trace/labels.h"
#include "trace/service.h"

void selection_clear(struct event_selection *selection)
{
	vec_free(&selection->pids);
	vec_free(&selection->tids);
	vec_free(&selection->labels);
	vec_free(&selection->frames.names);
	vec_free(&selection->frames.paths);
	group_keys_clear(&selection->keys);
}

bool selection_limits_times(const struct event_selection *selection)
{
	return selection->from.anchor != TIME_OPEN || selection->to.anchor != TIME_OPEN;
}

bool selection_limits_threads(const struct event_selection *selection)
{
	return selection->pids.count || selection->tids.count || selection->container ||
	       selection->unit || selection->pod || selection->namespace || selection->labels.count;
}

static bool has_id(const id_list *list, uint32_t id)
{
	vec_foreach(item, list) {
		if (*item == id)
			return true;
	}
	return !list->count;
}

/* What follows "PART/" in `path`, or NULL. `path` may be NULL. */
static const char *below(const char *path, const char *part)
{
	const char *rest = path && *part ? text_after(path, part) : NULL;

	return rest && *rest == '/' ? rest + 1 : NULL;
}

/* Whether the first `length` bytes of `name` are the name of its pod, or of that one's workload. */
static bool names_pod(const struct trace_process *process, const char *name, size_t length)
{
	return length && strncmp(name, process->pod, length) == 0 &&
	       (!process->pod[length] ||
		length == pod_workload_length(process->pod, process->pod_uid, process->host));
}

static bool is_container(const struct trace_process *process, const char *name)
{
	const char *pod = below(name, process->namespace), *slash = pod ? strchr(pod, '/') : NULL;
	const char *own = slash && names_pod(process, pod, slash - pod) ? slash + 1 : NULL;

	return streq(process->container_name, own ?: name) ||
	       (*name && streq(process->replica_of, name)) ||
	       is_dockers_name_in_pod(name, process->container_name, process->pod,
				      process->namespace) ||
	       text_after(process->container_id, own ?: name);
}

static bool is_unit(const struct trace_process *process, const char *name)
{
	const char *rest = text_after(process->unit, name);

	return rest && (!*rest || streq(rest, ".service"));
}

static bool is_pod(const struct trace_process *process, const char *name)
{
	const char *own = below(name, process->namespace) ?: name;

	return *own && (names_pod(process, own, strlen(own)) || streq(process->pod_uid, own));
}

/* Whether `value`, which is escaped, is one of those that are wanted for the key of `label`. */
static bool is_wanted(const struct event_selection *selection, const char *label, const char *value)
{
	size_t length = strcspn(label, "=") + 1;

	vec_foreach(other, &selection->labels) {
		AUTO_FREE char *wanted =
			strncmp(*other, label, length) == 0 ? text_escape(*other + length) : NULL;

		if (wanted && streq(wanted, value))
			return true;
	}
	return false;
}

static bool has_labels(const struct event_selection *selection, const struct trace_process *process)
{
	vec_foreach(label, &selection->labels) {
		AUTO_FREE char *key = xstrndup(*label, strcspn(*label, "="));
		AUTO_FREE char *value = process_label(process, key);

		if (!is_wanted(selection, *label, value ?: ""))
			return false;
	}
	return true;
}

bool selection_has_thread(const struct event_selection *selection,
			  const struct trace_reader *reader, uint32_t id)
{
	const struct trace_thread *thread = trace_thread(reader, id);
	const struct trace_process *process = trace_process(reader, thread->process);

	return has_id(&selection->pids, process->pid) && has_id(&selection->tids, thread->tid) &&
	       (!selection->container || is_container(process, selection->container)) &&
	       (!selection->unit || is_unit(process, selection->unit)) &&
	       (!selection->pod || is_pod(process, selection->pod)) &&
	       (!selection->namespace || streq(process->namespace, selection->namespace)) &&
	       has_labels(selection, process);
}

bool selection_has_file(const struct event_selection *selection, const struct trace_header *header)
{
	vec_foreach(label, &selection->labels) {
		AUTO_FREE char *key = xstrndup(*label, strcspn(*label, "="));
		AUTO_FREE char *value = text_escape(header_label(header, key) ?: "");

		if (!streq(value, TRACE_VARIOUS) && !is_wanted(selection, *label, value))
			return false;
	}
	return true;
}
