#include "analysis/explain/prediction.h"
#include "analysis/identity.h"
#include "ctl/views/explain.h"
#include "export/command_json.h"
#include "export/stack_json.h"
#include "export/values_json.h"

/* In a longer path, the steps that are alike become one. */
#define STEPS_MAX 10000

struct writer {
	struct graph *graph;
	struct source *source;
	const struct subject *subject;
};

static void add_thread(const struct writer *writer, uint32_t id, struct json_object *json)
{
	const struct trace_thread *thread = trace_thread(writer->source->reader, id);

	json_add_number(json, "pid", process_of(writer->source->reader, id)->pid);
	json_add_number(json, "tid", thread->tid);
	json_add_text(json, "thread", thread->name);
}

static void add_stack(const struct writer *writer, const char *key, uint32_t stack,
		      struct json_object *json)
{
	stack_json_add(json_add_array(json, key), writer->source, stack);
}

static void add_wait(const struct writer *writer, const struct graph_wait *wait,
		     struct json_object *json)
{
	json_add_text(json, "cause", trace_wait_cause_name(wait->cause));
	if (graph_waits_for_lock(writer->graph, wait))
		json_add_number(json, "lock", writer->graph->futexes.items[wait->futex].address);
	if (wait->outsider) {
		const struct graph_outsider *outsider =
			graph_outsider(writer->graph, wait->outsider);
		struct json_object *item = json_add_object(json, "outsider");

		json_add_number(item, "tid", outsider->tid);
		json_add_text(item, "thread", outsider->name);
	}
}

static void add_step(const struct writer *writer, const struct step *step, struct json_object *json)
{
	uint32_t partial = trace_stack(writer->source->reader, step->stack)->partial;

	add_thread(writer, step->thread, json);
	json_add_text(json, "state", step_state_name(step));
	add_stack(writer, "stack", step->stack, json);
	json_add_number(json, "start_ns", step->start_ns);
	json_add_number(json, "duration_ns", step->duration_ns);
	if (partial)
		json_add_text(json, "partial", trace_partial_name(partial));
	if (step->doubt)
		json_add_text(json, "reason", step_doubt_text(step));
	if (step_is_blocked(step))
		add_wait(writer, step->wait, json);
	if (step->blocked && writer->subject->kind != SUBJECT_COMMAND) {
		struct json_object *blocked = json_add_object(json, "blocked");

		add_wait(writer, step->blocked, blocked);
		add_stack(writer, "stack", step->blocked->stack, blocked);
	}
}

/* Each keeps the start of its first. */
static void merge_steps(step_list *path)
{
	CLEANUP(intern_clear) struct intern keys = { 0 };
	size_t kept = 0;

	vec_foreach(step, path) {
		bool is_blocked = step_is_blocked(step);
		const uint32_t key[] = { step->thread,
					 step->stack,
					 step->doubt << 8 | step->state,
					 is_blocked ? step->wait->cause : 0,
					 is_blocked ? step->wait->outsider : 0,
					 step->blocked ? step->blocked->cause + 1u : 0,
					 step->blocked ? step->blocked->futex : 0,
					 step->blocked ? step->blocked->stack : 0 };
		uint32_t id = intern_add(&keys, key, sizeof(key));

		if (id > kept)
			path->items[kept++] = *step;
		else
			path->items[id - 1].duration_ns += step->duration_ns;
	}
	path->count = kept;
}

static void add_subject(const struct writer *writer, step_list *path, struct json_object *json)
{
	const struct subject *subject = writer->subject;
	struct json_object *list;

	json_add_text(json, "name", subject->name);
	add_thread(writer, subject->thread, json);
	json_add_number(json, "start_ns", subject->start_ns);
	json_add_number(json, "duration_ns", subject->end_ns - subject->start_ns);
	if (path->count > STEPS_MAX) {
		merge_steps(path);
		json_add_bool(json, "steps_merged", true);
	}
	list = json_add_array(json, "path");
	vec_foreach(step, path)
		add_step(writer, step, json_add_object(list, NULL));
}

static void add_predictions(const struct graph *graph, const struct predictions *predictions,
			    struct json_object *list)
{
	for (size_t i = 0; i < predictions->count; i++) {
		const struct prediction *prediction = &predictions->items[i];
		struct json_object *item = json_add_object(list, NULL);

		json_add_text(item, "function", site_name(graph->sites, prediction->name));
		json_add_number(item, "path_ns", prediction->path_ns);
		json_add_number(item, "saved_ns", prediction->saved_ns);
	}
}

/* Those on the path, which its steps refer to by pid. */
static void add_processes(const struct writer *writer, const step_list *path,
			  struct json_object *list)
{
	const struct trace_reader *reader = writer->source->reader;
	CLEANUP(idmap_clear) struct idmap times = { 0 };
	AUTO_VEC id_list order = { 0 };

	vec_foreach(step, path) {
		uint32_t id = trace_thread(reader, step->thread)->process;

		if (!idmap_get(&times, id))
			vec_push(&order, id);
		idmap_add(&times, id, step->duration_ns);
	}
	vec_foreach(id, &order) {
		const struct trace_process *process = trace_process(reader, *id);
		struct json_object *item = json_add_object(list, NULL);

		json_add_number(item, "pid", process->pid);
		json_add_text(item, "name", process->name);
		command_json_add(item, process->command);
		json_add_number(item, "path_ns", idmap_get(&times, *id));
	}
}

void explain_add_json(struct graph *graph, const struct slow_subject *slow,
		      struct json_object *json)
{
	struct writer writer = { graph, graph->sites->source, &slow->subject };
	AUTO_VEC step_list path = path_find(graph, &slow->subject);
	struct predictions predictions = predict(graph, &slow->subject, &path);

	add_subject(&writer, &path, json);
	json_add_bool(json, "unfinished", slow->subject.is_unfinished);
	json_add_object(json, "values");
	values_json_add(json, slow->subject.values);
	add_processes(&writer, &path, json_add_array(json, "processes"));
	add_predictions(graph, &predictions, json_add_array(json, "predictions"));
	if (!slow->median.name) {
		json_add(json, "median", NULL);
		return;
	}
	vec_free(&path);
	path = path_find(graph, &slow->median);
	writer.subject = &slow->median;
	add_subject(&writer, &path, json_add_object(json, "median"));
}
